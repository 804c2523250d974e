"""Integrated gradients of a plain Gaussian process, under either solver."""

from functools import partial

import numpy as np

from glassfit.core.breakdown import Uncertainty
from glassfit.models.gp.experts import Experts
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.integrated_gradients import Paths, path_shares, slopes_along
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.queries import Answer, Process, ask_output
from glassfit.numerics.arrays import Floats
from glassfit.tables.schema import batches

_STOPS = (np.arange(32)[:, None, None] + 0.5) / 32
_CELLS_AT_ONCE, _PATHS_AT_ONCE = 10_000_000, 256


def attribute(
    state: GPState, reference: Floats, values: Floats, uncertainty: Uncertainty
) -> Answer:
    """Return each column's part of the change from the reference, in the solver's units.

    With local experts the spread is that of the sample's posterior, and so is on the wide side.
    """
    features = state.features
    start = features.kernel_inputs(reference[None, :])[0]
    groups = [features.layouts[0].stretch(j) for j in range(len(features.columns))]

    def paths(rows: slice) -> Paths:
        ends = features.kernel_inputs(values[rows])
        return Paths(state.posterior, state.structure.kernel, start, ends, groups)

    def spread_of(some: Paths) -> Floats:
        return some.variances() if uncertainty == "std" else some.covariances()

    if not isinstance(state.solution, Experts) or not len(values):
        whole = paths(slice(None))
        return Answer(whole.means(), None if uncertainty == "none" else spread_of(whole))

    outputs = state.ask(ask_output, np.vstack([reference, values])).means[:, 0]
    means, changes = np.empty((len(values), len(groups))), outputs[1:] - outputs[0]
    for rows in batches(len(values), _CELLS_AT_ONCE // (len(_STOPS) * len(start)) + 1):
        steps = features.kernel_inputs(values[rows]) - start
        found = _walk(state, state.solution, start, steps, groups)
        # What the stops miss is fine detail, which lies where the path crosses most lengthscales.
        shares = path_shares(steps / state.posterior.prior.lengthscales, groups)
        means[rows] = found + shares * (changes[rows] - found.sum(axis=1))[:, None]
    if uncertainty == "none":
        return Answer(means, None)
    spreads = [spread_of(paths(rows)) for rows in batches(len(values), _PATHS_AT_ONCE)]
    return Answer(means, np.concatenate(spreads))


def _walk(
    state: GPState, experts: Experts, start: Floats, steps: Floats, groups: list[slice]
) -> Floats:
    """Average the slopes at stops along each path, asking the experts that know each stop."""
    stops = (start + _STOPS * steps).reshape(-1, len(start))
    question, shares = partial(_ask_slopes, start, groups), experts.cells.shares(stops)
    slopes = experts.blend(state.process, state.values, question, stops, shares, "none").means
    # Each is along the way to its stop, and is wanted along the whole path.
    return np.mean(slopes.reshape(len(_STOPS), -1, len(groups)) / _STOPS, axis=0)


def _ask_slopes(
    start: Floats,
    groups: list[slice],
    process: Process,
    expert: Posterior,
    stops: Floats,
    _: Uncertainty,
) -> Answer:
    return Answer(slopes_along(expert, stops, stops - start, groups), None)

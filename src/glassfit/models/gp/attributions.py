"""Integrated gradients of a plain Gaussian process, under either solver."""

from functools import partial

import numpy as np

from glassfit.core.breakdown import Uncertainty
from glassfit.models.gp.experts import Experts
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.integrated_gradients import Paths, path_shares, slopes_along
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.queries import Moments, Process, output_moments
from glassfit.numerics.arrays import Floats
from glassfit.tables.schema import batches

_NODES = (np.arange(32)[:, None, None] + 0.5) / 32
_CELLS_AT_ONCE, _PATHS_AT_ONCE = 10_000_000, 256


def attribute(
    state: GPState, reference: Floats, values: Floats, uncertainty: Uncertainty
) -> Moments:
    """Return each column's share of the change from the reference row, in the solver's units.

    With local experts the variances come from the posterior of a sample of the rows, so they are
    conservative.
    """
    features = state.features
    start = features.kernel_inputs(reference[None, :])[0]
    groups = [features.layouts[0].slice_of(j) for j in range(len(features.columns))]

    def paths(rows: slice) -> Paths:
        ends = features.kernel_inputs(values[rows])
        return Paths(state.posterior, state.structure.kernel, start, ends, groups)

    def spread_of(some: Paths) -> Floats:
        return some.variances() if uncertainty == "std" else some.covariances()

    if not isinstance(state.solution, Experts) or not len(values):
        whole = paths(slice(None))
        return Moments(whole.means(), None if uncertainty == "none" else spread_of(whole))

    outputs = state.query(output_moments, np.vstack([reference, values])).means[:, 0]
    means, changes = np.empty((len(values), len(groups))), outputs[1:] - outputs[0]
    for rows in batches(len(values), _CELLS_AT_ONCE // (len(_NODES) * len(start)) + 1):
        steps = features.kernel_inputs(values[rows]) - start
        found = _integrate_with_experts(state, state.solution, start, steps, groups)
        # The quadrature misses fine detail, most of all in columns that cross many lengthscales.
        shares = path_shares(steps / state.posterior.prior.lengthscales, groups)
        means[rows] = found + shares * (changes[rows] - found.sum(axis=1))[:, None]
    if uncertainty == "none":
        return Moments(means, None)
    spreads = [spread_of(paths(rows)) for rows in batches(len(values), _PATHS_AT_ONCE)]
    return Moments(means, np.concatenate(spreads))


def _integrate_with_experts(
    state: GPState, experts: Experts, start: Floats, steps: Floats, groups: list[slice]
) -> Floats:
    """Average the slopes at evenly spaced nodes of each path, using the experts near each node."""
    nodes = (start + _NODES * steps).reshape(-1, len(start))
    query, shares = partial(_slope_moments, start, groups), experts.cells.shares(nodes)
    slopes = experts.blend(state.process, state.observations, query, nodes, shares, "none").means
    # Each slope is for the step from the reference to its node, so rescale it to the whole path.
    return np.mean(slopes.reshape(len(_NODES), -1, len(groups)) / _NODES, axis=0)


def _slope_moments(
    start: Floats,
    groups: list[slice],
    process: Process,
    expert: Posterior,
    nodes: Floats,
    _: Uncertainty,
) -> Moments:
    return Moments(slopes_along(expert, nodes, nodes - start, groups), None)

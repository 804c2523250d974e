"""Solve one Gaussian process, exactly or locally, with constant weights if they do as well."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glassfit.models.gp import local_fit
from glassfit.models.gp.experts import Experts
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.hyperparameter_search import Optimum, Search, fit_hyperparameters
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Structure
from glassfit.models.gp.queries import Process
from glassfit.models.gp.search_space import plan_search, straight_search
from glassfit.models.gp.variance_calibration import optimism
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import backend_for
from glassfit.numerics.paired_test import paired_difference
from glassfit.numerics.progress import report_progress

# On a small table, bends fitted to chance cost a few per cent of error, so they must gain more in
# log likelihood than chance would give them. On a larger one they cost next to nothing.
_MOST_ROWS_TO_TRY_A_LINE, _GAIN_BY_CHANCE = 600, 3.0
# Where many rows share one target, as with classes, the likelihood can gain a great deal by using
# bends to say which rows are noisy, and predict worse for it. There the held-out error decides.
_TIED_SHARE = 0.5


@dataclass(frozen=True)
class Prepared:
    """The features, the explained columns, the coded rows with their target, and how to solve.

    `as_given` is for the published model, whose variances are left as the equations give them.
    """

    features: FeatureMap
    explained: Ints
    values: Floats
    y: Floats
    local: bool
    device: str
    as_given: bool


class Solved(NamedTuple):
    """A fit, with the leave-one-out residuals and variances of the first rows, or of all."""

    optimum: Optimum
    solution: Posterior | Experts
    residuals: Floats
    variances: Floats


def solve(
    prepared: Prepared, y: Floats, structure: Structure, fixed: Mapping[str, Any], max_steps: int
) -> Solved:
    """Fit a target in the solver's units; raise `LinAlgError` if C cannot be factored."""
    features, values, device = prepared.features, prepared.values, prepared.device
    inputs = features.inputs(values[: local_fit.PILOT_ROWS] if prepared.local else values)

    def fit(search: Search) -> Solved:
        optimum, posterior = fit_hyperparameters(
            inputs, y[: len(inputs)], structure, search, report_progress, backend_for(device)
        )
        if not prepared.local:
            # This also readies the posterior, so the first error bars are as quick as the rest.
            return Solved(optimum, posterior, *posterior.leave_one_out())
        del posterior
        process = Process(features, structure, optimum.hyper, device)
        volatile = not (prepared.as_given or fixed)
        return Solved(*local_fit.fit_experts(process, optimum, search, values, y, volatile))

    search = plan_search(inputs, y, structure, fixed, max_steps)
    bent, straight = fit(search), None if fixed else straight_search(search)
    tied = np.unique(y, return_counts=True)[1].max() >= _TIED_SHARE * len(y)
    if not (straight and bent.optimum.converged and (tied or len(y) <= _MOST_ROWS_TO_TRY_A_LINE)):
        return bent
    line = fit(straight)
    gain = bent.optimum.log_likelihood - line.optimum.log_likelihood
    losses = (
        each.residuals**2 * optimism(len(y), each.optimum.determined) for each in (line, bent)
    )
    as_good = gain < _GAIN_BY_CHANCE or (tied and paired_difference(*losses, root=True).ties)
    return line if line.optimum.converged and as_good else bent

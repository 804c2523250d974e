"""Solve one Gaussian process, exactly or locally, with constant weights if they do as well."""

from typing import NamedTuple

import numpy as np

from glassfit.models.gp import local_fit
from glassfit.models.gp.experts import Experts
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.hyperparameter_search import Optimum, SearchSpace, fit_hyperparameters
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Structure
from glassfit.models.gp.queries import Observations, Process
from glassfit.models.gp.search_space import default_search_space, linear_search_space
from glassfit.models.gp.variance_calibration import optimism
from glassfit.numerics.arrays import Floats
from glassfit.numerics.backend import backend_for
from glassfit.numerics.paired_test import paired_difference
from glassfit.numerics.progress import report_progress

# On a small table, non-linear effects that fit noise raise the error by a few per cent, so they
# must gain more log likelihood than chance would give. On a larger table they cost almost nothing.
_MOST_ROWS_TO_TRY_LINEAR, _GAIN_BY_CHANCE = 600, 3.0
# If this share of the rows has one target value, as with classes, non-linear effects can raise the
# likelihood by modelling which rows are noisy, and still predict worse. Held-out error decides.
_TIED_SHARE = 0.5


class Solution(NamedTuple):
    """A fit, with the leave-one-out residuals and variances of all the rows, or of the first."""

    optimum: Optimum
    solution: Posterior | Experts
    residuals: Floats
    variances: Floats


def solve(
    options: GPOptions,
    features: FeatureMap,
    structure: Structure,
    training: Observations,
    local: bool,
) -> Solution:
    """Fit a target in the solver's units, or raise `LinAlgError` if C cannot be factored."""
    fixed, device = options.hyperparameters or {}, options.device
    pilot = training.take(slice(local_fit.PILOT_ROWS if local else None))
    inputs, y = pilot.inputs(features), training.y

    def fit(search: SearchSpace) -> Solution:
        optimum, posterior = fit_hyperparameters(
            inputs, pilot.y, structure, search, report_progress, backend_for(device)
        )
        if not local:
            # This also inverts the factor, so the first error bars are as quick as later ones.
            return Solution(optimum, posterior, *posterior.leave_one_out())
        del posterior
        process = Process(features, structure, optimum.hyper, device)
        local_variances = not (options.published or fixed)
        return Solution(*local_fit.fit_experts(process, optimum, search, training, local_variances))

    search = default_search_space(inputs, y, structure, fixed, options.max_iter)
    full, linear_search = fit(search), None if fixed else linear_search_space(search)
    tied = np.unique(y, return_counts=True)[1].max() >= _TIED_SHARE * len(y)
    worth_trying = tied or len(y) <= _MOST_ROWS_TO_TRY_LINEAR
    if not (linear_search and full.optimum.converged and worth_trying):
        return full
    linear = fit(linear_search)
    gain = full.optimum.log_likelihood - linear.optimum.log_likelihood
    losses = (
        each.residuals**2 * optimism(len(y), each.optimum.determined) for each in (linear, full)
    )
    as_good = gain < _GAIN_BY_CHANCE or (tied and paired_difference(*losses, root=True).ties)
    return linear if linear.optimum.converged and as_good else full

"""Automatic relevance determination: how much each column helps, and which to switch off.

A column's relevance ρ multiplies the prior variance of all its features. The derivatives of the
marginal likelihood in log ρ say how much the column can raise that likelihood. With q = αᵀ ∂C α and
u = tr(C⁻¹ ∂C), treat the column as k directions that are each determined to the same degree λ. Then
λ = 2I / q for the information I, and k = u / λ. The ratio R = q / (u (1 − λ)) is like an F
statistic, and the best ρ gains k (R − 1 − log R) / 2 over ρ = 0, or nothing if R < 1.
"""

from dataclasses import replace

import numpy as np

from glassfit.models.gp.hyperparameter_search import Optimum, SearchSpace, fit_hyperparameters
from glassfit.models.gp.marginal_likelihood import Likelihood
from glassfit.models.gp.prior import Hyperparameters
from glassfit.models.gp.search_space import with_own_relevance
from glassfit.numerics.arrays import Bools, Floats, Ints

# A column is switched off if it gains next to nothing. A higher threshold, such as AIC's, costs
# several per cent of accuracy on small tables with many weak effects.
_LEAST_GAIN = 0.02
# Columns that can stand in for each other gain little one by one, so their joint loss is checked.
_MOST_JOINT_LOSS = 0.15
_ATTEMPTS, _MOST_SCREENED, _SCREENINGS = 3, 64, 3


def column_gains(likelihood: Likelihood) -> tuple[Floats, Floats]:
    """Return each column's gain in log likelihood, and the information matrix of the log ρ.

    They are those of the point where the likelihood's derivatives were last computed.
    """
    at = likelihood.hyper.positions()["relevance"]
    gradient, information, traces = likelihood.last_terms
    information, u = information[np.ix_(at, at)], np.maximum(traces[at], 1e-12)
    q = np.maximum(2 * gradient[at] + traces[at], 1e-12)
    degree = np.clip(2 * information.diagonal() / q, 1e-9, 0.999)
    ratio = np.maximum(q / (u * (1 - degree)), 1)
    return u / degree * (ratio - 1 - np.log(ratio)) / 2, information


def screen_columns(
    likelihood: Likelihood, search: SearchSpace, optimum: Optimum, tolerance: float
) -> tuple[SearchSpace, Optimum]:
    """Give the clearly useful columns of a very wide table their own relevance."""
    at = optimum.hyper.positions()["relevance"]
    for _ in range(_SCREENINGS):
        gains = column_gains(likelihood)[0]
        # By chance, the largest gain among d useless columns is about log d.
        passed = np.flatnonzero((gains > np.log(len(at))) & ~search.free[at])
        passed = passed[np.argsort(-gains[passed])][: _MOST_SCREENED - search.free[at].sum()]
        if not len(passed):
            break
        search = with_own_relevance(search, passed)
        optimum = fit_hyperparameters(likelihood, search.limited(20), optimum.hyper, tolerance)
    return search, optimum


def switch_off_columns(
    likelihood: Likelihood, search: SearchSpace, optimum: Optimum
) -> tuple[SearchSpace, Optimum]:
    """Set ρ = 0 for the columns that do not help, or for half or a quarter if all would lose.

    The likelihood must have been evaluated last at the point of `optimum.log_likelihood`.
    """
    at, evaluated = optimum.hyper.positions()["relevance"], likelihood.hyper
    free = search.free[at]
    if not free.any():
        return search, optimum
    if search.screened:
        columns, attempts = np.flatnonzero(~free), 1
    else:
        columns, attempts = _unhelpful_columns(*column_gains(likelihood), free), _ATTEMPTS
    for count in dict.fromkeys(len(columns) >> halvings for halvings in range(attempts)):
        some = columns[:count]
        least = optimum.log_likelihood - _MOST_JOINT_LOSS
        if count and likelihood.value(_without(some, evaluated, likelihood)) > least:
            still_free = search.free.copy()
            still_free[at[some]] = False
            hyper = _without(some, optimum.hyper, likelihood)
            return replace(search, free=still_free), replace(optimum, hyper=hyper)
    return search, optimum


def _unhelpful_columns(gains: Floats, information: Floats, free: Bools) -> Ints:
    """Return the columns that gain too little, alone and together, the least helpful first."""
    chosen: list[int] = []
    for j in np.lexsort((information.diagonal(), gains)).tolist():
        if free[j] and gains[j] < _LEAST_GAIN and information[j, chosen].sum() < _MOST_JOINT_LOSS:
            chosen.append(j)
    return np.array(chosen, dtype=np.int64)


def _without(columns: Ints, hyper: Hyperparameters, likelihood: Likelihood) -> Hyperparameters:
    """Set ρ = 0 for these columns. The noise in their weights becomes ordinary noise."""
    relevance = hyper.relevance.copy()
    relevance[columns] = 0
    inputs, owner = likelihood.inputs, likelihood.structure.local_column
    lost = np.mean(inputs.local**2, axis=0) @ ((hyper.relevance > 0) & (relevance == 0))[owner]
    noise = hyper.weight_noise_variance * lost / inputs.relative_noise.mean()
    return replace(hyper, relevance=relevance, noise_variance=hyper.noise_variance + noise)

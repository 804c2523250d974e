"""Automatic relevance determination: how much each column helps, and which to switch off.

A column's relevance ρ multiplies the prior variance of all its features. The derivatives of the
marginal likelihood in log ρ say how much the column can raise that likelihood. With q = αᵀ ∂C α and
u = tr(C⁻¹ ∂C), treat the column as k directions that are each determined to the same degree λ. Then
λ = 2I / q for the information I, and k = u / λ. The ratio R = q / (u (1 − λ)) is like an F
statistic, and the best ρ gains k (R − 1 − log R) / 2 over ρ = 0, or nothing if R < 1.
"""

from dataclasses import replace

import numpy as np

from glassfit.models.gp.marginal_likelihood import MarginalLikelihood
from glassfit.models.gp.prior import Hyperparameters
from glassfit.numerics.arrays import Bools, Floats, Ints

# A column is switched off if it gains next to nothing. A higher threshold, such as AIC's, costs
# several per cent of accuracy on small tables with many weak effects.
_LEAST_GAIN = 0.02
# Columns that can stand in for each other gain little one by one, so their joint loss is checked.
_MOST_JOINT_LOSS = 0.15
_ATTEMPTS = 3


def column_gains(likelihood: MarginalLikelihood, hyper: Hyperparameters) -> tuple[Floats, Floats]:
    """Return each column's gain in log likelihood, and the information matrix of the log ρ.

    They are those of the point where the likelihood's derivatives were last computed.
    """
    at, (gradient, information, traces) = hyper.positions()["relevance"], likelihood.last_terms
    information, u = information[np.ix_(at, at)], np.maximum(traces[at], 1e-12)
    q = np.maximum(2 * gradient[at] + traces[at], 1e-12)
    degree = np.clip(2 * information.diagonal() / q, 1e-9, 0.999)
    ratio = np.maximum(q / (u * (1 - degree)), 1)
    return u / degree * (ratio - 1 - np.log(ratio)) / 2, information


def unhelpful_columns(gains: Floats, information: Floats, free: Bools) -> Ints:
    """Return the columns that gain too little, alone and together, the least helpful first."""
    chosen: list[int] = []
    for j in np.lexsort((information.diagonal(), gains)).tolist():
        if free[j] and gains[j] < _LEAST_GAIN and information[j, chosen].sum() < _MOST_JOINT_LOSS:
            chosen.append(j)
    return np.array(chosen, dtype=np.int64)


def switched_off(
    likelihood: MarginalLikelihood,
    hyper: Hyperparameters,
    value: float,
    columns: Ints,
    attempts: int = _ATTEMPTS,
) -> Hyperparameters:
    """Set ρ = 0 for these columns, or for the first half or quarter if all would lose too much.

    `value` is the log likelihood under `hyper`.
    """
    for count in dict.fromkeys(len(columns) >> halvings for halvings in range(attempts)):
        relevance = hyper.relevance.copy()
        relevance[columns[:count]] = 0
        # The noise in the weights of these columns becomes ordinary noise.
        inputs, owner = likelihood.inputs, likelihood.structure.local_column
        lost = np.mean(inputs.local**2, axis=0) @ ((hyper.relevance > 0) & (relevance == 0))[owner]
        noise = hyper.weight_noise_variance * lost / inputs.relative_noise.mean()
        trial = replace(hyper, relevance=relevance, noise_variance=hyper.noise_variance + noise)
        if count and likelihood.value(trial) > value - _MOST_JOINT_LOSS:
            return trial
    return hyper

"""The equation of naive Bayes: the log prior plus each column's weight of evidence."""

from collections.abc import Sequence

import numpy as np

from glassfit.core.equation import Sum, Summand
from glassfit.models.bayes.bayes_fit import NaiveBayesState
from glassfit.models.bayes.distributions import _MAX_RANGES, Likelihood, Normal, _normalise
from glassfit.numerics.arrays import Floats
from glassfit.numerics.symbolic import (
    Node,
    apply,
    case,
    cell,
    clip,
    fill,
    is_missing,
    select,
    total,
)
from glassfit.tables.columns import UNSEEN, Categorical, Column, Numeric


def bayes_sums(state: NaiveBayesState, columns: Sequence[Column]) -> list[Sum]:
    """Return each class's score or, of two classes, the second's log-odds."""
    evidence = [
        _evidence(likelihood, column, cell(j), state.priors)
        for j, (column, likelihood) in enumerate(zip(columns, state.likelihoods, strict=True))
        if likelihood.values or likelihood.gaps
    ]
    return [
        Sum(prior, [Summand((each[k],)) for each in evidence])
        for k, prior in enumerate(_by_score(np.log(state.priors)))
    ]


def _by_score(logs: Floats) -> Floats:
    """Convert an array whose last axis is the classes to one whose first axis is the scores."""
    return np.diff(logs).T if logs.shape[-1] == 2 else logs.T


def _evidence(likelihood: Likelihood, column: Column, x: Node, priors: Floats) -> list[Node]:
    """Return `Likelihood.evidence` for each score."""
    if isinstance(column, Categorical):
        levels = np.r_[np.arange(float(len(column.levels))), UNSEEN]
        table = _by_score(likelihood.evidence(column, levels, priors))
        return [select(x, each[:-1], each[-1]) for each in table]
    parts = []
    if isinstance(likelihood.values, Normal):
        parts.append([fill(each, 0) for each in _normal(likelihood.values, column, x, priors)])
    elif likelihood.values is not None:
        fraction = (clip(x, column.low, column.high) - column.low) / (column.high - column.low)
        table = _by_score(_normalise(np.log(likelihood.values.table), priors))
        parts.append([fill(fraction * (high - low) + low, 0) for low, high in table])
    if likelihood.gaps is not None:
        table = _by_score(_normalise(np.log(likelihood.gaps.table), priors))
        parts.append([case((is_missing(x), yes), otherwise=no) for no, yes in table])
    return [total(each) for each in zip(*parts, strict=True)]


def _normal(normal: Normal, column: Numeric, x: Node, priors: Floats) -> list[Node]:
    span, logs = column.high - column.low, []
    scaled = clip(x - column.mean, -_MAX_RANGES * span, _MAX_RANGES * span) / span
    for mean, std in zip(normal.means, normal.deviations, strict=True):
        z = (scaled - mean) / std
        logs.append(z * z * -0.5 - np.log(std))
    if len(logs) == 2:
        return [logs[1] - logs[0]]
    top = apply("greatest", *logs)
    logs = [each - top for each in logs]
    mixture = total(apply("exp", each) * prior for each, prior in zip(logs, priors, strict=True))
    return [each - apply("log", mixture) for each in logs]

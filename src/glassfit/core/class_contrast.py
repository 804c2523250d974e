"""The log-odds of one class against all the others, from the scores of three or more classes.

The log-odds are s_k − log Σ exp(s_j), summed over the other classes j. Between the reference row
and another row, that logarithm changes by exactly Σ w_j Δs_j, where w_j is in proportion to the
logarithmic mean of class j's share of the others in the two rows (the Sato-Vartia weights of a
price index). The w_j add up to 1, so a column that adds the same to every score contributes zero.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from glassfit.core.breakdown import Breakdown, Request
from glassfit.numerics.arrays import Floats, Ints

_ESTIMATES = ("contributions", "weights")
_ERRORS = ("contributions_std", "weights_std", "contributions_covariance", "weights_covariance")


def against_the_rest(
    own: Breakdown,
    classes: Ints,
    count: int,
    request: Request,
    score: Callable[[int, Request], Breakdown],
    difference: Callable[[int, int], Breakdown] | None,
) -> Breakdown:
    """Turn `own`, the breakdown of each row's class's score, into that of its log-odds.

    `score` explains one of the `count` classes for the same rows. `difference` explains one score
    minus another, if the model knows their covariance. The standard errors are then exact for fixed
    w_j. Otherwise they are an upper bound, which holds however the classes' errors are correlated.
    Only one class's breakdown is held at a time.
    """
    quick = replace(request, uncertainty="none")
    ends = [(part.output, part.base) for part in (score(k, quick) for k in range(count))]
    scores, origins = np.transpose(ends, (1, 2, 0))
    contrast = secant_contrast(scores, origins, classes)
    errors = [name for name in _ERRORS if getattr(own, name) is not None]
    sums: dict[str, Any] = {}
    for k, coefficient in enumerate(contrast.T):
        part = score(k, quick if difference else request)
        _add(sums, part, _ESTIMATES, coefficient)
        # By Cauchy-Schwarz, Var Σ a_j c_j ≤ Σ |a_j| · Σ |a_j| Var c_j, and here Σ |a_j| = 2.
        _add(sums, part, _ERRORS, 2 * np.abs(coefficient))
    if difference and errors:
        # Because Σ a_j = 0, Var Σ a_j c_j = −Σ a_i a_j Var(c_i − c_j), over the pairs i < j.
        for i, j in combinations(range(count), 2):
            _add(sums, difference(i, j), _ERRORS, -contrast[:, i] * contrast[:, j])
    for name in errors:
        if name.endswith("_std"):
            sums[name] = np.sqrt(np.maximum(sums[name], 0))
    return replace(own, output=log_odds(scores, classes), base=log_odds(origins, classes), **sums)


def log_odds(scores: Floats, classes: Ints) -> Floats:
    """Return the log-odds of each row's class against the rest. `scores` is rows × classes."""
    own = scores[np.arange(len(scores)), classes]
    with np.errstate(invalid="ignore"):  # a row without a prediction has NaN scores
        return own - np.logaddexp.reduce(_others(scores, classes), axis=1)


def secant_contrast(scores: Floats, origins: Floats, classes: Ints) -> Floats:
    """Return the coefficients that turn the changes in the scores into that in the log-odds.

    The result is rows × classes, with 1 for the row's class and −w_j for the others.
    """
    new, old = (special.log_softmax(_others(each, classes), axis=1) for each in (scores, origins))
    means = np.exp(np.maximum(new, old)) * special.exprel(-np.abs(new - old))
    contrast = np.ones(scores.shape)
    others = np.arange(scores.shape[1]) != classes[:, None]
    contrast[others] = -(means / means.sum(axis=1, keepdims=True)).ravel()
    return contrast


def _others(scores: Floats, classes: Ints) -> Floats:
    """Return the scores without that of each row's class."""
    places = np.arange(scores.shape[1] - 1)
    return np.take_along_axis(scores, places + (places >= classes[:, None]), axis=1)


def _add(sums: dict[str, Any], part: Breakdown, names: tuple[str, ...], factor: Floats) -> None:
    """Add fields of `part` to the sums, each row times its factor. A `_std` adds its variance."""
    for name in names:
        if (array := getattr(part, name)) is not None:
            term = array**2 if name.endswith("_std") else array
            sums[name] = sums.get(name, 0.0) + (term.T * factor).T

"""Principal component regression on standardised columns."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glassfit.models.linear.selection.cross_validation import FOLDS, Rule, choose, cross_validate
from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.standardise import (
    LinearFit,
    Problem,
    Spectrum,
    spectrum,
    standardise,
)
from glassfit.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class ComponentFit(LinearFit):
    saved_name = "ComponentFit"

    loadings: Floats  # (components, p) on z-scored columns; the largest of each is positive
    explained_variance: Floats  # (r,) each component's share of the columns' variance
    explained_target: Floats  # (r,) each component's share of the target's variance
    cv_error: Floats  # (r + 1,) held-out mean squared error from 0 components; empty if given
    cv_std_error: Floats  # (r + 1,)

    @property
    def components(self) -> int:
        """How many are in use, of the design's rank r."""
        return len(self.loadings)


def fit_components(
    sample: Sample, *, components: int | None = None, rule: Rule = "min", folds: int = FOLDS
) -> ComponentFit:
    """Regress on a given number of leading components, or on the cross-validated number.

    The number is cut to the design's rank. It is raised where it would part components of equal
    variance, as in a balanced experiment, since only rounding would decide which came first.
    """
    problem = standardise(sample)
    axes = spectrum(problem)
    error = std_error = np.empty(0)
    if components is None:
        counts = np.arange(len(axes.values) + 1)
        error, std_error = cross_validate(
            sample, spectrum, partial(_coef, counts=counts), len(counts), folds
        )
        components = choose(problem, error, std_error if rule == "1se" else None)
    used = _whole(axes, np.array([components]))
    coef = _coef(problem, axes, used)[0]
    return ComponentFit(
        intercept=float(problem.intercepts(coef)),
        coef=coef,
        loadings=_oriented(axes.directions[: used[0]]),
        explained_variance=axes.values**2 / problem.varies[:-1].sum(),
        explained_target=axes.target**2,
        cv_error=error,
        cv_std_error=std_error,
    )


def _coef(problem: Problem, axes: Spectrum, counts: Ints) -> Floats:
    """The coefficients (k, p) for each number of components (k,)."""
    steps = axes.directions * (axes.target / axes.values)[:, None]
    totals = np.cumsum(np.vstack([np.zeros(steps.shape[1]), steps]), axis=0)
    return problem.unscale(totals[_whole(axes, counts)])


def _whole(axes: Spectrum, counts: Ints) -> Ints:
    """Each count, cut to the rank and raised to the end of any tie."""
    gaps = np.flatnonzero(-np.diff(axes.values) > axes.noise[:-1] + axes.noise[1:])
    ends = np.concatenate([[0], gaps + 1, [len(axes.values)]])
    return ends[np.searchsorted(ends, np.minimum(counts, ends[-1]))]


def _oriented(directions: Floats) -> Floats:
    """Flip each row so that its largest entry, the first of any near tie, is positive."""
    size = np.abs(directions)
    leads = [row[np.argmax(s >= s.max() - 1e-6)] for row, s in zip(directions, size, strict=True)]
    return directions * np.sign(leads)[:, None]

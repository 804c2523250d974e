"""What a fitted additive model keeps, and the predictions and explanations that follow from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.response import FAMILIES, Family, has_log_link, likelihood_of, with_exposure
from glassfit.core.row_intervals import RowIntervals
from glassfit.core.surface import CoefficientSurface, Surface
from glassfit.models.gam.misfit import Misfit
from glassfit.models.gam.splines import Spline
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import UNSEEN, Categorical
from glassfit.tables.encoding import indicators

_BATCH_CELLS = 2_000_000


def variances_of(rows: Floats, covariance: Floats) -> Floats:
    """Return the variance of each row's product with the coefficients."""
    return np.maximum(np.einsum("ij,ij->i", rows @ covariance, rows), 0)


def _root(covariance: Floats) -> Floats:
    """Return R such that RRᵀ is the covariance, which may be singular."""
    scale = np.sqrt(np.abs(covariance.diagonal()))
    scale[scale == 0] = 1
    sizes, directions = np.linalg.eigh(covariance / scale / scale[:, None])
    return scale[:, None] * directions * np.sqrt(np.maximum(sizes, 0))


@dataclass(frozen=True)
class NumberTerms:
    """A numeric column's terms: its spline, then a missing-value indicator if it is `flagged`.

    Missing values are filled with `centre`. A column that adds no information has no terms.
    """

    saved_name = "NumberTerms"

    spline: Spline | None
    flagged: bool
    centre: float

    def __post_init__(self) -> None:
        if not np.isfinite(self.centre):
            raise ValueError("a column's centre is not finite")

    @property
    def size(self) -> int:
        return (self.spline.size if self.spline else 0) + self.flagged

    def basis(self, cells: Floats) -> Floats:
        """Return the terms' values, with shape (rows, terms)."""
        missing = np.isnan(cells)
        filled = np.where(missing, self.centre, cells)
        curve = self.spline.basis(filled) if self.spline else np.empty((len(cells), 0))
        return np.column_stack([curve, missing]) if self.flagged else curve

    def extrapolation(self, cells: Floats) -> Floats:
        """Return how far each value lies outside the training values."""
        if self.spline is None:
            return np.zeros(len(cells))
        return np.nan_to_num(self.spline.extrapolation(cells))


@dataclass(frozen=True)
class LevelTerms:
    """An indicator for every level of a categorical column. The penalty makes them identifiable."""

    saved_name = "LevelTerms"

    column: Categorical

    @property
    def centre(self) -> float:
        return self.column.centre

    @property
    def size(self) -> int:
        return 0 if self.column.constant else len(self.column.levels)

    def basis(self, cells: Floats) -> Floats:
        """Return the terms' values, with shape (rows, terms)."""
        return indicators(self.column, cells)[:, : self.size]

    def extrapolation(self, cells: Floats) -> Floats:
        """Return 1 for a level that was not in the training rows, and otherwise 0."""
        return (cells == UNSEEN).astype(float)


@dataclass(frozen=True)
class Layout:
    """The terms of the design matrix: the intercept, then the terms of each column in turn."""

    saved_name = "Layout"

    columns: tuple[NumberTerms | LevelTerms, ...]

    @cached_property
    def slices(self) -> list[slice]:
        """The positions of each column's terms."""
        edges = np.cumsum([1, *(terms.size for terms in self.columns)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    @property
    def size(self) -> int:
        return self.slices[-1].stop

    @property
    def batch_rows(self) -> int:
        """The number of rows whose design matrix is built at one time."""
        return _BATCH_CELLS // max(self.size, len(self.columns))

    @property
    def centre(self) -> Floats:
        """The coded row of medians and most common levels."""
        return np.array([terms.centre for terms in self.columns])

    def design(self, values: Floats) -> Floats:
        """Return the terms' values, with shape (rows, terms)."""
        result = np.ones((len(values), self.size))
        for terms, own, cells in zip(self.columns, self.slices, values.T, strict=True):
            result[:, own] = terms.basis(cells)
        return result

    def extrapolation(self, values: Floats) -> Floats:
        """Return how far each value lies outside the training values, as (rows, columns)."""
        pairs = zip(self.columns, values.T, strict=True)
        return np.column_stack([terms.extrapolation(cells) for terms, cells in pairs])


@dataclass(frozen=True)
class Score:
    """One sum of curves: the target or its logarithm, the log-odds, or a class's score.

    `coefficients` and `covariance` have an entry for each term. The rest have one for each column.
    `freedom` is the effective degrees of freedom. `importance` is the standard deviation of the
    column's effect over the training rows. `drift` is the standard error that one unit of
    extrapolation adds. `misfit` is what steps and sharp turns add; version 0.1 did not save it.
    """

    saved_name = "Score"

    coefficients: Floats
    covariance: Floats
    freedom: Floats
    importance: Floats
    drift: Floats
    misfit: Misfit | None = None

    def rescaled(self, slope: float, shift: float) -> "Score":
        """Return slope × this score + shift, for a slope that is not negative."""
        coefficients, covariance = slope * self.coefficients, slope**2 * self.covariance
        coefficients[0] += shift
        misfit = self.misfit and replace(self.misfit, changes=slope * self.misfit.changes)
        importance, drift = slope * self.importance, slope * self.drift
        return Score(coefficients, covariance, self.freedom, importance, drift, misfit)

    def misfit_between(self, j: int, cells: Floats, origin: float) -> Floats:
        """Return the standard error that the misfit adds to an effect of column j."""
        if self.misfit is None:
            return np.zeros(len(cells))
        errors = self.misfit.errors(j, np.r_[origin, cells])
        return np.linalg.norm(errors[1:] - errors[0], axis=1)


@dataclass(frozen=True)
class GAMState:
    """A fitted additive model: its terms, and one score or one for each of three or more classes.

    `noise` is the square root of the dispersion: for the Gaussian family, the residual standard
    deviation. `residual_freedom` is the degrees of freedom of confidence intervals. `exposure` is
    the position of a column, which has no terms. `cluster_std` is the standard deviation of the
    random intercepts. A regressor without `intervals` has Gaussian prediction intervals.
    """

    saved_name = "GAMState"

    layout: Layout
    scores: tuple[Score, ...]
    noise: float = 0.0
    residual_freedom: float = np.inf
    family: Family = "gaussian"
    exposure: int | None = None
    cluster_std: float = 0.0
    intervals: RowIntervals | None = None

    def __post_init__(self) -> None:
        if not (self.scores and self.layout.columns and self.noise >= 0 < self.residual_freedom):
            raise ValueError("the additive model is incomplete")
        terms, columns = self.layout.size, len(self.layout.columns)
        if self.family not in FAMILIES or not 0 <= self.cluster_std < np.inf:
            raise ValueError("the family or the variation between groups is not valid")
        if self.exposure is not None and not (self.log_link and 0 <= self.exposure < columns):
            raise ValueError("the exposure is not valid")
        for score in self.scores:
            *arrays, misfit = vars(score).values()
            if misfit and not np.isin(misfit.columns, np.arange(columns)).all():
                raise ValueError("the misfit does not match the columns")
            if [a.shape for a in arrays] != [(terms,), (terms, terms), *[(columns,)] * 3]:
                raise ValueError("the coefficients do not match the terms")
            if not all(np.isfinite(a).all() for a in arrays):
                raise ValueError("the coefficients are not finite")

    @property
    def log_link(self) -> bool:
        return has_log_link(self.family)

    def mean(self, output: Floats) -> Floats:
        """Convert a regressor's output to the target's units."""
        return likelihood_of(self.family).mean(output)

    def new_row_std(self, mean: Floats, variance: Floats) -> Floats:
        """Return the model's standard deviation of a row of a new group, about its prediction.

        `variance` is the posterior variance of the row's output.
        """
        shared = np.sqrt(variance + self.cluster_std**2) * (mean if self.log_link else 1)
        return np.hypot(shared, self.noise * np.sqrt(likelihood_of(self.family).variance(mean)))

    def class_score(self, position: int) -> Score:
        """Return a class's score. With two classes, the first has minus the second's score."""
        if len(self.scores) > 1:
            return self.scores[position]
        (score,) = self.scores
        return score if position else replace(score, coefficients=-score.coefficients)

    def outputs(self, values: Floats) -> Floats:
        """Return the value of each score, with shape (rows, scores)."""
        sums = self.layout.design(values) @ np.array([s.coefficients for s in self.scores]).T
        return sums if self.exposure is None else sums + np.log(values[:, [self.exposure]])

    def variance(self, score: Score, values: Floats) -> Floats:
        """Return the posterior variance of each row's output."""
        beyond = ((self.layout.extrapolation(values) * score.drift) ** 2).sum(axis=1)
        return variances_of(self.layout.design(values), score.covariance) + beyond

    def surface(self) -> Surface:
        """Return the scores with their covariance, which includes the drift and the misfit."""
        layout, misfits = self.layout, [s.misfit for s in self.scores if s.misfit]
        counts = [len(s.misfit.columns) if s.misfit else 0 for s in self.scores]
        owners = np.repeat(np.arange(len(counts)), counts)

        def terms(values: Floats) -> Floats:
            errors = [misfit.terms(values) for misfit in misfits]
            return np.hstack([layout.design(values), layout.extrapolation(values), *errors])

        roots = [
            linalg.block_diag(_root(s.covariance), np.diag(np.r_[s.drift, owners == k]))
            for k, s in enumerate(self.scores)
        ]
        return CoefficientSurface(self.outputs, layout.batch_rows, terms, roots, joint=False)

    def variance_of_mean(self, score: Score, values: Floats) -> Floats:
        """Add the curves' misfit to the `variance`. Held-out errors include it already."""
        variance = self.variance(score, values)
        return (
            variance + (score.misfit.terms(values) ** 2).sum(axis=1) if score.misfit else variance
        )

    def effect(self, score: Score, j: int, cells: Floats, origin: float) -> tuple[Floats, Floats]:
        """Return column j's curve at `cells` minus that at `origin`, with standard errors."""
        if j == self.exposure:
            return np.log(cells) - np.log(origin), np.zeros(len(cells))
        terms, own = self.layout.columns[j], self.layout.slices[j]
        cells = np.r_[origin, cells]
        basis, extrapolation = terms.basis(cells), terms.extrapolation(cells)
        change = basis[1:] - basis[0]
        within = np.sqrt(variances_of(change, score.covariance[own, own]))
        beyond = score.drift[j] * (extrapolation[1:] - extrapolation[0])
        std = np.hypot(np.hypot(within, beyond), score.misfit_between(j, cells[1:], origin))
        return change @ score.coefficients[own] + 0.0, std

    def breakdown(self, score: Score, values: Floats, request: Request) -> Breakdown:
        """Evaluate each column's curve for each row, relative to the reference row."""
        slices, origin = self.layout.slices, self.layout.design(request.reference[None, :])
        change = self.layout.design(values) - origin
        contributions = np.column_stack([change[:, s] @ score.coefficients[s] for s in slices])
        base = np.full(len(values), origin[0] @ score.coefficients)
        std = covariance = None
        if request.uncertainty != "none":
            extrapolation = self.layout.extrapolation(np.vstack([request.reference, values]))
            within = [variances_of(change[:, s], score.covariance[s, s]) for s in slices]
            std = np.hypot(np.sqrt(within).T, score.drift * (extrapolation[1:] - extrapolation[0]))
            for j, origin_cell in enumerate(request.reference):
                std[:, j] = np.hypot(std[:, j], score.misfit_between(j, values[:, j], origin_cell))
            if request.uncertainty == "covariance":
                covariance = self._covariances(score, change, std)
        output = base + contributions.sum(axis=1)
        result = Breakdown(output, base, contributions + 0.0, std, covariance)
        if (k := self.exposure) is None:
            return result
        return with_exposure(result, values[:, k], request.reference[k], k)

    def _covariances(self, score: Score, change: Floats, std: Floats) -> Floats:
        slices = self.layout.slices
        owners = np.zeros((self.layout.size, len(slices)))
        for j, own in enumerate(slices):
            owners[own, j] = 1
        rows = [(change[:, s] @ score.covariance[s] * change) @ owners for s in slices]
        result, diagonal = np.stack(rows, axis=1), np.arange(len(slices))
        result[:, diagonal, diagonal] = std**2
        return result

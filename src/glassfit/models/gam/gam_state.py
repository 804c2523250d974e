"""What a fitted additive model keeps, and the sums that turn it into predictions and curves."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from glassfit.core.breakdown import Breakdown, Request
from glassfit.models.gam.penalised_fit import variances_of
from glassfit.models.gam.splines import Spline
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import UNSEEN, Categorical
from glassfit.tables.encoding import indicators


@dataclass(frozen=True)
class NumberTerms:
    """A number's spline, then a flag if it had gaps. A column that adds nothing has neither."""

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
        """Return rows × terms."""
        gaps = np.isnan(cells)
        filled = np.where(gaps, self.centre, cells)
        curve = self.spline.basis(filled) if self.spline else np.empty((len(cells), 0))
        return np.column_stack([curve, gaps]) if self.flagged else curve

    def overshoot(self, cells: Floats) -> Floats:
        """Return how far each cell is from anything seen in fitting."""
        if self.spline is None:
            return np.zeros(len(cells))
        return np.nan_to_num(self.spline.overshoot(cells))


@dataclass(frozen=True)
class LevelTerms:
    """An indicator for every level of a category; the penalty makes them identifiable."""

    saved_name = "LevelTerms"

    column: Categorical

    @property
    def centre(self) -> float:
        return self.column.centre

    @property
    def size(self) -> int:
        return 0 if self.column.constant else len(self.column.levels)

    def basis(self, cells: Floats) -> Floats:
        """Return rows × terms."""
        return indicators(self.column, cells)[:, : self.size]

    def overshoot(self, cells: Floats) -> Floats:
        """Return 1 for a level not seen in fitting."""
        return (cells == UNSEEN).astype(float)


@dataclass(frozen=True)
class Layout:
    """The terms of the design: the intercept, then each column's in turn."""

    saved_name = "Layout"

    columns: tuple[NumberTerms | LevelTerms, ...]

    @cached_property
    def stretches(self) -> list[slice]:
        """Where each column's terms are."""
        edges = np.cumsum([1, *(terms.size for terms in self.columns)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    @property
    def size(self) -> int:
        return self.stretches[-1].stop

    @property
    def centre(self) -> Floats:
        """The coded row of medians and commonest levels."""
        return np.array([terms.centre for terms in self.columns])

    def design(self, values: Floats) -> Floats:
        """Return rows × terms."""
        result = np.ones((len(values), self.size))
        for terms, stretch, cells in zip(self.columns, self.stretches, values.T, strict=True):
            result[:, stretch] = terms.basis(cells)
        return result

    def overshoot(self, values: Floats) -> Floats:
        """Return rows × columns of distances from what fitting saw."""
        pairs = zip(self.columns, values.T, strict=True)
        return np.column_stack([terms.overshoot(cells) for terms, cells in pairs])


@dataclass(frozen=True)
class Score:
    """One sum of curves: the target, the log-odds, or a class's score.

    `coefficients` and `covariance` are by term, and the rest by column. `drift` is the standard
    deviation that one unit of overshoot adds, and `importance` that of the column's effect over
    the training rows.
    """

    saved_name = "Score"

    coefficients: Floats
    covariance: Floats
    freedom: Floats
    importance: Floats
    drift: Floats


@dataclass(frozen=True)
class GAMState:
    """The terms and their scores. A classifier has no `noise`, and infinite `residual_freedom`."""

    saved_name = "GAMState"

    layout: Layout
    scores: tuple[Score, ...]
    noise: float = 0.0
    residual_freedom: float = np.inf

    def __post_init__(self) -> None:
        if not (self.scores and self.layout.columns and self.noise >= 0 < self.residual_freedom):
            raise ValueError("the additive model is incomplete")
        terms, columns = self.layout.size, len(self.layout.columns)
        for score in self.scores:
            arrays = vars(score).values()
            if [a.shape for a in arrays] != [(terms,), (terms, terms), *[(columns,)] * 3]:
                raise ValueError("the coefficients do not match the terms")
            if not all(np.isfinite(a).all() for a in arrays):
                raise ValueError("the coefficients are not finite")

    def outputs(self, values: Floats) -> Floats:
        """Return rows × scores."""
        return self.layout.design(values) @ np.array([s.coefficients for s in self.scores]).T

    def variance(self, score: Score, values: Floats) -> Floats:
        """Return the posterior variance of each row's output."""
        beyond = ((self.layout.overshoot(values) * score.drift) ** 2).sum(axis=1)
        return variances_of(self.layout.design(values), score.covariance) + beyond

    def effect(self, score: Score, j: int, cells: Floats, origin: float) -> tuple[Floats, Floats]:
        """Return column j's effect at some cells less that at `origin`, with its deviation."""
        terms, stretch, cells = (
            self.layout.columns[j],
            self.layout.stretches[j],
            np.r_[origin, cells],
        )
        basis, overshoot = terms.basis(cells), terms.overshoot(cells)
        change = basis[1:] - basis[0]
        within = np.sqrt(variances_of(change, score.covariance[stretch, stretch]))
        beyond = score.drift[j] * (overshoot[1:] - overshoot[0])
        return change @ score.coefficients[stretch] + 0.0, np.hypot(within, beyond)

    def breakdown(self, score: Score, values: Floats, request: Request) -> Breakdown:
        """Read each column's curve at each row, measured from the reference row."""
        stretches, origin = self.layout.stretches, self.layout.design(request.reference[None, :])
        change = self.layout.design(values) - origin
        contributions = np.column_stack([change[:, s] @ score.coefficients[s] for s in stretches])
        base = np.full(len(values), origin[0] @ score.coefficients)
        std = covariance = None
        if request.uncertainty != "none":
            overshoot = self.layout.overshoot(np.vstack([request.reference, values]))
            within = [variances_of(change[:, s], score.covariance[s, s]) for s in stretches]
            std = np.hypot(np.sqrt(within).T, score.drift * (overshoot[1:] - overshoot[0]))
            if request.uncertainty == "covariance":
                covariance = self._covariances(score, change, std)
        output = base + contributions.sum(axis=1)
        return Breakdown(output, base, contributions + 0.0, std, covariance)

    def _covariances(self, score: Score, change: Floats, std: Floats) -> Floats:
        stretches = self.layout.stretches
        owners = np.zeros((self.layout.size, len(stretches)))
        for j, stretch in enumerate(stretches):
            owners[stretch, j] = 1
        rows = [(change[:, s] @ score.covariance[s] * change) @ owners for s in stretches]
        result, diagonal = np.stack(rows, axis=1), np.arange(len(stretches))
        result[:, diagonal, diagonal] = std**2
        return result

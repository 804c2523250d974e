"""An additive model's curves as frames, plots and sentences."""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.response import FAMILY_TITLES
from glassfit.core.summary import Block, Curve, Grid, Intervals, Line, Note, Picture
from glassfit.errors import GlassfitError, counted, did_you_mean, listing
from glassfit.models.gam.gam_state import GAMState, NumberTerms, Score
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import format_number
from glassfit.tables.row_notes import warn_of_unseen
from glassfit.tables.schema import Schema
from glassfit.tables.target_checks import check_exposure

TITLE = "Additive model"
TRAITS = Traits(False, False, False, "curved effects that can each be drawn")
METHOD = (
    "An additive model adds up one curve for each column. A column's contribution is the height of "
    "its curve at this row's value, minus the height at the reference row's value. So the "
    "explanation is the model's own calculation, not an approximation."
)

_POINTS = 100
_MAX_PICTURES = 12
_MAX_LISTED = 50
_MAX_CLASSES_DRAWN = 6
# A turn is near the reference value if the curve goes no further than this share of its height.
_NEAR_THE_TURN = 0.05
_MAX_INTERVALS = 36
# REML bends a curve towards the noise, so a test at this level finds an effect in about 5% of
# columns that have none.
_TEST_LEVEL = 0.03
# A curve is noted if its misfit somewhere is this many times its usual posterior standard error,
# and this share of its height.
_NOTABLE_MISFIT, _NOTABLE_HEIGHT = 3, 0.15


def fit_facts(state: GAMState) -> Grid:
    """Return a regressor's family, the size of its noise, and its degrees of freedom."""
    facts: list[tuple[str, Any]] = [("Family", FAMILY_TITLES[state.family])]
    if state.log_link:
        facts.append(("Dispersion", state.noise**2))
    else:
        gaussian = state.family == "gaussian"
        facts.append(("Noise standard deviation" if gaussian else "Noise scale", state.noise))
    if state.cluster_std:
        relative = ", as a share of the mean" * state.log_link
        facts.append((f"Standard deviation between groups{relative}", state.cluster_std))
    facts.append(("Effective degrees of freedom", 1 + float(state.scores[0].freedom.sum())))
    return Grid("Fit", (), tuple(facts))


@dataclass(frozen=True)
class Curves:
    """A fitted model's curves. `quantity` says what the scores measure, and `labels` names each."""

    state: GAMState
    columns: tuple[Column, ...]
    quantity: str
    labels: tuple[str, ...]
    scale: Scale

    def position(self, column: Name) -> int:
        """Return the position of the column with this name."""
        names = [str(each.name) for each in self.columns]
        if str(column) not in names:
            raise GlassfitError(
                f"The model has no column {column!r}. {did_you_mean(column, names)}"
            )
        return names.index(str(column))

    def grid(self, j: int) -> Floats:
        """Return every level, or ascending values from the first knot to the last."""
        terms = self.state.layout.columns[j]
        if not isinstance(terms, NumberTerms):
            return np.arange(len(terms.column.levels), dtype=float)
        if j == self.state.exposure:
            column = self.columns[j]
            assert isinstance(column, Numeric)
            return np.union1d(np.geomspace(column.low, column.high, _POINTS), [terms.centre])
        if terms.spline is None:
            return np.array([terms.centre])
        knots = terms.spline.knots
        places = np.linspace(0, len(knots) - 1, (len(knots) - 1) * (_POINTS // len(knots) + 1) + 1)
        points = np.interp(places, np.arange(len(knots)), knots)
        # Include the reference value, since the band narrows to zero width there.
        return np.union1d(points, [np.clip(terms.centre, knots[0], knots[-1])])

    def band(
        self, score: Score, j: int, cells: Floats, level: float = 0.95
    ) -> tuple[Floats, Floats, Floats]:
        """Return the effect at some cells, with its lower and upper bounds."""
        effect, std = self.state.effect(score, j, cells, self.state.layout.columns[j].centre)
        half_width = interval_factor(level, self.state.residual_freedom) * std
        return effect, effect - half_width, effect + half_width

    def frame(self, score: Score, name: Name, values: Any, level: float) -> pd.DataFrame:
        """Return a column's curve at `values`. The default is the grid, outliers and NaN."""
        j = self.position(name)
        column, terms = self.columns[j], self.state.layout.columns[j]
        if values is None:
            cells = self.grid(j)
            if isinstance(terms, NumberTerms):
                cells = np.union1d(cells, terms.spline.far if terms.spline else [])
                cells = np.r_[cells, [np.nan] * terms.flagged]
            values = [column.decode(cell) for cell in cells]
        else:
            series, schema = pd.Series(values), Schema((column.name,), True, (column,))
            table = schema.code(series.to_frame(column.name), "curve")
            if j == self.state.exposure:
                check_exposure(table, 0)
            warn_of_unseen(table)
            cells, values = table.values()[:, 0], series.array
        effect, lower, upper = self.band(score, j, cells, level)
        frame = pd.DataFrame({"value": values, "effect": effect, "lower": lower, "upper": upper})
        frame.attrs["scale"] = self.scale
        return frame.rename_axis(columns="log scale") if self.scale == "log" else frame

    def blocks(self) -> list[Block]:
        """Return the table of columns, and plots of the most important ones."""
        scores, several = self.state.scores, len(self.state.scores) > 1
        importance = np.array([score.importance for score in scores])
        order = np.argsort(-importance.max(axis=0), kind="stable").tolist()
        rows: list[tuple[Any, ...]] = []
        for j in order[:_MAX_LISTED]:
            k = int(importance[:, j].argmax())
            sizes = round(float(scores[k].freedom[j]), 1), float(importance[k, j])
            label = [self.labels[k]] * several
            rows.append((str(self.columns[j].name), *label, *sizes, self._describe(scores[k], j)))
        class_header = ["class most affected"] * several
        header = ("column", *class_header, "effective df", "importance", "shape")
        text = (
            "Importance is the standard deviation, over the training rows, of a column's effect on "
            f"{self.quantity}. A straight line has 1 effective degree of freedom (df). Effects are "
            "measured from the reference row, so their 95% confidence bands have no width there."
        )
        if self.scale == "log":
            text += (
                " The curves are on the log scale: an effect of 0.1 multiplies the prediction by "
                "exp(0.1), which adds about 10%."
            )
        drawn = [j for j in order if self.state.layout.columns[j].size][:_MAX_PICTURES]
        if len(order) > _MAX_PICTURES:
            text += (
                f" Of {len(order):,} columns, {len(rows)} are listed and {len(drawn)} drawn; "
                "plot(column) and curve(column) give any of them."
            )
        notes = [Note(text), *self._misfit_notes(listed := order[:_MAX_LISTED])]
        notes += self._corner_notes(listed)
        return [Grid("Curves", header, tuple(rows)), *notes, *map(self.picture, drawn)]

    def picture_of(self, name: Name) -> Picture:
        """Return the plot of any column, even one that the summary leaves out."""
        return self.picture(self.position(name))

    def picture(self, j: int) -> Picture:
        """Return the plot of a column's effect, for the classes that it affects most."""
        column, terms, cells = self.columns[j], self.state.layout.columns[j], self.grid(j)
        scores, name = self.state.scores, str(column.name)
        ranked = np.argsort([-score.importance[j] for score in scores], kind="stable")
        shown = np.sort(ranked[:_MAX_CLASSES_DRAWN])
        title = f"Effect of {name}, measured from {describe_cell(column, terms.centre)}"
        quantity = f"change in {self.quantity}"
        if len(shown) < len(scores):
            title += f" ({len(shown)} of {len(scores)} classes)"
        if isinstance(column, Numeric):
            assert isinstance(terms, NumberTerms)
            if terms.spline and len(terms.spline.far):
                title += f" ({counted(len(terms.spline.far), 'outlier')} not drawn)"
            lines = tuple(Line(self.labels[k], *self.band(scores[k], j, cells)) for k in shown)
            label, x = _axis(column, cells)
            log_x = bool(terms.spline and terms.spline.warp and x[0] > 0)
            return Curve(name, title, label, quantity, x, lines, log_x=log_x)
        by_share = np.argsort(np.negative(column.shares), kind="stable")
        levels = np.sort(by_share[: _MAX_INTERVALS // len(shown)])
        if len(levels) < len(cells):
            title += f" (the {len(levels)} most common of {len(cells):,} levels)"
        names = [column.labels[level] for level in levels]
        if len(scores) > 1:
            names = [f"{self.labels[k]}: {each}" for k in shown for each in names]
        effect, lower, upper = np.hstack([self.band(scores[k], j, cells[levels]) for k in shown])
        return Intervals(name, title, quantity, tuple(names), effect, lower, upper)

    def _has_effect(self, score: Score, j: int) -> bool:
        """Test the whole curve (a Wald test). A pointwise band often leaves zero by chance."""
        terms, own = self.state.layout.columns[j], self.state.layout.slices[j]
        # A missing-value indicator, or a ramp to the outliers, is no part of the curve.
        used = np.ptp(terms.basis(self.grid(j)), axis=0) > 0
        places = np.arange(own.start, own.stop)[used]
        std = np.sqrt(score.covariance[places, places])
        if not (len(places) and std.all()):
            return bool(score.coefficients[places].any())
        z = score.coefficients[places] / std
        correlation = score.covariance[np.ix_(places, places)] / np.outer(std, std)
        statistic = z @ np.linalg.solve(correlation + 1e-12 * np.eye(len(z)), z)
        freedom = max(1.0, score.freedom[j] - np.sum(~used))
        p_value = special.fdtrc(freedom, min(self.state.residual_freedom, 1e9), statistic / freedom)
        return bool(p_value < _TEST_LEVEL)

    def _misfit_notes(self, order: list[int]) -> list[Block]:
        """Name the curves whose misfit is much larger than their posterior uncertainty."""
        places = {}
        for score, j in product(self.state.scores, order):
            if score.misfit and j in score.misfit.columns:
                cells = score.misfit.cells[np.argmax(score.misfit.columns == j)]
                std = np.linalg.norm(score.misfit.errors(j, cells), axis=1)
                effect, usual = self.state.effect(replace(score, misfit=None), j, cells, cells[0])
                least = max(_NOTABLE_MISFIT * np.median(usual), _NOTABLE_HEIGHT * np.ptp(effect))
                if std.max() > least and self._has_effect(score, j):
                    where = describe_cell(self.columns[j], cells[std.argmax()])
                    places[j] = f"{self.columns[j].name!r} near {where}"
        text = (
            "These effects change more sharply than their curves can follow, so their confidence "
            f"bands are widened: {', '.join(list(places.values())[:_MAX_PICTURES])}. If there is a "
            "step, add a column that marks the rows above it. Otherwise, more knots may help."
        )
        return [Note(text)] if places else []

    def _corner_notes(self, order: list[int]) -> list[Block]:
        """Name the curves whose peak or trough is at the reference value."""
        names = {}
        for score, j in product(self.state.scores, order):
            terms = self.state.layout.columns[j]
            if isinstance(terms, NumberTerms) and terms.spline:
                cells = self.grid(j)
                effect, std = self.state.effect(replace(score, misfit=None), j, cells, terms.centre)
                effect *= np.sign(effect[np.abs(effect).argmax()])
                clear = effect > 3 * std
                on_both_sides = (
                    clear[cells < terms.centre].any() & clear[cells > terms.centre].any()
                )
                if on_both_sides and effect.min() > -_NEAR_THE_TURN * effect.max():
                    names[j] = self.columns[j].name
        text = (
            f"These curves turn near their reference value: {listing(list(names.values()))}. A "
            "curve rounds off a sharp corner. If there is one, all of that column's effects are "
            "too small, and their confidence bands may be too narrow."
        )
        return [Note(text)] if names else []

    def _describe(self, score: Score, j: int) -> str:
        column, terms = self.columns[j], self.state.layout.columns[j]
        if j == self.state.exposure:
            return "the exposure: the prediction is proportional to it"
        if not terms.size:
            return "left out"
        effect, _, upper = self.band(replace(score, misfit=None), j, self.grid(j))
        if not self._has_effect(score, j):
            words = "no clear effect"
        elif isinstance(column, Categorical):
            highest, lowest = column.labels[effect.argmax()], column.labels[effect.argmin()]
            words = f"highest for {highest}, lowest for {lowest}"
        elif isinstance(terms, NumberTerms) and terms.spline and len(terms.spline.knots) == 2:
            first, last = (describe_cell(column, knot) for knot in terms.spline.knots)
            words = f"{'higher' if effect[-1] > effect[0] else 'lower'} at {last} than at {first}"
        else:
            words = _shape(self.grid(j), effect, float(np.median(upper - effect)))
        if isinstance(terms, NumberTerms) and terms.flagged:
            missing = self.band(score, j, np.array([np.nan]))[0][0]
            words += f"; {format_number(missing, 3, signed=True)} if missing"
        return words


def _axis(column: Numeric, cells: Floats) -> tuple[str, Floats]:
    """Return an axis's label and positions. Dates are shown as days since the earliest."""
    if column.unit == "number":
        return str(column.name), cells
    if column.unit == "duration":
        return f"{column.name}, in days", cells
    return f"{column.name}, in days since {describe_cell(column, column.low)}", cells - column.low


def _shape(x: Floats, effect: Floats, half_width: float) -> str:
    """Describe a curve, ignoring turns that are small compared with its height or its band."""
    height = float(np.ptp(effect))
    trend = "rises" if effect[-1] > effect[0] else "falls"
    if np.abs(effect - np.interp(x, x[[0, -1]], effect[[0, -1]])).max() < 0.03 * height:
        return f"{trend} in a straight line"
    min_turn = float(np.clip(half_width, 0.1 * height, 0.5 * height))
    turns = [effect[0]]
    low = high = effect[0]
    for value in effect:
        low, high = min(low, value), max(high, value)
        if len(turns) == 1:
            if high - low > min_turn:
                turns = [low if value == high else high, value]
        elif (value - turns[-1]) * (turns[-1] - turns[-2]) > 0:
            turns[-1] = value
        elif abs(value - turns[-1]) > min_turn:
            turns.append(value)
    moves = ["rises" if after > before else "falls" for before, after in pairwise(turns)]
    if len(moves) == 1:
        return f"{moves[0]} along a curve"
    if len(moves) > 2 and np.corrcoef(x, effect)[0, 1] * np.sign(effect[-1] - effect[0]) > 0.8:
        return f"{trend} overall, with turns"
    return ", then ".join(moves) if len(moves) <= 3 else "rises and falls several times"

"""An additive model's curves as frames, as pictures and in words."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.explanation import interval_factor
from glassfit.core.summary import Block, Curve, Grid, Intervals, Line, Note, Picture
from glassfit.errors import counted
from glassfit.models.gam.gam_state import GAMState, NumberTerms, Score
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.formatting import format_number

_POINTS = 100
_MOST_PICTURES = 12
_MOST_LISTED = 50
_MOST_CLASSES_DRAWN = 6
_MOST_INTERVALS = 36


@dataclass(frozen=True)
class Curves:
    """A fit with its columns, the `quantity` that its scores are of, and a label for each score."""

    state: GAMState
    columns: tuple[Column, ...]
    quantity: str
    labels: tuple[str, ...]

    def grid(self, j: int) -> Floats:
        """Return every level, or ascending values from the first knot to the last."""
        terms = self.state.layout.columns[j]
        if not isinstance(terms, NumberTerms):
            return np.arange(len(terms.column.levels), dtype=float)
        if terms.spline is None:
            return np.array([terms.centre])
        knots = terms.spline.knots
        places = np.linspace(0, len(knots) - 1, (len(knots) - 1) * (_POINTS // len(knots) + 1) + 1)
        points = np.interp(places, np.arange(len(knots)), knots)
        # The reference value is among them, since the band closes there.
        return np.union1d(points, [np.clip(terms.centre, knots[0], knots[-1])])

    def band(
        self, score: Score, j: int, cells: Floats, level: float = 0.95
    ) -> tuple[Floats, Floats, Floats]:
        """Return the effect at some cells, with its lower and upper bounds."""
        effect, std = self.state.effect(score, j, cells, self.state.layout.columns[j].centre)
        reach = interval_factor(level, self.state.residual_freedom) * std
        return effect, effect - reach, effect + reach

    def frame(self, score: Score, j: int, cells: Floats | None, level: float) -> pd.DataFrame:
        """Return a curve at some cells; by default at the grid, any far values and a gap."""
        terms = self.state.layout.columns[j]
        if cells is None:
            cells = self.grid(j)
            if isinstance(terms, NumberTerms):
                cells = np.union1d(cells, terms.spline.far if terms.spline else [])
                cells = np.r_[cells, [np.nan] * terms.flagged]
        effect, lower, upper = self.band(score, j, cells, level)
        value = [self.columns[j].decode(cell) for cell in cells]
        return pd.DataFrame({"value": value, "effect": effect, "lower": lower, "upper": upper})

    def blocks(self) -> list[Block]:
        """Return the table of columns, and pictures of the most important."""
        scores, several = self.state.scores, len(self.state.scores) > 1
        importance = np.array([score.importance for score in scores])
        order = np.argsort(-importance.max(axis=0), kind="stable").tolist()
        rows: list[tuple[Any, ...]] = []
        for j in order[:_MOST_LISTED]:
            k = int(importance[:, j].argmax())
            sizes = round(float(scores[k].freedom[j]), 1), float(importance[k, j])
            label = [self.labels[k]] * several
            rows.append((str(self.columns[j].name), *label, *sizes, self._words(scores[k], j)))
        header = ("column", *["class most moved"] * several, "effective df", "importance", "shape")
        text = (
            "Importance is the standard deviation, over the training rows, of a column's effect on "
            f"{self.quantity}. A straight line has 1 effective degree of freedom (df). Effects are "
            "measured from the reference row, where their 95% bands close."
        )
        drawn = [j for j in order if self.state.layout.columns[j].size][:_MOST_PICTURES]
        if len(order) > _MOST_PICTURES:
            text += (
                f" Of {len(order):,} columns, {len(rows)} are listed and {len(drawn)} drawn; "
                "plot(column) and curve(column) give any of them."
            )
        return [Grid("Curves", header, tuple(rows)), Note(text), *map(self.picture, drawn)]

    def picture(self, j: int) -> Picture:
        """Return a column's effects, for the classes that it moves most."""
        column, terms, cells = self.columns[j], self.state.layout.columns[j], self.grid(j)
        scores, name = self.state.scores, str(column.name)
        moved = np.argsort([-score.importance[j] for score in scores], kind="stable")
        shown = np.sort(moved[:_MOST_CLASSES_DRAWN])
        title = f"Effect of {name}, measured from {describe_cell(column, terms.centre)}"
        quantity = f"change in {self.quantity}"
        if len(shown) < len(scores):
            title += f" ({len(shown)} of {len(scores)} classes)"
        if isinstance(column, Numeric):
            assert isinstance(terms, NumberTerms)
            if terms.spline and len(terms.spline.far):
                title += f" ({counted(len(terms.spline.far), 'far value')} not drawn)"
            lines = tuple(Line(self.labels[k], *self.band(scores[k], j, cells)) for k in shown)
            label, x = _axis(column, cells)
            log_x = bool(terms.spline and terms.spline.warp and x[0] > 0)
            return Curve(name, title, label, quantity, x, lines, log_x=log_x)
        commonest = np.argsort(np.negative(column.shares), kind="stable")
        levels = np.sort(commonest[: _MOST_INTERVALS // len(shown)])
        if len(levels) < len(cells):
            title += f" (the {len(levels)} commonest of {len(cells):,} levels)"
        names = [column.labels[level] for level in levels]
        if len(scores) > 1:
            names = [f"{self.labels[k]}: {each}" for k in shown for each in names]
        effect, lower, upper = np.hstack([self.band(scores[k], j, cells[levels]) for k in shown])
        return Intervals(name, title, quantity, tuple(names), effect, lower, upper)

    def _words(self, score: Score, j: int) -> str:
        column, terms = self.columns[j], self.state.layout.columns[j]
        if not terms.size:
            return "left out"
        effect, lower, upper = self.band(score, j, self.grid(j))
        if not ((lower > 0) | (upper < 0)).any():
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
            gap = self.band(score, j, np.array([np.nan]))[0][0]
            words += f"; {format_number(gap, 3, signed=True)} if missing"
        return words


def _axis(column: Numeric, cells: Floats) -> tuple[str, Floats]:
    """Return an axis's label and positions. Dates count from the first."""
    if column.unit == "number":
        return str(column.name), cells
    if column.unit == "duration":
        return f"{column.name}, in days", cells
    return f"{column.name}, in days since {describe_cell(column, column.low)}", cells - column.low


def _shape(x: Floats, effect: Floats, doubt: float) -> str:
    """Describe a curve, ignoring turns that are small beside its height or its band."""
    height = float(np.ptp(effect))
    trend = "rises" if effect[-1] > effect[0] else "falls"
    if np.abs(effect - np.interp(x, x[[0, -1]], effect[[0, -1]])).max() < 0.03 * height:
        return f"{trend} in a straight line"
    least = float(np.clip(doubt, 0.1 * height, 0.5 * height))
    turns = [effect[0]]
    low = high = effect[0]
    for value in effect:
        low, high = min(low, value), max(high, value)
        if len(turns) == 1:
            if high - low > least:
                turns = [low if value == high else high, value]
        elif (value - turns[-1]) * (turns[-1] - turns[-2]) > 0:
            turns[-1] = value
        elif abs(value - turns[-1]) > least:
            turns.append(value)
    moves = ["rises" if after > before else "falls" for before, after in pairwise(turns)]
    if len(moves) == 1:
        return f"{moves[0]} along a curve"
    if len(moves) > 2 and np.corrcoef(x, effect)[0, 1] * np.sign(effect[-1] - effect[0]) > 0.8:
        return f"{trend} overall, with turns"
    return ", then ".join(moves) if len(moves) <= 3 else "rises and falls several times"

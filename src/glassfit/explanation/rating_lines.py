"""One column's lines in a rating table: its levels or bands, and its missing and unseen values."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glassfit.explanation.banding import Banding, Effect
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import UNSEEN, Categorical, Numeric
from glassfit.tables.formatting import format_value

# An edge is written to within this share of its column's range.
_PRECISION = 1e-7


@dataclass(frozen=True)
class ColumnLines:
    """The `lines` of one column, each with its `effect` and its `lowest` and `highest` error.

    A category has no `edges`. `mean_square` is the mean squared error of a row.
    """

    lines: pd.DataFrame
    edges: Floats | None = None
    mean_square: float = 0.0

    def find(self, cells: Floats) -> Ints:
        """Return the position of each coded cell's line."""
        last = len(self.lines) - 1
        if self.edges is None:
            return np.where(cells == UNSEEN, last, cells).astype(np.int64)
        return np.where(np.isnan(cells), last, np.searchsorted(self.edges, cells))

    def effects(self, cells: Floats) -> Floats:
        """Return the effect that the table gives to each coded cell."""
        return self.lines["effect"].to_numpy(float)[self.find(cells)]


def level_lines(column: Categorical, effect: Effect) -> ColumnLines:
    """Return a line for each level. If training had no missing value, one counts as unseen."""
    known = [level for level in column.levels if level is not None]
    codes = np.r_[np.arange(len(known)), len(known) if None in column.levels else UNSEEN, UNSEEN]
    lines = {
        "kind": ["level"] * len(known) + ["missing", "unseen"],
        "band": [*map(str, known), "(missing)", "(unseen)"],
        "effect": effect(codes.astype(float)),
    }
    return ColumnLines(pd.DataFrame(lines).assign(lowest=0.0, highest=0.0))


def band_lines(column: Numeric, banding: Banding, edges: Floats, missing: float) -> ColumnLines:
    """Return a line for each band, and one for missing values, whose share is `missing`."""
    bands = banding.at(edges)
    ends: list[Any] = [None, *edges.tolist(), None]
    shown = [np.nan, *map(column.decode, edges), np.nan]
    if column.unit == "number":
        shown[0], shown[-1] = -np.inf, np.inf
    whole = banding.whole and not (edges % 1).any()
    lines = {
        "kind": ["band"] * len(bands.values) + ["missing"],
        "band": [*(_label(column, *pair, whole) for pair in pairwise(ends)), "(missing)"],
        "lower": pd.Series([*shown[:-1], np.nan], dtype=object),
        "upper": pd.Series([*shown[1:], np.nan], dtype=object),
        "effect": np.r_[bands.values, banding.effect(np.array([np.nan]))],
        "lowest": np.r_[bands.lowest, 0],
        "highest": np.r_[bands.highest, 0],
    }
    return ColumnLines(pd.DataFrame(lines), edges, bands.mean_square * (1 - missing))


def _label(column: Numeric, lower: float | None, upper: float | None, whole: bool) -> str:
    """Describe a band. An edge just below a round number is written as "under" that number."""

    def written(edge: float) -> tuple[str, bool]:
        if whole or column.unit != "number":
            text = format_value(column.decode(edge), 17)
            return text, not whole and edge < round(edge * 86_400) / 86_400
        close = _PRECISION * (column.high - column.low)
        digits = next(n for n in range(1, 18) if abs(float(f"{edge:.{n}g}") - edge) <= close)
        rounded = 0.0 if abs(edge) <= close else float(f"{edge:.{digits}g}")
        return format_value(rounded, digits), edge < rounded

    if whole and lower is not None:
        first = written(lower + 1)[0]
        if upper is None:
            return f"{first} and over"
        return first if upper == lower + 1 else f"{first} to {written(upper)[0]}"
    parts = []
    for edge, words in ((lower, ("over", "from")), (upper, ("up to", "under"))):
        if edge is not None:
            text, is_below = written(edge)
            parts.append(f"{words[is_below]} {text}")
    return ", ".join(parts) or "any value"

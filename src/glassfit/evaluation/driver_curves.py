"""How a model's predictions change with each of its drivers, and with the strongest pair."""

from functools import partial
from itertools import combinations

import numpy as np

from glassfit.core.fitted_model import FittedModel
from glassfit.core.scales import ScaleOption
from glassfit.explanation.column_values import link_option
from glassfit.explanation.curves import EffectCurve, coded_curve, default_cells, line_cells
from glassfit.explanation.near_copies import NearCopies
from glassfit.explanation.pair_draws import DRAWS, Draws
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical
from glassfit.tables.target import Classes

_POINTS, _MOST_LEVELS = 20, 10
# The rows that a curve averages over, and the draws that measure a pair. A slow model gets fewer.
_ROWS, _COSTLY_ROWS, _COSTLY_DRAWS, _ROWS_FOR_CHOICE = 100, 40, 300, 8
# An interaction is named if it accounts for this share of the variance of the model's output.
_MATERIAL_SHARE = 0.01


def reader_scale(model: FittedModel) -> ScaleOption:
    """Return the scale that a business reader knows: the target's units, or probability."""
    return "probability" if isinstance(model.target, Classes) else "target"


class DriverCurves:
    """Draws on the coded rows of `copies`, which are in a random order. Columns are positions.

    With more than two classes, the curves are those of the most common one.
    """

    def __init__(self, model: FittedModel, copies: NearCopies) -> None:
        position = model.positive_class
        if position is None and isinstance(model.target, Classes):
            position = int(np.argmax(model.target.shares))
        self._model, self._copies, self._rows = model, copies, copies.rows
        self._output = model.output(reader_scale(model), position)
        self._link = link_option(model, None, position)

    @property
    def additive(self) -> bool:
        """Whether the model has no interactions, on the scale on which it adds up its terms."""
        return self._link.additive

    def curve(self, j: int, k: int | None = None, by_cells: Floats | None = None) -> EffectCurve:
        """Average column j's curve over a few rows, but over the range of all of them."""
        rows = self._rows[: _COSTLY_ROWS if self._output.costly else _ROWS]
        return coded_curve(
            self._model,
            self._output,
            j,
            rows,
            cells=self._cells(j, _POINTS),
            k=k,
            by_cells=by_cells,
            adjust=partial(self._copies.follow, (j,) if k is None else (j, k)),
        )

    def strongest_pair(self, columns: list[int]) -> EffectCurve | None:
        """Return the curves of the pair that interacts most, or None if no pair matters."""
        if len(columns) < 2 or len(self._rows) < 2 or self.additive:
            return None
        draws, count = Draws(self._link, self._rows), _COSTLY_DRAWS if self._link.costly else DRAWS

        def outputs(*leads: int) -> Floats:
            found = draws.outputs(tuple(j for i in leads for j in self._copies.members(i)), count)
            return np.where(np.isfinite(found), found, np.nan)

        def variance(pair: tuple[int, int]) -> float:
            second = outputs() - outputs(pair[0]) - outputs(pair[1]) + outputs(*pair)
            return float(np.nansum(second**2)) / 4 / count

        pair = max(combinations(columns, 2), key=variance)
        if not variance(pair) > _MATERIAL_SHARE * np.nanvar(outputs()):
            return None
        j, k = sorted(pair, key=self._detail, reverse=True)
        return self.curve(j, k, self._most_different_lines(j, k))

    def _detail(self, j: int) -> tuple[bool, int]:
        count = len(np.unique(self._rows[:, j]))
        return count > 2 and not isinstance(self._model.schema.columns[j], Categorical), count

    def _cells(self, j: int, points: int) -> Floats:
        column, origin = self._model.schema.columns[j], self._model.reference_row()[j]
        seen = self._rows[:, j]
        if not isinstance(column, Categorical):
            return default_cells(column, origin, seen, points)
        cells = line_cells(column, origin, seen, _MOST_LEVELS)
        return cells[np.isin(cells, seen)] if j in self._copies.copies else cells

    def _most_different_lines(self, j: int, k: int) -> Floats:
        """Return the two values of column k between which the effect of column j differs most."""
        lines, seen = self._cells(k, 6), self._rows[:, k]
        if self._detail(k)[0]:
            usual = np.nanquantile(seen, [0.05, 0.25, 0.5, 0.75, 0.95], method="nearest")
            lines = np.unique(usual) if usual[0] < usual[-1] else lines
        cells = self._cells(j, 6)
        points = np.tile(self._rows[:_ROWS_FOR_CHOICE], (len(lines), len(cells), 1, 1))
        points[..., k], points[..., j] = lines[:, None, None], cells[:, None]
        self._copies.follow((j, k), points)
        with np.errstate(all="ignore"):
            means = np.nan_to_num(self._link(points), posinf=0, neginf=0).mean(axis=2)
        gaps = (means[:, None] - means).std(axis=2)
        return lines[np.unique(np.unravel_index(gaps.argmax(), gaps.shape))]

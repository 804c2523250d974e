"""The pairs of values between which a numeric column's slope is measured in each row.

A smooth output gets a very short step, and so its derivative. An output that moves in steps, as a
tree's does, has a derivative of zero nearly everywhere, so it gets a wide step.
"""

from dataclasses import dataclass

import numpy as np

from glassfit.core.fitted_model import FittedModel
from glassfit.core.model_output import ModelOutput
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Numeric

# Half of each step, in units of the column's `_spread`. A Gaussian process's variance is lost in
# rounding if its step is much shorter.
_SHORT, _WIDE = 2e-3, 0.25
_TOLERANCE, _MOST_SHORTENINGS = 1e-6, 10
_PROBES, _PROBE_POINTS, _ZOOM_POINTS, _ZOOMS = 12, 49, 25, 5


@dataclass(frozen=True)
class Slope:
    """How to measure the slope of `output` in the numeric column at position `j`.

    A `confined` step does not leave the training range, outside which a flexible model follows
    other rules.
    """

    output: ModelOutput
    j: int
    column: Numeric
    half_step: float
    stepped: bool
    confined: bool

    @classmethod
    def of(cls, model: FittedModel, output: ModelOutput, j: int) -> "Slope":
        """Choose the step. It depends on the model alone, and not on the rows to be averaged."""
        column = model.schema.columns[j]
        assert isinstance(column, Numeric)
        spread = _spread(column, model.reference_row()[j])
        if column.constant or not _has_steps(model, output, j):
            return cls(
                output,
                j,
                column,
                _SHORT * spread,
                False,
                model.terms is None and not column.constant,
            )
        return cls(output, j, column, max(_WIDE * spread, float(bool(column.whole))), True, True)

    def points(self, rows: Floats) -> Floats:
        """Return each row just below and just above its own value, as (rows, 2, columns)."""
        half = np.full(len(rows), self.half_step)
        points = self._around(rows, half)
        if not (self.stepped or self.output.costly):
            # Shorten the step where the output bends sharply or ends, as log(x) does near zero.
            slopes, left = self._slopes(points), np.arange(len(rows))
            finite = np.abs(slopes[np.isfinite(slopes)])
            typical = np.median(finite) if len(finite) else 0.0
            for _ in range(_MOST_SHORTENINGS):
                half[left] /= 8
                shorter = self._around(rows[left], half[left])
                finer, rounding = self._slopes(shorter), self._rounding(shorter)
                allowed = _TOLERANCE * (np.abs(finer) + typical) + rounding
                differs = ~(np.abs(finer - slopes) <= allowed) & ~np.isinf(rounding)
                left, slopes = left[differs], finer[differs]
                points[left] = shorter[differs]
                if not len(left):
                    break
        return points

    def _around(self, rows: Floats, half: Floats) -> Floats:
        points = np.repeat(rows[:, None, :], 2, axis=1)
        points[:, :, self.j] += half[:, None] * [-1, 1]
        if self.confined:
            cells = rows[:, self.j, None]
            low, high = np.minimum(cells, self.column.low), np.maximum(cells, self.column.high)
            points[:, :, self.j] = np.clip(points[:, :, self.j], low, high)
        return points

    def _slopes(self, points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.diff(self.output(points))[:, 0] / np.diff(points[:, :, self.j])[:, 0]

    def _rounding(self, points: Floats) -> Floats:
        """Return the rounding error of each row's slope, which is infinite for a step of zero."""
        with np.errstate(all="ignore"):
            size = np.nan_to_num(np.abs(self.output(points[:, 0])))
            size = np.maximum(size, np.median(size)) + np.finfo(float).tiny
            return 1e-13 * size / np.diff(points[:, :, self.j])[:, 0]


def _spread(column: Numeric, centre: float) -> float:
    """Return about a standard deviation, which a long tail or an outlier does not inflate."""
    sides = (min(c - column.low, column.high - c) for c in (centre, column.mean))
    inner = next((side for side in sides if side > 0), 0.0)
    return min((column.high - column.low) / 6, inner) or abs(column.high) or 1.0


def _has_steps(model: FittedModel, output: ModelOutput, j: int) -> bool:
    """Look for a jump in the output along column j, in rows around the reference row.

    Zoom in on the places where the output is least smooth. A jump keeps its size, but a bend or a
    corner fades. An output that is flat in all these rows may have steps elsewhere.
    """
    if model.terms is not None:
        return any(product.jumps for product in model.terms.products if j in product.owners)
    rows = _probe_rows(model)
    column, centre = model.schema.columns[j], rows[0, j]
    assert isinstance(column, Numeric)
    reach = 8 * _spread(column, centre)
    ends = np.tile(
        [max(column.low, centre - reach), min(column.high, centre + reach)], (len(rows), 1)
    )
    sizes, floor = [], 0.0
    for zoom in range(_ZOOMS + 1):
        cells = np.linspace(ends[:, 0], ends[:, 1], _ZOOM_POINTS if zoom else _PROBE_POINTS).T
        points = np.repeat(rows[:, None, :], cells.shape[1], axis=1)
        points[:, :, j] = cells
        outputs = output(points)
        if not zoom:
            height, size = np.ptp(outputs, axis=1).max(), np.abs(outputs).max()
            if height <= 1e-13 * size:
                return True
            floor = 1e-5 * height + 1e-13 * size
        roughness = np.abs(np.diff(outputs, 3, axis=1))
        sizes.append(roughness.max(axis=1))
        if sizes[-1].max() <= floor:
            return False
        ends = np.take_along_axis(cells, roughness.argmax(axis=1)[:, None] + [0, 3], axis=1)
    return bool(((sizes[-1] > floor) & (sizes[-1] > 0.4 * sizes[-2])).any())


def _probe_rows(model: FittedModel) -> Floats:
    """Return the reference row, then random rows that are like the training rows."""
    rng, reference = np.random.default_rng(0), model.reference_row()
    rows = np.tile(reference, (_PROBES, 1))
    for j, column in enumerate(model.schema.columns):
        if isinstance(column, Categorical):
            shares = np.array(column.shares)
            rows[1:, j] = rng.choice(len(shares), _PROBES - 1, p=shares / shares.sum())
        else:
            offsets = 1.5 * _spread(column, reference[j]) * rng.normal(size=_PROBES - 1)
            rows[1:, j] = np.clip(reference[j] + offsets, column.low, column.high)
    return rows

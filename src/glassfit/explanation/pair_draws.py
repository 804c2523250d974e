"""The strength of an interaction between two columns, measured on random pairs of rows.

Take a row and a partner row. Swap in the partner's value of one column, of the other, and of both.
The *second difference* of these four outputs is zero if the two effects simply add up. Half of its
root mean square is the standard deviation of all that depends on both columns at once.
"""

import numpy as np

from glassfit.core.model_output import ModelOutput
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.progress import report_progress

DRAWS = 1_000
_FEWEST_DRAWS, _SCREENING_OUTPUTS, _DRAWS_FOR_ERRORS = 100, 20_000, 128
_MOST_COLUMNS = 25
_SIGNS = np.array([[1.0, -1.0, -1.0, 1.0]])


def screening_draws(candidates: int) -> int:
    """Return the number of draws on which each of this many columns or pairs is first measured."""
    return int(np.clip(_SCREENING_OUTPUTS // max(candidates, 1), _FEWEST_DRAWS, DRAWS))


class Draws:
    """Rows, each with a partner row, and the outputs when some of the partner's cells are taken."""

    def __init__(self, output: ModelOutput, rows: Floats) -> None:
        turn, own = np.divmod(np.arange(DRAWS), len(rows))
        partners = (own + (len(rows) // 2 + turn - 1) % (len(rows) - 1) + 1) % len(rows)
        self.output, self.rows, self.partners = output, rows[own], rows[partners]
        self._known: dict[tuple[int, ...], Floats] = {}

    def mixed(self, swapped: tuple[int, ...], draws: slice | Ints) -> Floats:
        """Return some rows, with their partners' cells in the `swapped` columns."""
        rows = self.rows[draws].copy()
        rows[:, swapped] = self.partners[draws][:, swapped]
        return rows

    def outputs(self, swapped: tuple[int, ...], count: int) -> Floats:
        """Return the outputs of the first `count` draws."""
        known = self._known.get(swapped, np.empty(0))
        if len(known) < count:
            with np.errstate(all="ignore"):
                known = np.r_[known, self.output(self.mixed(swapped, slice(len(known), count)))]
            self._known[swapped] = known
        return known[:count]

    def most_important(self, positions: list[int]) -> list[int]:
        """Return the columns with the most effect, which bounds that of their interactions."""
        if len(positions) <= _MOST_COLUMNS:
            return positions
        count = screening_draws(len(positions))
        base = self.outputs((), count)
        sizes = [np.nansum((self.outputs((j,), count) - base) ** 2) for j in positions]
        order = np.argsort(np.negative(sizes), kind="stable")[:_MOST_COLUMNS]
        return [positions[i] for i in np.sort(order)]

    def differences(self, pair: tuple[int, int], count: int) -> Floats:
        """Return the second differences. They are zero where they are only rounding error."""
        four = np.array([self.outputs(swapped, count) for swapped in _corners(pair)])
        with np.errstate(invalid="ignore"):
            differences = (_SIGNS @ four)[0]
        finite = four[np.isfinite(four)]
        rounding = 1e-9 * finite.std() + 1e-14 * np.abs(finite).max(initial=0)
        return np.where(np.abs(differences) <= rounding, 0.0, differences)

    def strength(self, pair: tuple[int, int], count: int) -> float:
        """Return a pair's strength over the first `count` draws."""
        report_progress(f"measuring pairs of columns ({len(self._known):,} done)")
        if self.output.additive:
            return 0.0
        differences = self.differences(pair, count)
        return float(np.sqrt(np.mean(differences[np.isfinite(differences)] ** 2)) / 2)

    def interval(
        self, pair: tuple[int, int], strength: float, factor: float
    ) -> tuple[float, float]:
        """Return bounds for the strength, which allow for errors of the same shape and of others.

        An error of the interaction's own shape changes its strength in proportion. Errors of other
        shapes add to its square, and may be all that a weak interaction consists of.
        """
        differences = self.differences(pair, DRAWS)
        cells, partners = self.rows[:, pair], self.partners[:, pair]
        equal = (cells == partners) | (np.isnan(cells) & np.isnan(partners))
        usable = np.flatnonzero(~equal.any(axis=1) & np.isfinite(differences))
        share, draws = len(usable) / np.isfinite(differences).sum(), usable[:_DRAWS_FOR_ERRORS]
        points = np.stack([self.mixed(swapped, draws) for swapped in _corners(pair)], axis=1)
        shape = differences[draws] / (np.sqrt(np.mean(differences[draws] ** 2)) or np.nan)
        along = self.output.combine(points[None], shape[:, None, None] * _SIGNS)
        each = self.output.combine(points, _SIGNS)
        assert along.std is not None
        assert each.std is not None
        # Errors grow with the differences, so correct for how typical the sample's are.
        unit = np.sqrt(share) / 2 * np.sqrt(np.mean(differences[usable] ** 2))
        unit /= np.sqrt(np.mean(differences[draws] ** 2)) or np.nan
        own = unit * along.std.item()
        other = max(unit**2 * np.mean(each.std**2) - own**2, 0.0)
        lower = np.maximum(strength - factor * own, 0) ** 2 - other
        return np.sqrt(np.maximum(lower, 0)), np.sqrt((strength + factor * own) ** 2 + other)


def _corners(pair: tuple[int, int]) -> tuple[tuple[int, ...], ...]:
    return (), pair[:1], pair[1:], pair

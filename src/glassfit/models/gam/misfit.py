"""How far a curve may be from the truth where the truth is less smooth than the curve.

The posterior covariance assumes that a curve is equally smooth everywhere. At a step or a sharp
turn, the fit is biased by more than that allows. If this happens at the reference value, every
effect is measured from a wrong height, and the whole band misses. `misfit_search.py` estimates
that bias, and it then counts as a further standard error.
"""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Floats


@dataclass(frozen=True)
class Misfit:
    """The further standard error `std` at ascending `cells`. Both are columns × bins.

    A column with fewer bins repeats its last.
    """

    saved_name = "Misfit"

    cells: Floats
    std: Floats

    def __post_init__(self) -> None:
        if not (self.cells.ndim == 2 and self.cells.shape == self.std.shape and self.std.size):
            raise ValueError("the misfit does not match its bins")
        if not np.isfinite([self.cells, self.std]).all():
            raise ValueError("the misfit is not finite")

    def at(self, j: int, cells: Floats) -> Floats:
        """Return the standard error that it adds to column j's curve. A missing value has none."""
        return np.nan_to_num(np.interp(cells, self.cells[j], self.std[j]))

    def between(self, j: int, cells: Floats, origin: float) -> Floats:
        """Return what it adds to the curve at `cells` minus the curve at `origin`.

        The two errors are taken as independent, except within one bin of each other.
        """
        if not self.std[j].any():
            return np.zeros(len(cells))
        both, centres = np.r_[origin, cells], np.unique(self.cells[j])
        std, places = self.at(j, both), np.interp(both, centres, np.arange(len(centres)))
        return np.fmin(np.abs(places[1:] - places[0]), 1) * np.hypot(std[1:], std[0])

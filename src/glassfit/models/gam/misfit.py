"""How far a curve may be from the truth where the truth is less smooth than the curve.

The posterior covariance assumes that a curve is equally smooth everywhere. At a step or a sharp
turn, the fit is biased by more than that allows. If this happens at the reference value, every
effect is measured from a wrong height, and the whole band misses. `misfit_search.py` estimates
that bias, and it then counts as a further standard error.
"""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Misfit:
    """Independent errors of size `std` at the ascending nodes `cells`. Both are columns × nodes.

    A column with fewer nodes repeats its last, without an error.
    """

    saved_name = "Misfit"

    cells: Floats
    std: Floats

    def __post_init__(self) -> None:
        if not (self.cells.ndim == 2 and self.cells.shape == self.std.shape and self.std.size):
            raise ValueError("the misfit does not match its nodes")
        if not np.isfinite([self.cells, self.std]).all():
            raise ValueError("the misfit is not finite")

    def terms(self, j: int, cells: Floats, used: Bools) -> Floats:
        """Return how much of each `used` node's error is in column j's curve at `cells`.

        Between two nodes, the squares add up to 1. A missing value has no part in any.
        """
        nodes = np.unique(self.cells[j])
        places = np.where(np.isnan(cells), -1, np.interp(cells, nodes, np.arange(len(nodes))))
        distances = np.abs(places[:, None] - np.flatnonzero(used))
        return np.sin(np.pi / 2 * np.maximum(1 - distances, 0))

    def errors(self, j: int, cells: Floats) -> Floats:
        """Return the independent errors in column j's curve at `cells`, as rows × errors."""
        if not (used := self.std[j] > 0).any():
            return np.empty((len(cells), 0))
        return self.terms(j, cells, used) * self.std[j, used]

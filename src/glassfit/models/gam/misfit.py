"""How far a curve may be from the truth where the truth is less smooth than the curve.

The posterior covariance assumes that a curve is equally smooth everywhere. At a step or a sharp
turn, the fit is biased by more than that allows. If this happens at the reference value, every
effect is measured from a wrong height, and the whole band misses. `misfit_search.py` estimates
that bias, and it then counts as a further standard error.
"""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Misfit:
    """Independent errors, each a whole curve times a standard normal variable.

    Error i belongs to the column at `columns[i]`, and has the values `changes[i]` at the ascending
    nodes `cells[i]`. A column with fewer nodes repeats its last.
    """

    saved_name = "Misfit"

    columns: Ints
    cells: Floats
    changes: Floats

    def __post_init__(self) -> None:
        shape = self.cells.shape
        if not (len(shape) == 2 and self.changes.size and shape == self.changes.shape):
            raise ValueError("the misfit does not match its nodes")
        if self.columns.shape != shape[:1] or self.columns.dtype.kind != "i":
            raise ValueError("the misfit does not match its columns")
        if not np.isfinite([self.cells, self.changes]).all():
            raise ValueError("the misfit is not finite")

    def errors(self, j: int, cells: Floats) -> Floats:
        """Return the errors in column j's curve at `cells`, as rows × errors. NaN has none."""
        own = np.flatnonzero(self.columns == j)
        result = np.empty((len(cells), len(own)))
        for k, i in enumerate(own):
            result[:, k] = np.interp(cells, self.cells[i], self.changes[i])
        return np.nan_to_num(result)

    def terms(self, values: Floats) -> Floats:
        """Return the errors of all the columns in coded rows, as rows × errors."""
        return np.hstack([self.errors(j, values[:, j]) for j in np.unique(self.columns).tolist()])

"""What a model's `_fit` is given: the checked rows, and a place for its remarks on them."""

from dataclasses import dataclass, field

import numpy as np

from glassfit.errors import GlassfitWarning, warn
from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import format_number
from glassfit.tables.remarks import Note
from glassfit.tables.schema import Table
from glassfit.tables.size_limits import check_cells
from glassfit.tables.target import Classes, Target

_WILD_DEVIATIONS = 20


class Remarks:
    """What a model has to say about its training rows, wherever they are."""

    remarks: list[Note]

    def remark(self, text: str) -> None:
        """Record in the summary something harmless that was done to the data."""
        self.remarks.append(Note(text))

    def caution(self, text: str, category: type[Warning] = GlassfitWarning) -> None:
        """Warn now, and again in the summary and the report."""
        if Note(text, caution=True) not in self.remarks:
            self.remarks.append(Note(text, caution=True))
            warn(text, category)

    def standardisation(self, y: Floats) -> tuple[float, float]:
        """Return these targets' mean and deviation, with a caution if either means little.

        A constant's deviation is zero.
        """
        if np.ptp(y) > 4 * np.finfo(float).eps * np.abs(y).max():
            self._caution_if_wild(y)
            return float(y.mean()), float(y.std())
        self.caution("The target is constant, so there is nothing to learn or to explain.")
        return float(y[0]), 0.0

    def _caution_if_wild(self, y: Floats) -> None:
        """Name a target that has more of the variance than all the others together."""
        row = np.abs(y - np.median(y)).argmax()
        rest, deviations = np.delete(y, row), max(_WILD_DEVIATIONS, np.sqrt(len(y)))
        if len(rest) > 10 and np.ptp(rest) and abs(y[row] - rest.mean()) > deviations * rest.std():
            self.caution(
                f"One target, {format_number(y[row])}, is so far from the rest that it sways the "
                "whole fit and its intervals. Correct it, leave it out, or fit the logarithm."
            )


@dataclass(frozen=True)
class Training(Remarks):
    """The checked rows that a model is fitted on, and what it has to say about them.

    For a classifier, `y` holds each row's position among `target.labels`.
    """

    table: Table
    target: Target
    y: Floats
    weights: Floats | None
    remarks: list[Note] = field(default_factory=list)

    def values(self, width: int | None = None) -> Floats:
        """Return all the coded rows, if the `width` numbers that the fit holds for each will fit.

        That is one for each column by default, and always one more for each class.
        """
        classes = len(self.target.labels) if isinstance(self.target, Classes) else 0
        width = (len(self.table.cells) if width is None else width) + classes
        cure = "Fit on a sample of the rows, leave out columns, or group rare levels."
        check_cells(len(self.y), width, "This model's fit", cure)
        return self.table.values()

"""What a model's `_fit` is given: the checked rows, and a place for its remarks on them."""

from dataclasses import dataclass, field

import numpy as np

from glassfit.core.errors import GlassfitWarning, warn
from glassfit.core.schema import Table
from glassfit.core.summary import Note
from glassfit.core.target import Target
from glassfit.numerics.arrays import Floats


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
        """Return these targets' mean and deviation; a constant's is zero, with a caution."""
        if np.ptp(y) > 4 * np.finfo(float).eps * np.abs(y).max():
            return float(y.mean()), float(y.std())
        self.caution("The target is constant, so there is nothing to learn or to explain.")
        return float(y[0]), 0.0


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

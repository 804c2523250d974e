"""The input to a model's `_fit`: the validated rows, and a list for its notes and warnings."""

import textwrap
from dataclasses import dataclass, field
from html import escape

import numpy as np

from glassfit.errors import GlassfitWarning, warn
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.schema import Table
from glassfit.tables.size_limits import check_cells
from glassfit.tables.target import Classes, Target

_LINE_WIDTH = 88


@dataclass(frozen=True)
class Note:
    """A paragraph of a summary. With `caution`, it is a warning. A fit saves its own notes."""

    saved_name = "Note"

    text: str
    caution: bool = False

    def text_form(self) -> str:
        """Return the block as plain text."""
        return textwrap.fill(("Caution: " if self.caution else "") + self.text, _LINE_WIDTH)

    def html_form(self) -> str:
        """Return the block as HTML."""
        lead = "<strong>Caution:</strong> " if self.caution else ""
        return f"<p>{lead}{escape(self.text)}</p>"


class Remarks:
    """The notes and warnings from a fit, whether the rows are in memory or in partitions."""

    remarks: list[Note]

    def remark(self, text: str) -> None:
        """Add a note to the summary about something harmless that was done to the data."""
        self.remarks.append(Note(text))

    def caution(self, text: str, category: type[Warning] = GlassfitWarning) -> None:
        """Warn now, and again in the summary and the report."""
        if Note(text, caution=True) not in self.remarks:
            self.remarks.append(Note(text, caution=True))
            warn(text, category)

    def standardisation(self, y: Floats) -> tuple[float, float]:
        """Return the target's mean and standard deviation, which is zero for a constant target.

        Warn if the target is constant.
        """
        if np.ptp(y) > 4 * np.finfo(float).eps * np.abs(y).max():
            return float(y.mean()), float(y.std())
        self.caution("The target is constant, so there is nothing to learn or to explain.")
        return float(y[0]), 0.0


@dataclass(frozen=True)
class Training(Remarks):
    """The validated training rows, with the fit's notes and warnings.

    For a classifier, `y` holds the position of each row's class in `target.labels`. `groups`
    numbers the groups of rows that share most of their values (see `row_groups.py`), which must
    stay in one fold. It is None if none were found, or if the model was given a `cluster`.
    `signs` has each column's monotone constraint (see `core/monotone.py`), or is empty.
    """

    table: Table
    target: Target
    y: Floats
    weights: Floats | None
    remarks: list[Note] = field(default_factory=list)
    groups: Ints | None = None
    signs: tuple[int, ...] = ()

    def values(self, width: int | None = None) -> Floats:
        """Return all the coded rows, or raise an error if the fit would need too much memory.

        `width` is how many numbers the fit holds for each row; by default, one for each column. One
        more is always added for each class.
        """
        classes = len(self.target.labels) if isinstance(self.target, Classes) else 0
        width = (len(self.table.cells) if width is None else width) + classes
        remedy = "Fit on a sample of the rows, leave out columns, or group rare levels."
        check_cells(len(self.y), width, "This model's fit", remedy)
        return self.table.values()

"""What `explain` writes: CSV lines, JSON records, and one plot of many rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from glassfit.cli.console import remark
from glassfit.cli.kept_columns import with_kept
from glassfit.cli.streaming import row_slices
from glassfit.core.explanation import Explanation
from glassfit.core.fitted_model import contribution_table
from glassfit.display.terminal import row_title
from glassfit.io.writing import as_records
from glassfit.tables.formatting import format_number, shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAMPLE_CELLS = 1_000_000
_CELLS_PER_LINE = 10


def output_slices(
    explanation: Explanation, kept: pd.DataFrame, level: float, as_json: bool
) -> Iterator[Any]:
    """Yield the output for some rows at a time.

    For CSV this is a table with a line for each row and column. For JSON it is a list with a record
    for each row, which has that row's contributions inside it.
    """
    columns = explanation.contributions.shape[1]
    for rows in row_slices(len(explanation), _CELLS_PER_LINE * columns):
        contributions, totals = (
            contribution_table(explanation, rows, level),
            _totals(explanation, rows),
        )
        if not as_json:
            yield with_kept(contributions.join(totals, on="row"), kept, "row")
            continue
        lines = as_records(contributions.drop(columns="row"))
        totals["contributions"] = None  # filled in below; this fixes the order of the keys
        if explanation.probability is not None:
            totals["probability"] = explanation.probability[rows]
        if explanation.evidence is not None:
            totals["evidence"] = explanation.evidence.iloc[rows]
        records = as_records(with_kept(totals.reset_index(names="row"), kept, "row"))
        yield [
            record | {"contributions": lines[i * columns : (i + 1) * columns]}
            for i, record in enumerate(records)
        ]


def reason_slices(
    explanation: Explanation,
    kept: pd.DataFrame,
    top: int,
    direction: Literal["up", "down"],
    as_json: bool,
) -> Iterator[Any]:
    """Yield the reasons, with their rows' notes, as tables or as lists of records."""
    reasons = explanation.reasons(top, direction=direction).join(explanation.notes, on="row")
    table = with_kept(reasons, kept, "row")
    for rows in row_slices(*table.shape):
        yield as_records(table.iloc[rows]) if as_json else table.iloc[rows]


def reasons_text(
    explanation: Explanation, kept: pd.DataFrame, top: int, direction: Literal["up", "down"]
) -> str:
    """Return the reasons of one row as a numbered list."""
    output, base = format_number(explanation.output[0]), format_number(explanation.base[0])
    subject = shorten(explanation.subject(0), 80)
    sentences = explanation.reasons(top, direction=direction)["reason"]
    lines = [f"  {rank}. {shorten(text, 400)}" for rank, text in enumerate(sentences, 1)]
    note = explanation.notes.iloc[0]
    return "\n".join(
        [
            f"{row_title(kept)}: {subject} is {output}, from a base of {base}",
            *(lines or [f"  No column pushed it {direction}."]),
            *([f"Note: {shorten(note, 2_000)}."] if note else []),
        ]
    )


def _totals(explanation: Explanation, rows: slice) -> pd.DataFrame:
    """Return the fields that belong to a whole row, and not to one of its columns."""
    notes = explanation.notes.iloc[rows]
    subjects = [explanation.subject(row) for row in range(len(explanation))[rows]]
    table = {"of": subjects, "base": explanation.base[rows], "output": explanation.output[rows]}
    return pd.DataFrame(table, index=notes.index).assign(notes=notes)


class ContributionSample:
    """An evenly spaced sample of contributions, which stays bounded however many rows are added.

    It keeps every row at first, then every second row, then every fourth, and so on.
    """

    def __init__(self) -> None:
        self._step, self._rows = 1, 0
        self._kept: Explanation | None = None

    def add(self, explanation: Explanation) -> None:
        """Add the next chunk of rows."""
        self._rows += len(explanation)
        earlier = [] if self._kept is None else [self._kept.contributions]
        kept = pd.concat([*earlier, explanation.contributions])
        while self._rows / self._step > max(_SAMPLE_CELLS / kept.shape[1], 1):
            self._step *= 2
        # The plot reads only the contributions, so the other fields can be those of this chunk.
        kept = kept[kept.index % self._step == 0]
        self._kept = replace(explanation, contributions=kept, evidence=None)

    def plot(self, top: int) -> "Figure":
        """Draw the distribution of each column's contributions."""
        assert self._kept is not None
        if self._step > 1:
            remark(
                f"The plot shows a sample: {len(self._kept.contributions):,} of the "
                f"{self._rows:,} rows, one in every {self._step:,}."
            )
        return self._kept.plot_effects(top=top)

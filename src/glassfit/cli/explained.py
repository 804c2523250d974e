"""Explanations as `explain` writes them, and a sample of many for one picture."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from glassfit.cli.console import remark
from glassfit.core.explanation import Explanation
from glassfit.io.writing import as_records

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAMPLE_CELLS = 1_000_000


def long_table(explanation: Explanation, rows: slice, level: float) -> pd.DataFrame:
    """Return a line for each of some rows and each column."""
    return explanation._long(rows, level).join(_whole_rows(explanation, rows), on="row")


def records(explanation: Explanation, rows: slice, level: float) -> list[dict[str, Any]]:
    """Return a record for each of some rows, with its contributions inside."""
    table = _whole_rows(explanation, rows).assign(contributions=0)
    if explanation.probability is not None:
        table["probability"] = explanation.probability[rows]
    if explanation.evidence is not None:
        table["evidence"] = explanation.evidence.iloc[rows]
    result = as_records(table.reset_index(names="row"))
    parts = as_records(explanation._long(rows, level).drop(columns="row"))
    width = explanation.contributions.shape[1]
    for at, record in enumerate(result):
        record["contributions"] = parts[at * width : (at + 1) * width]
    return result


def _whole_rows(explanation: Explanation, rows: slice) -> pd.DataFrame:
    notes = explanation.notes.iloc[rows]
    subjects = [explanation.subject(row) for row in range(len(explanation))[rows]]
    table = {"of": subjects, "base": explanation.base[rows], "output": explanation.output[rows]}
    return pd.DataFrame(table, index=notes.index).assign(notes=notes)


class Sample:
    """The contributions of every row, or of every second, fourth and so on as more rows come."""

    def __init__(self) -> None:
        self._step, self._rows = 1, 0
        self._kept: Explanation | None = None

    def add(self, explanation: Explanation) -> None:
        """Take in the next rows."""
        self._rows += len(explanation)
        earlier = [] if self._kept is None else [self._kept.contributions]
        kept = pd.concat([*earlier, explanation.contributions])
        while self._rows / self._step > max(_SAMPLE_CELLS / kept.shape[1], 1):
            self._step *= 2
        # The picture reads only the contributions, so the other fields may stay a piece's own.
        kept = kept[kept.index % self._step == 0]
        self._kept = replace(explanation, contributions=kept, evidence=None)

    def plot(self, top: int) -> "Figure":
        """Draw the spread of the contributions."""
        assert self._kept is not None
        if self._step > 1:
            remark(
                f"The plot shows a sample: {len(self._kept.contributions):,} of the "
                f"{self._rows:,} rows, one in every {self._step:,}."
            )
        return self._kept.plot_effects(top=top)

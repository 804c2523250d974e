"""The state of the reader, which makes it read all the chunks of a file in the same way.

Rows that have been returned cannot be read again. So if a later chunk shows that the whole file
would have been read differently, reading stops with a message that names the option to pass.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from glassfit.errors import GlassfitError
from glassfit.io.tables.cells import Grid
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.totals import RunningTotal, Totals

_AS_TEXT = "Pass types={{{name!r}: 'text'}} to read its cells as they are written"
# For each aspect of a column that must not change: the option that sets it, and the remedy.
_REMEDIES = {
    "decimal mark": (
        "decimal",
        "Pass decimal='.' or decimal=',', or correct the cells that differ",
    ),
    "date order": ("date_order", "Pass date_order='dmy', date_order='mdy' or date_order='ymd'"),
    "unit": (None, "Write all its numbers in one unit"),
    "currency": (None, "Write all its numbers in one currency"),
    "type": ("types", _AS_TEXT + ", or name another type"),
    "content": ("types", _AS_TEXT),
    "meaning of NA": ("types", _AS_TEXT),
    "usual spelling": ("types", _AS_TEXT),
    "role": ("types", "Pass types={{{name!r}: 'number'}} to keep it, or remove it from the file"),
}


@dataclass
class ReadState:
    """The options, the remarks for the user, and the decisions made in the chunks so far."""

    options: Options
    # The columns that must be read consistently. None stands for all of them.
    needed: Collection[str] | None = None
    # If given, it collects the errors of columns that are not needed, in place of a remark.
    unreadable: dict[str, GlassfitError] | None = None
    remarks: list[str] = field(default_factory=list)
    rows: int = 0  # in the earlier chunks
    # The columns that are not needed and have been text. They stay text.
    text_columns: set[str] = field(default_factory=set)
    # By column: the totals of its numbers, its first distinct cells, and the counts of its levels.
    totals: Totals = field(default_factory=lambda: defaultdict(RunningTotal))
    first_cells: dict[str, list[str]] = field(default_factory=dict)
    level_counts: dict[str, Counter[str] | None] = field(default_factory=dict)
    # By aspect and column: what the column's own cells prove, and how it has been read.
    proven: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    decided: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    # By aspect: the columns that were read by a guess, and the choices that any column has proved.
    _guessed: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _evidence: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _where: str = ""

    def begin_chunk(self, grid: Grid) -> None:
        """Note the lines of the next chunk, for use in messages."""
        if len(grid.lines):
            self._where = f"{grid.place}s {grid.lines[0]} to {grid.lines[-1]}"

    def is_needed(self, name: str) -> bool:
        """Return whether a column's values will be used."""
        return self.needed is None or name in self.needed

    def leave_as_text(self, name: str, error: GlassfitError) -> None:
        """Raise the error that a column's cells gave, unless the column is not needed."""
        if self.is_needed(name) or name in self.options.types:
            raise error
        if self.unreadable is None:
            self.remarks.append(f"Read {name!r}, which the model does not use, as text. {error}")
        else:
            self.unreadable[name] = error

    def decide(self, aspect: str, name: str, choice: str, is_guess: bool = False) -> None:
        """Record how a column is read, and refuse if it has already been read in another way."""
        if self.decided[aspect].setdefault(name, choice) != choice:
            self.refuse_change(aspect, name, self.decided[aspect][name], choice)
        if is_guess:
            self._guessed[aspect].add(name)

    def add_evidence(self, aspect: str, proofs: dict[str, str]) -> set[str]:
        """Add what the columns of a chunk prove, and return all the choices proved so far.

        New evidence must agree with the guesses that were made for other columns.
        """
        self.proven[aspect] |= proofs
        for choice in sorted(set(proofs.values()) - self._evidence[aspect]):
            for name in sorted(self._guessed[aspect] - self.proven[aspect].keys()):
                self.decide(aspect, name, choice)
        self._evidence[aspect].update(proofs.values())
        return self._evidence[aspect]

    def refuse_change(self, aspect: str, name: str, before: str, now: str) -> None:
        """Raise an error because a decision has changed, unless the column is not needed."""
        if self.is_needed(name):
            option, remedy = _REMEDIES[aspect]
            raise GlassfitError(
                f"In column {name!r}, the {aspect} was taken to be {before!r}, but {self._where} "
                f"point to {now!r}. {remedy.format(name=name)}.",
                option=option,
            )

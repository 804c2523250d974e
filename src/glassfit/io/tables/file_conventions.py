"""What the earlier pieces of a file have settled, so that no later one is read in another way.

Rows that were handed on cannot be read again. So where a later piece shows that the whole file
would be read differently, reading stops, and the message names the option that settles the matter.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from glassfit.errors import GlassfitError
from glassfit.io.tables.cells import Grid
from glassfit.io.tables.totals import Tally

_AS_TEXT = "Pass types={{{name!r}: 'text'}} to read its cells as they are written"
# For each matter: the option that bears on it, and the cure.
_CURES = {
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
class Settled:
    """The decisions so far. Only the `needed` columns are held to them; None stands for all."""

    needed: Collection[str] | None = None
    rows: int = 0
    # The unneeded columns that have been text, and stay so.
    texts: set[str] = field(default_factory=set)
    tallies: dict[str, Tally] = field(default_factory=dict)
    # By column: its first distinct cells, and how often each of its levels has come.
    first_cells: dict[str, list[str]] = field(default_factory=dict)
    levels: dict[str, Counter[str] | None] = field(default_factory=dict)
    # By matter and column: what the column's own cells prove, and how it has been read.
    proven: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    taken: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    _guessed: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _seen: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _where: str = ""

    def begin(self, grid: Grid) -> None:
        """Note where the next piece lies, for messages."""
        if len(grid.lines):
            self._where = f"{grid.place}s {grid.lines[0]} to {grid.lines[-1]}"

    def is_needed(self, name: str) -> bool:
        """Tell whether a column's values will be used."""
        return self.needed is None or name in self.needed

    def take(self, matter: str, name: str, choice: str, is_guess: bool = False) -> None:
        """Record how a column is read, and refuse if it has been read in another way."""
        if self.taken[matter].setdefault(name, choice) != choice:
            self.refuse(matter, name, self.taken[matter][name], choice)
        if is_guess:
            self._guessed[matter].add(name)

    def weigh(self, matter: str, proofs: dict[str, str]) -> set[str]:
        """Add what a piece's columns prove, and return all that the file has shown so far."""
        self.proven[matter] |= proofs
        for choice in sorted(set(proofs.values()) - self._seen[matter]):
            for name in sorted(self._guessed[matter] - self.proven[matter].keys()):
                self.take(matter, name, choice)
        self._seen[matter].update(proofs.values())
        return self._seen[matter]

    def refuse(self, matter: str, name: str, before: str, now: str) -> None:
        """Stop at a change of mind, unless the column is not needed."""
        if self.is_needed(name):
            option, cure = _CURES[matter]
            raise GlassfitError(
                f"In column {name!r}, the {matter} was taken to be {before!r}, but {self._where} "
                f"point to {now!r}. {cure.format(name=name)}.",
                option=option,
            )

"""Separation in the user's terms: the levels and thresholds at which an outcome never occurs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from glassfit.errors import counted, listing
from glassfit.models.glm.glm_fit import Expansion
from glassfit.models.glm.separation import Marker
from glassfit.models.linear.ols_fit import term_names
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.parts import add_each
from glassfit.tables.columns import Categorical, Cells, Column, describe_cell
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part, TrainingParts

_MOST_CAUSES = 6


class _Marked(NamedTuple):
    """A part's rows of positive weight: cells by column, and two sets of marks (outcomes, rows)."""

    cells: list[Cells]
    occurred: Bools
    ruled_out: Bools


class _Group(NamedTuple):
    """The rows that pass a test on one column, in none of which the outcome occurs."""

    outcome: int
    column: int
    test: Literal["is", "is missing", "has a value", "is above", "is below"]
    cell: float = np.nan

    def rows(self, part: _Marked) -> Bools:
        cells = part.cells[self.column]
        if np.isnan(self.cell):
            return np.isnan(cells) == (self.test == "is missing")
        compare = {"is": np.equal, "is above": np.greater, "is below": np.less}[self.test]
        return compare(cells, np.float64(self.cell))

    def describe(self, columns: Sequence[Column]) -> str:
        column = columns[self.column]
        if isinstance(column, Categorical):
            return f"{column.name!r} is {column.labels[int(self.cell)]!r}"
        value = "" if np.isnan(self.cell) else f" {describe_cell(column, self.cell)}"
        return f"{column.name!r} {self.test}{value}"


def describe_separation(
    training: TrainingParts,
    expansion: Expansion,
    ruled_out: Marker,
    occurrences: Callable[[Floats], Bools],
    outcomes: Sequence[str],
    unbounded: Bools,
) -> tuple[str, bool]:
    """Say what rules which outcomes out and which terms that affects, and whether it is complete.

    `occurrences` marks (outcomes, rows) given the targets, and may have further outcomes.
    """

    def mark(part: Part) -> _Marked:
        rows = slice(None) if part.weights is None else part.weights > 0
        marks = np.hstack([ruled_out(chunk) for chunk in expansion.rows(part)])
        return _Marked([c[rows] for c in part.table.cells], occurrences(part.y[rows]), marks)

    parts, columns = training.parts.map(mark), training.schema.columns
    reaches = parts.fold(partial(_reaches, columns), lambda a, b: list(map(np.maximum, a, b)))
    groups = [group for k in range(len(outcomes)) for group in _groups_without(columns, reaches, k)]
    sizes, spared = parts.fold(partial(_measure, groups), add_each)
    order = [i for i in np.argsort(-sizes, kind="stable") if sizes[i] and not spared[i]]
    needed, rest, undecided = parts.fold(partial(_cover, [groups[i] for i in order]), add_each)
    causes = [
        f"{outcomes[groups[i].outcome]} where {groups[i].describe(columns)} "
        f"({counted(int(sizes[i]), 'row')})"
        for i in compress(order, needed)
    ]
    if len(causes) > _MOST_CAUSES:
        causes[_MOST_CAUSES:] = [f"{len(causes) - _MOST_CAUSES:,} more such cases"]
    if rest:
        causes.append(f"a combination of terms rules out an outcome in {counted(rest, 'row')}")
    return f"{'; '.join(causes)}. {_consequence(expansion.design, unbounded)}", not undecided


def _consequence(design: Design, unbounded: Bools) -> str:
    return (
        "The likelihood has no maximum, so there is no standard error, test or interval for "
        f"{listing(compress(term_names(design), unbounded))}. Their estimates are finite "
        "stand-ins, which make predictions for such rows too sure."
    )


def _reaches(columns: Sequence[Column], part: _Marked) -> list[Floats]:
    """For each column, say by outcome where it occurs, in figures that merge by their maximum.

    Those are a flag for each level; or minus the lowest number, the highest, and a flag for gaps.
    """

    def reach(column: Column, own: Cells) -> Floats:
        if isinstance(column, Categorical):
            return np.sign(np.bincount(own, minlength=len(column.levels))).astype(float)
        own = own.astype(float)
        ends = (np.fmax.reduce(side, initial=-np.inf) for side in (-own, own))
        return np.array([*ends, np.isnan(own).any()])

    return [
        np.array([reach(column, cells[marks]) for marks in part.occurred])
        for column, cells in zip(columns, part.cells, strict=True)
    ]


def _groups_without(columns: Sequence[Column], reaches: list[Floats], k: int) -> Iterator[_Group]:
    """Yield the levels, gaps and sides of a dividing threshold in which outcome k never occurs."""
    for j, (column, reach) in enumerate(zip(columns, reaches, strict=True)):
        if isinstance(column, Categorical):
            yield from (
                _Group(k, j, "is", level) for level in np.flatnonzero(reach[k] == 0).tolist()
            )
            continue
        lows, highs, gaps = -reach[:, 0], reach[:, 1], reach[:, 2]
        if not gaps[k]:
            yield _Group(k, j, "is missing")
        if np.isinf(highs[k]):
            yield _Group(k, j, "has a value")
            continue
        others = np.isfinite(highs) & (np.arange(len(reach)) != k)
        if (lows[others] >= highs[k]).any():
            yield _Group(k, j, "is above", highs[k])
        if (highs[others] <= lows[k]).any():
            yield _Group(k, j, "is below", lows[k])


def _measure(groups: list[_Group], part: _Marked) -> tuple[Ints, Bools]:
    """Count each group's rows, and say whether its outcome is still possible in any of them."""
    sizes, spared = np.zeros(len(groups), dtype=np.int64), np.zeros(len(groups), dtype=bool)
    for i, group in enumerate(groups):
        marks = part.ruled_out[group.outcome, group.rows(part)]
        sizes[i], spared[i] = len(marks), not marks.all()
    return sizes, spared


def _cover(groups: list[_Group], part: _Marked) -> tuple[Bools, int, int]:
    """Mark the groups that add to those before; count the rows left over, and outcomes in doubt."""
    left, needed = part.ruled_out.copy(), np.zeros(len(groups), dtype=bool)
    for i, group in enumerate(groups):
        rows = group.rows(part)
        needed[i], left[group.outcome, rows] = left[group.outcome, rows].any(), False
    return needed, int(left.any(axis=0).sum()), int((~(part.occurred | part.ruled_out)).sum())

"""Warn of separation, naming the levels and thresholds at which an outcome never occurs."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from glassfit.errors import counted, listing
from glassfit.models.glm.orthonormal_terms import OrthonormalTerms
from glassfit.models.glm.separation import Marker
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.likelihoods import Multinomial
from glassfit.numerics.parts import add_each
from glassfit.tables.columns import Categorical, Cells, Column, describe_cell
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.target import Classes

# How every warning of separation begins.
SEPARATION = re.compile(r"((?:Complete |Quasi-complete )?[Ss]eparation): ")
_MAX_CAUSES = 6


class _Marked(NamedTuple):
    """A part's rows of positive weight: each column's cells, and marks (outcomes, rows)."""

    cells: list[Cells]
    occurred: Bools
    ruled_out: Bools


class _Group(NamedTuple):
    """The rows that pass a test on one column. The outcome occurs in none of them."""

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


def warn_of_zeros(
    training: TrainingParts, terms: OrthonormalTerms, ruled_out: Marker, unbounded: Bools
) -> None:
    """Warn of separation under the log link. `unbounded` marks the terms that it affects."""

    def positive(y: Floats) -> Bools:
        # The outcome is its own rival: a threshold can separate the positive targets from the zeros
        # only if they all lie exactly on it.
        return np.tile(y > 0, (2, 1))

    outcomes = [f"{training.target.name!r} is always zero"]
    text, _ = _describe(training, terms, ruled_out, positive, outcomes, unbounded)
    training.caution(f"Separation: {text} Merge such levels with others, or drop the term.")


def warn_of_extreme_proportions(
    training: TrainingParts, terms: OrthonormalTerms, ruled_out: Marker, unbounded: Bools
) -> None:
    """Warn of separation in the binomial family. `unbounded` marks the terms that it affects."""

    def occurred(y: Floats) -> Bools:
        return np.array([y < 1, y > 0])

    outcomes = [f"{training.target.name!r} is always {share}" for share in ("100%", "zero")]
    text, _ = _describe(training, terms, ruled_out, occurred, outcomes, unbounded)
    training.caution(f"Separation: {text} Merge such levels with others, or drop the term.")


def warn_of_separated_classes(
    training: TrainingParts, terms: OrthonormalTerms, ruled_out: Marker, unbounded: Bools, link: str
) -> None:
    """Warn of separation in logistic regression. `unbounded` marks the terms that it affects."""
    target = training.target
    assert isinstance(target, Classes)
    occurred = Multinomial(len(target.labels)).indicators
    outcomes = [f"{target.name!r} is never {label!r}" for label in target.shown]
    text, complete = _describe(training, terms, ruled_out, occurred, outcomes, unbounded)
    kind = "Complete" if complete else "Quasi-complete"
    remedy = (
        "For finite estimates with intervals, use LogisticRegression(firth=True) in Python, or the "
        "command glassfit fit with --model logistic --set firth=true."
    )
    if link != "logit":
        remedy += " Firth's correction needs the logit link."
    if terms.basis.rank == training.weighting.rows:
        remedy += " With as many terms as rows, any classes can be separated, so use fewer columns."
    training.caution(f"{kind} separation: {text} {remedy}")


def _describe(
    training: TrainingParts,
    terms: OrthonormalTerms,
    ruled_out: Marker,
    occurrences: Callable[[Floats], Bools],
    outcomes: Sequence[str],
    unbounded: Bools,
) -> tuple[str, bool]:
    """Return the causes and the consequence in words, and whether the separation is complete.

    `occurrences` turns targets into marks (outcomes, rows). It may have more outcomes than are
    named in `outcomes`.
    """

    def mark(part: Part) -> _Marked:
        rows = slice(None) if part.weights is None else part.weights > 0
        marks = np.hstack([ruled_out(chunk) for chunk in terms.rows(part)])
        return _Marked([c[rows] for c in part.table.cells], occurrences(part.y[rows]), marks)

    parts, columns = training.parts.map(mark), training.schema.columns
    extents = parts.fold(partial(_extents, columns), lambda a, b: list(map(np.maximum, a, b)))
    groups = [group for k in range(len(outcomes)) for group in _groups_without(columns, extents, k)]
    sizes, possible = parts.fold(partial(_measure, groups), add_each)
    order = [i for i in np.argsort(-sizes, kind="stable") if sizes[i] and not possible[i]]
    needed, rest, undecided = parts.fold(partial(_cover, [groups[i] for i in order]), add_each)
    causes = [
        f"{outcomes[groups[i].outcome]} where {groups[i].describe(columns)} "
        f"({counted(int(sizes[i]), 'row')})"
        for i in compress(order, needed)
    ]
    if len(causes) > _MAX_CAUSES:
        causes[_MAX_CAUSES:] = [f"{len(causes) - _MAX_CAUSES:,} more such cases"]
    if rest:
        causes.append(f"a combination of terms rules out an outcome in {counted(rest, 'row')}")
    consequence = (
        "The likelihood has no maximum, so there is no standard error, test or interval for "
        f"{listing(compress(terms.design.coefficient_names, unbounded))}. Their estimates are only "
        "placeholders for infinite values, so predictions for such rows are overconfident."
    )
    return f"{'; '.join(causes)}. {consequence}", not undecided


def _extents(columns: Sequence[Column], part: _Marked) -> list[Floats]:
    """For each column and outcome, describe the values with which the outcome occurs.

    A categorical column has an indicator for each level. A numeric column has minus its lowest
    value, its highest value and a missing-value indicator. So parts merge by taking the maximum.
    """

    def extent(column: Column, own: Cells) -> Floats:
        if isinstance(column, Categorical):
            return np.sign(np.bincount(own, minlength=len(column.levels))).astype(float)
        own = own.astype(float)
        ends = (np.fmax.reduce(side, initial=-np.inf) for side in (-own, own))
        return np.array([*ends, np.isnan(own).any()])

    return [
        np.array([extent(column, cells[marks]) for marks in part.occurred])
        for column, cells in zip(columns, part.cells, strict=True)
    ]


def _groups_without(columns: Sequence[Column], extents: list[Floats], k: int) -> Iterator[_Group]:
    """Yield the levels, missing values and sides of a threshold where outcome k never occurs."""
    for j, (column, extent) in enumerate(zip(columns, extents, strict=True)):
        if isinstance(column, Categorical):
            yield from (
                _Group(k, j, "is", level) for level in np.flatnonzero(extent[k] == 0).tolist()
            )
            continue
        lows, highs, missing = -extent[:, 0], extent[:, 1], extent[:, 2]
        if not missing[k]:
            yield _Group(k, j, "is missing")
        if np.isinf(highs[k]):
            yield _Group(k, j, "has a value")
            continue
        others = np.isfinite(highs) & (np.arange(len(extent)) != k)
        if (lows[others] >= highs[k]).any():
            yield _Group(k, j, "is above", highs[k])
        if (highs[others] <= lows[k]).any():
            yield _Group(k, j, "is below", lows[k])


def _measure(groups: list[_Group], part: _Marked) -> tuple[Ints, Bools]:
    """Count each group's rows, and say whether its outcome is still possible in any of them."""
    sizes, possible = np.zeros(len(groups), dtype=np.int64), np.zeros(len(groups), dtype=bool)
    for i, group in enumerate(groups):
        marks = part.ruled_out[group.outcome, group.rows(part)]
        sizes[i], possible[i] = len(marks), not marks.all()
    return sizes, possible


def _cover(groups: list[_Group], part: _Marked) -> tuple[Bools, int, int]:
    """Mark the groups that explain a ruled-out outcome which no earlier group explains.

    Also count the rows that no group explains, and the outcomes that did not occur but are not
    ruled out.
    """
    left, needed = part.ruled_out.copy(), np.zeros(len(groups), dtype=bool)
    for i, group in enumerate(groups):
        rows = group.rows(part)
        needed[i], left[group.outcome, rows] = left[group.outcome, rows].any(), False
    return needed, int(left.any(axis=0).sum()), int((~(part.occurred | part.ruled_out)).sum())

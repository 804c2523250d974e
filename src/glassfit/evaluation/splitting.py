"""Which rows are held out together: at random, in groups, or after the rows that are fitted."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from glassfit.core.folds import Folds
from glassfit.errors import GlassfitError, counted
from glassfit.evaluation.row_labels import as_labels, time_numbers
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.group_labels import group_numbers
from glassfit.tables.row_groups import RowGroups, find_row_groups
from glassfit.tables.row_order import observation_ids
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes, Target

FOLDS = 5
# In a longer table, one fold has enough test rows, and four more fits are not worth the time.
MAX_ROWS_FOR_ALL_FOLDS = 2_500


@dataclass(frozen=True)
class Splitting:
    """Rows to be held out, with each row's group and time where those are known.

    `found` is set if nobody named the groups, and they were detected.
    """

    table: Table
    target: Target
    y: Floats
    groups: Ints | None
    times: Ints | None
    found: RowGroups | None

    @classmethod
    def read(
        cls,
        table: Table,
        target: Target,
        y: Floats,
        groups: Any = None,
        time: Any = None,
        clusters: Ints | None = None,
    ) -> Self:
        """Use the user's `groups`, or else a model's `clusters`, or else look for groups."""
        times = None if time is None else time_numbers(as_labels(time, table.frame, "time"))
        numbers, found = clusters, None
        if groups is not None:
            numbers = group_numbers(as_labels(groups, table.frame, "groups"))
            if not numbers.any():
                raise GlassfitError("groups has only one group, and needs at least 2.", "groups")
        elif clusters is None or not clusters.any():
            found = find_row_groups(table, y, isinstance(target, Classes))
            numbers = None if found is None else found.numbers
        return cls(table, target, y, numbers, times, found)

    def units(self) -> Ints:
        """Number the independent observations: the groups, or else the distinct rows."""
        return observation_ids(self.table.values(), self.y) if self.groups is None else self.groups

    def folds(self, count: int) -> Folds:
        """Return `count` folds, or fewer if there are fewer groups or times."""
        if self.times is not None:
            if not self.times.any():
                raise GlassfitError("time has only one value, so there is no past to fit.", "time")
            return Folds.by_time(self.times, count)
        if self.groups is not None:
            return Folds.by_group(self.groups, count)
        target, y = self.target, self.y
        folds = Folds.random(self.table.values(), y, count, stratify=isinstance(target, Classes))
        if isinstance(target, Classes) and not (
            folds and all(np.ptp(y[rows]) for rows, _ in folds)
        ):
            rarest = target.shown[int(np.argmin(target.shares))]
            raise GlassfitError(
                f"Accuracy cannot be measured: the class {rarest!r} has too few rows to hold one "
                "out."
            )
        if len(folds) < count:
            raise GlassfitError(
                f"Measuring accuracy in {count} folds needs {count} different rows."
            )
        return folds

    def report_folds(self) -> Folds:
        """Return five folds, or for a long table just one: the latest, if the rows have times."""
        folds = self.folds(FOLDS)
        if len(self.y) <= MAX_ROWS_FOR_ALL_FOLDS:
            return folds
        return folds.first() if self.times is None else Folds(folds.splits[-1:])

    def describe(self) -> str:
        """Return a sentence on how `folds` holds rows out, or nothing if that is at random."""
        if self.times is not None:
            return "The rows of each period were predicted from earlier rows only."
        if self.groups is not None:
            return f"Each of the {self.groups.max() + 1:,} groups of rows was held out as a whole."
        return ""

    def warnings(self, folds: Folds | None) -> list[str]:
        """Warn of groups that were detected, and of groups that the `folds` divide."""
        texts, divided = [], 0
        if self.groups is not None and folds is not None:
            both = [np.intersect1d(self.groups[train], self.groups[test]) for train, test in folds]
            divided = len(np.unique(np.concatenate(both)))
        if self.found is not None:
            kept = "Each group was held out as a whole, so the scores are those for new groups. "
            texts.append(
                f"{self.found.description} {kept * (folds is not None and not divided)}If a column "
                "identifies the groups, give it to the model as cluster."
            )
        if divided:
            texts.append(
                f"The folds divide {counted(divided, 'group')} between fitting and testing, so the "
                "scores may be too good for new groups."
            )
        return texts

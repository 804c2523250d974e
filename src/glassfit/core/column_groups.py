"""The columns of an explanation, when the user has asked to treat some of them as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Breakdown
from glassfit.errors import GlassfitError, listing
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import format_value
from glassfit.tables.schema import Schema, find_columns

_MOST_MEMBERS_SHOWN = 6


@dataclass(frozen=True)
class ColumnGroups:
    """Some `columns`, and for each the position of its `owner` among the `names` of the groups.

    A column that the user did not group is a group of its own. A group takes the place of its
    first column.
    """

    columns: list[Name]
    names: list[Name]
    owner: Ints

    @classmethod
    def of(cls, groups: Any, schema: Schema, columns: Sequence[Name] | None = None) -> Self:
        """Check the `groups` option. `columns` are those to explain, by default all in use."""
        columns = list(schema.used if columns is None else columns)
        if not isinstance(groups, Mapping | None):
            raise GlassfitError(
                'groups must be a dictionary, such as {"size": ["area", "rooms"]}.', "groups"
            )
        group_of: dict[Name, Name] = {}
        for group, wanted in (groups or {}).items():
            members = find_columns(wanted, schema.names, "groups")
            if not set(members) & set(columns):
                unused = f" that the model explains ({listing(members)})" if members else ""
                raise GlassfitError(f"The group {group!r} has no column{unused}.", "groups")
            for name in members:
                if group_of.setdefault(name, group) != group:
                    raise GlassfitError(
                        f"The column {name!r} is in two groups, {group_of[name]!r} and {group!r}. "
                        "Groups must not overlap.",
                        "groups",
                    )
        for group in groups or {}:
            if group in columns and group not in group_of:
                raise GlassfitError(
                    f"The group {group!r} has the name of a column that is not in it.", "groups"
                )
        owners = [group_of.get(name, name) for name in columns]
        places = {name: place for place, name in enumerate(dict.fromkeys(owners))}
        return cls(columns, list(places), np.array([places[name] for name in owners]))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def changes_columns(self) -> bool:
        """Whether the user grouped or renamed any column."""
        return self.names != self.columns

    def sum(self, array: Floats, axis: int = -1) -> Floats:
        """Add up each group's entries along an axis of the columns."""
        order = np.argsort(self.owner, kind="stable")
        starts = np.searchsorted(self.owner[order], np.arange(len(self)))
        return np.add.reduceat(np.take(array, order, axis), starts, axis)

    def summed(self, part: Breakdown, keep_covariance: bool) -> Breakdown:
        """Add up each group's contributions. Standard errors need the part's covariances."""
        covariance, std = part.contributions_covariance, None
        if covariance is not None:
            covariance = self.sum(self.sum(covariance), axis=1)
            std = np.sqrt(np.maximum(np.einsum("rgg->rg", covariance), 0))
        return replace(
            part,
            contributions=self.sum(part.contributions),
            contributions_std=std,
            contributions_covariance=covariance if keep_covariance else None,
            weights=None,
            weights_std=None,
            weights_covariance=None,
        )

    def values(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a column for each group. That of several columns lists their values as text."""
        if not self.changes_columns:
            return frame[self.columns]
        result = {}
        for place, name in enumerate(self.names):
            members = [self.columns[j] for j in np.flatnonzero(self.owner == place)]
            if len(members) == 1:
                result[name] = frame[members[0]].array
                continue
            shown = members[:_MOST_MEMBERS_SHOWN]
            texts = ([f"{each} = {format_value(cell)}" for cell in frame[each]] for each in shown)
            end = ", …" * (len(members) > len(shown))
            result[name] = pd.array([", ".join(row) + end for row in zip(*texts, strict=True)])
        return pd.DataFrame(result, frame.index)

    def reference(self, row: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return the reference row with an entry for each group."""
        if not self.changes_columns:
            return row
        return self.values(row.astype(object).to_frame().T).iloc[0].rename(None)

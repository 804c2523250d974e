"""Find redundant columns: constants, and duplicates of an earlier column, in any units."""

from collections.abc import Callable, Container, Iterator

import numpy as np
import pandas as pd

from glassfit.errors import listing
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.training import Remarks, Training

PERFECT_CORRELATION = 1 - 1e-10
_PROJECTIONS = 4


def informative_columns(training: Training, values: Floats, roles: Ints | None = None) -> Bools:
    """Return a mask of the columns to keep, and warn about the others.

    If the model gives the columns `roles`, a column can only duplicate one with the same role.
    """

    def find(among: Ints, numbers: bool) -> dict[int, int]:
        return (_repeated_numbers if numbers else _repeated_categories)(values[:, among])

    return drop_redundant(training, training.table.schema.columns, find, roles)


def drop_redundant(
    training: Remarks,
    columns: tuple[Column, ...],
    find: Callable[[Ints, bool], dict[int, int]],
    roles: Ints | None = None,
) -> Bools:
    """Return a mask of the columns to keep, using `find` to detect duplicates, and warn.

    `find(positions, numeric)` maps each duplicate among those columns to the one that it repeats.
    """
    varies = np.array([not column.constant for column in columns])
    useful = varies | [isinstance(column, Numeric) and column.gaps > 0 for column in columns]
    if constant := [columns[j].name for j in np.flatnonzero(~useful)]:
        training.caution(
            f"Constant columns have no estimate and contribute nothing: {listing(constant)}."
        )
    numeric = np.array([isinstance(column, Numeric) for column in columns])
    roles = np.zeros(len(columns), dtype=np.int64) if roles is None else roles
    pairs = []
    for kind, numbers in ((numeric, True), (~numeric, False)):
        for role in np.unique(roles[varies & kind]):
            among = np.flatnonzero(varies & kind & (roles == role))
            for later, earlier in sorted(find(among, numbers).items()):
                useful[among[later]] = False
                pairs.append(f"{columns[among[later]].name} repeats {columns[among[earlier]].name}")
    if pairs:
        training.caution(
            "A column that repeats another, perhaps in other units, has no estimate and "
            f"contributes nothing. The earlier column carries the effect of both: {listing(pairs)}."
        )
    return useful


def _repeated_categories(values: Floats) -> dict[int, int]:
    """Map each categorical column that groups the rows like an earlier one to that column."""
    seen: dict[bytes, int] = {}
    repeats = {}
    for later, cells in enumerate(values.T):
        # Numbering the levels in order of appearance makes their labels irrelevant.
        earlier = seen.setdefault(pd.factorize(cells)[0].astype(np.int16).tobytes(), later)
        if earlier != later:
            repeats[later] = earlier
    return repeats


def _repeated_numbers(values: Floats) -> dict[int, int]:
    """Map each linear function of an earlier column to that column. None may be constant."""
    centred = np.where(np.isnan(values), 0, values - np.nanmean(values, axis=0))
    centred /= np.abs(centred).max(axis=0)
    centred /= np.linalg.norm(centred, axis=0)
    repeats: dict[int, int] = {}
    for earlier, candidates in _candidate_pairs(centred, repeats):
        for later in candidates:
            correlation = centred[:, earlier] @ centred[:, later]
            if abs(correlation) > PERFECT_CORRELATION and same_ranks(
                values[:, earlier], values[:, later] * np.sign(correlation)
            ):
                repeats[later] = earlier
    return repeats


def same_ranks(a: Floats, b: Floats) -> bool:
    """Return whether two columns are missing in the same rows and rank the other rows alike.

    A shared extreme outlier also makes the correlation perfect, but does not make the ranks agree.
    """
    known = ~np.isnan(a)
    if (known == np.isnan(b)).any():
        return False
    a, b = a[known], b[known]
    return bool((np.diff(b[np.lexsort((b, a))]) >= 0).all())


def _candidate_pairs(unit: Floats, skipped: Container[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each unit-length column that is not `skipped`, with later ones that may be parallel.

    Unit vectors with correlation ±r are √(2 − 2r) apart, up to sign, and their projections on any
    direction are no further apart. So sorting by one random projection, and checking a few more,
    misses no pair.
    """
    radius = 1.01 * np.sqrt(2 - 2 * PERFECT_CORRELATION)
    directions = np.random.default_rng(0).normal(size=(_PROJECTIONS, len(unit)))
    projections = np.abs(directions @ unit).T / np.linalg.norm(directions, axis=1)
    order = np.argsort(projections[:, 0])
    starts, stops = np.searchsorted(
        projections[order, 0], projections[:, 0] + [[-radius], [radius]]
    )
    for earlier in np.flatnonzero(stops - starts > 1).tolist():
        if earlier not in skipped:
            near = order[starts[earlier] : stops[earlier]]
            alike = (np.abs(projections[near] - projections[earlier]) <= radius).all(axis=1)
            yield earlier, [j for j in near[alike & (near > earlier)].tolist() if j not in skipped]

"""Find columns that add nothing: a constant, or an earlier column again, perhaps in other units."""

from collections.abc import Callable, Container, Iterator

import numpy as np
import pandas as pd

from glassfit.errors import listing
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.training import Remarks, Training

PERFECT_CORRELATION = 1 - 1e-10
_SHADOWS = 4


def informative_columns(training: Training, values: Floats, roles: Ints | None = None) -> Bools:
    """Return which columns to keep, and name the others in a caution.

    A column is redundant only beside another of the same role, if the model gives them roles.
    """

    def find(among: Ints, numbers: bool) -> dict[int, int]:
        return (_repeated_numbers if numbers else _repeated_categories)(values[:, among])

    return without_repeats(training, training.table.schema.columns, find, roles)


def without_repeats(
    training: Remarks,
    columns: tuple[Column, ...],
    find: Callable[[Ints, bool], dict[int, int]],
    roles: Ints | None = None,
) -> Bools:
    """Do the same given `find`, which pairs later with earlier among some numbers or categories."""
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
            f"contributes nothing; the other stands for both: {listing(pairs)}."
        )
    return useful


def _repeated_categories(values: Floats) -> dict[int, int]:
    """Map each column that groups the rows as an earlier one does to that one."""
    seen: dict[bytes, int] = {}
    repeats = {}
    for later, cells in enumerate(values.T):
        # Numbering the levels as they appear forgets what they are called.
        earlier = seen.setdefault(pd.factorize(cells)[0].astype(np.int16).tobytes(), later)
        if earlier != later:
            repeats[later] = earlier
    return repeats


def _repeated_numbers(values: Floats) -> dict[int, int]:
    """Map each column that is an earlier one rescaled to that one. None may be constant."""
    gaps = np.isnan(values)
    centred = np.where(gaps, 0, values - np.nanmean(values, axis=0))
    centred /= np.abs(centred).max(axis=0)
    centred /= np.linalg.norm(centred, axis=0)
    repeats: dict[int, int] = {}
    for earlier, candidates in _look_alikes(centred, repeats):
        for later in candidates:
            correlation = centred[:, earlier] @ centred[:, later]
            if abs(correlation) > PERFECT_CORRELATION and rise_together(
                values[:, earlier], values[:, later] * np.sign(correlation)
            ):
                repeats[later] = earlier
    return repeats


def rise_together(a: Floats, b: Floats) -> bool:
    """Whether two columns have the same gaps and the same order.

    One wild value in both also makes their correlation perfect; the order tells.
    """
    known = ~np.isnan(a)
    if (known == np.isnan(b)).any():
        return False
    a, b = a[known], b[known]
    return bool((np.diff(b[np.lexsort((b, a))]) >= 0).all())


def _look_alikes(unit: Floats, settled: Container[int]) -> Iterator[tuple[int, list[int]]]:
    """Pair each unit column with the later ones that may be parallel to it, passing the `settled`.

    Unit vectors of correlation ±r are √(2 − 2r) apart, up to sign, and their shadows on any
    direction are no further. So sorting by one shadow and checking a few more misses no pair.
    """
    reach = 1.01 * np.sqrt(2 - 2 * PERFECT_CORRELATION)
    directions = np.random.default_rng(0).normal(size=(_SHADOWS, len(unit)))
    shadows = np.abs(directions @ unit).T / np.linalg.norm(directions, axis=1)
    order = np.argsort(shadows[:, 0])
    starts, stops = np.searchsorted(shadows[order, 0], shadows[:, 0] + [[-reach], [reach]])
    for earlier in np.flatnonzero(stops - starts > 1).tolist():
        if earlier not in settled:
            near = order[starts[earlier] : stops[earlier]]
            alike = (np.abs(shadows[near] - shadows[earlier]) <= reach).all(axis=1)
            yield earlier, [j for j in near[alike & (near > earlier)].tolist() if j not in settled]

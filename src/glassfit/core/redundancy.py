"""Find columns that add nothing: a constant, or an earlier column again, perhaps in other units."""

import numpy as np

from glassfit.core.columns import Numeric
from glassfit.core.errors import listing
from glassfit.core.estimator import Training
from glassfit.numerics.arrays import Bools, Floats, Ints

_PERFECT_CORRELATION = 1 - 1e-10


def informative_columns(training: Training, values: Floats, roles: Ints | None = None) -> Bools:
    """Return which columns to keep, and name the others in a caution.

    A column is redundant only beside another of the same role, if the model gives them roles.
    """
    columns = training.table.schema.columns
    varies = np.array([not column.constant for column in columns])
    useful = varies | [isinstance(column, Numeric) and column.gaps > 0 for column in columns]
    if constant := [columns[j].name for j in np.flatnonzero(~useful)]:
        training.caution(
            f"Constant columns have no estimate and contribute nothing: {listing(constant)}."
        )
    numeric = varies & [isinstance(column, Numeric) for column in columns]
    roles = np.zeros(len(columns), dtype=np.int64) if roles is None else roles
    pairs = []
    for role in np.unique(roles[numeric]):
        among = np.flatnonzero(numeric & (roles == role))
        for later, earlier in _repeated_columns(values[:, among]).items():
            useful[among[later]] = False
            pairs.append(f"{columns[among[later]].name} repeats {columns[among[earlier]].name}")
    if pairs:
        training.caution(
            "A column that repeats another, perhaps in other units, has no estimate and "
            f"contributes nothing; the other stands for both: {listing(pairs)}."
        )
    return useful


def _repeated_columns(values: Floats) -> dict[int, int]:
    """Map each column that is an earlier one rescaled to that one. None may be constant."""
    gaps = np.isnan(values)
    centred = np.where(gaps, 0, values - np.nanmean(values, axis=0))
    centred /= np.abs(centred).max(axis=0)
    centred /= np.linalg.norm(centred, axis=0)
    correlation = centred.T @ centred
    repeats: dict[int, int] = {}
    for later, earlier in np.argwhere(
        np.tril(np.abs(correlation) > _PERFECT_CORRELATION, -1)
    ).tolist():
        if later in repeats or earlier in repeats or (gaps[:, later] != gaps[:, earlier]).any():
            continue
        # One wild value in both columns also makes the correlation perfect; the order tells.
        a, b = values[~gaps[:, later]][:, [earlier, later]].T
        b = b * np.sign(correlation[later, earlier])
        if (np.diff(b[np.lexsort((b, a))]) >= 0).all():
            repeats[later] = earlier
    return repeats

"""Leave out the rows that cannot be scored, for a model that was told to drop incomplete rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from glassfit.core.fitted_model import is_glassfit_model
from glassfit.errors import GlassfitError, counted, warn
from glassfit.tables.conversion import as_frame
from glassfit.tables.formulas.row_rules import has_rows, missing_in, take_rows


def with_known_target(
    models: Iterable[Any], X: Any, y: Any, weights: Any, *others: Any
) -> tuple[Any, ...]:
    """Return the arguments after `models`, without the rows that lack a target or a weight.

    Nothing changes unless one of the models has `missing="drop"`. Each of `others` is shortened if
    it has a value for each row, and is otherwise returned as it is, as a column's name would be.
    """
    given = (X, y, weights, *others)
    if not any(is_glassfit_model(m) and m.get_params().get("missing") == "drop" for m in models):
        return given
    frame, named = as_frame(X)
    rows = len(frame)
    kept = np.flatnonzero(~(missing_in(y, rows) | missing_in(weights, rows)))
    if len(kept) == rows:
        return given
    what = "a target" if weights is None else "a target or a weight"
    if not len(kept):
        raise GlassfitError(f"Every row lacks {what}, so there is nothing to score.")
    warn(f"The scores leave out {counted(rows - len(kept), 'row')} of {rows:,} without {what}.")
    given = (frame if named else X, *given[1:])
    return tuple(take_rows(each, kept, rows) if has_rows(each, rows) else each for each in given)

"""Prepare the rows to score as a model prepared its training rows: `cbind` and `missing="drop"`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.fitted_model import is_glassfit_model, row_rules
from glassfit.errors import GlassfitError, counted, warn
from glassfit.tables.conversion import as_frame, row_weights
from glassfit.tables.formulas.left_side import LeftSide
from glassfit.tables.formulas.row_rules import has_rows, missing_in, take_rows


def scored_rows(
    models: Sequence[Any], X: Any, y: Any, weights: Any, *others: Any
) -> tuple[Any, ...]:
    """Return the arguments after `models`, ready to be scored.

    If every model has the same `cbind`, counts become proportions, and the numbers of trials
    multiply the weights. If any has `missing="drop"`, rows without a target or a weight are left
    out. Each of `others` is then shortened too, unless it is something like a column's name.
    """
    frame, named = as_frame(X)
    rules = [row_rules(m, list(frame.columns)) if is_glassfit_model(m) else None for m in models]
    (counts, *different), trials = {each and each.counts for each in rules}, None
    if counts and not different and _holds_counts(counts, y):
        successes, failures = counts.read_counts(frame, y)
        trials = successes + failures
        y = pd.Series(successes / np.where(trials == 0, 1, trials), frame.index, name=counts.text)
    rows = len(frame)
    lacking = missing_in(y, rows) | missing_in(weights, rows)
    if lacking.any() and any(each and each.drop for each in rules):
        what = "a target" if weights is None else "a target or a weight"
        if lacking.all():
            raise GlassfitError(f"Every row lacks {what}, so there is nothing to score.")
        warn(
            f"The scores leave out {counted(int(lacking.sum()), 'row')} of {rows:,} without {what}."
        )
        kept = np.flatnonzero(~lacking)
        given: tuple[Any, ...] = (frame if named else X, y, weights, trials, *others)
        X, y, weights, trials, *rest = (
            take_rows(x, kept, rows) if has_rows(x, rows) else x for x in given
        )
        others = tuple(rest)
    if trials is not None:
        own = row_weights(weights, y.index)
        weights = np.nan_to_num(trials) * (1 if own is None else own)
    return X, y, weights, *others


def _holds_counts(counts: LeftSide, y: Any) -> bool:
    """Return whether y has the counts of `cbind`, or one of them, and not the proportions."""
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        return True
    if isinstance(y, pd.DataFrame):
        y = y.squeeze(axis="columns")
    if not isinstance(y, pd.Series) or y.name not in counts.names or y.dtype.kind not in "biuf":
        return False
    return not (y.dropna().astype(float) % 1).any()

"""Counterfactual explanations: the fewest and smallest changes that reach a goal."""

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from glassfit.core.fitted_model import FittedModel
from glassfit.core.model_output import ModelOutput
from glassfit.core.references import as_rows
from glassfit.errors import GlassfitError
from glassfit.explanation.allowed_changes import Allowed, allowed_changes
from glassfit.explanation.change_search import RowSearch, run, together
from glassfit.explanation.changed_rows import differing, with_cells
from glassfit.explanation.changes import Changes, Goal
from glassfit.explanation.column_values import class_position, code_rows, output_name, own_model
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.progress import report_progress
from glassfit.tables.formatting import format_number
from glassfit.tables.schema import Table, batches

_CELLS_AT_ONCE, _CANDIDATES_AT_ONCE = 2_000_000, 2_000


def what_would_change(
    model: Any,
    X: Any,
    *,
    below: float | None = None,
    above: float | None = None,
    vary: Any = None,
    target_class: Any = None,
) -> Changes:
    """Find, for each row, the fewest and smallest changes that bring its prediction to a goal.

    The answer describes the model, not causes: making a change may not change the real outcome.

    Parameters
    ----------
    model : fitted glassfit model
        The model whose prediction is to change.
    X : DataFrame, array of shape (n_rows, n_columns), or Series
        The rows. Each is treated separately. A Series is one row.
    below, above : float, default=None
        The goal for a regressor's prediction, or for the probability of `target_class`. Give one,
        or both for a band. With only `target_class`, the goal is a probability above 0.5.
    vary : dict or list, default=None
        The columns that may change. In a dict, a numeric or date column has `(lowest, highest)` or
        a set of values, and a category has a list of levels. `None`, also as one bound, means what
        was seen in training, as does a list of names. A column of whole numbers stays whole. The
        default is every column except an exposure.
    target_class : class label, default=None
        The class whose probability the goal is about. The default is the positive class of two.

    Returns
    -------
    Changes
        The changed `rows`, whether an answer was `found`, and a `table` of old and new values.

    See Also
    --------
    GPXRegressor.curve : The prediction along one column.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
    >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
    >>> changes = gf.what_would_change(model, X.head(1), above=250, vary={"area": (40, 120)})
    >>> changes.table.round(1)
       row column old new  before  after  probability
    0    0   area  50  84   150.0  252.0          0.8
    """
    fitted = own_model(model, "what_would_change")
    output = fitted.output(None, class_position(fitted, target_class))
    if below is None and above is None and target_class is not None:
        above = 0.5
    goal = _checked_goal(above, below, output.scale == "probability")
    table = code_rows(fitted, as_rows(X).set_axis([X.name or 0]) if isinstance(X, pd.Series) else X)
    allowed, old = allowed_changes(fitted, table, vary), table.values()
    with np.errstate(all="ignore"):
        before = output(old)
        best = _search(output, goal, allowed, old, output(fitted.reference_row()[None])[0])
        closest = output(best)
        # The answer is judged on the rows as the user gets them.
        rows = with_cells(table, np.where(goal.shortfall(closest)[:, None] < 0, best, old))
        new = fitted.schema.code(rows, fitted.model_class.name).values()
        found = goal.shortfall(output(new)) < 0
        if differing(new, old)[~found].any():
            new = np.where(found[:, None], new, old)
            rows = with_cells(table, new)
        changed = differing(new, old)
        after = np.where(changed.any(axis=1), output(new), before)
        probability = _probability(output, goal, new)
    notes = _notes(fitted, rows, found, changed.sum(axis=1) > 0, closest)
    numbers = {"before": before, "after": after, "probability": probability}
    outcomes = pd.DataFrame({"found": found, **numbers, "note": notes}, rows.index)
    lines = _change_table(table, rows, changed, numbers)
    quantity = output_name(fitted, output)
    return Changes(rows, outcomes["found"], lines, outcomes, goal, quantity, old, new, output)


def _checked_goal(above: Any, below: Any, is_probability: bool) -> Goal:
    if above is None and below is None:
        raise GlassfitError("Give the goal, as below or above.", "below")
    for option, end in (("above", above), ("below", below)):
        if end is None:
            continue
        if isinstance(end, bool) or not isinstance(end, Real) or not math.isfinite(end):
            raise GlassfitError(f"{option} must be a finite number, not {end!r}.", option)
        if is_probability and (not 0 <= float(end) <= 1 or end == (option == "above")):
            raise GlassfitError(
                f"{option} is a probability, so it must lie between 0 and 1, but it is {end!r}.",
                option,
            )
    goal = Goal(
        -np.inf if above is None else float(above), np.inf if below is None else float(below)
    )
    if goal.above >= goal.below:
        raise GlassfitError(f"The goal is impossible: nothing is {goal}.", "below")
    return goal


def _search(
    output: ModelOutput, goal: Goal, allowed: list[Allowed], rows: Floats, typical: float
) -> Floats:
    """Return the coded rows with their answers, or with their closest misses."""
    # A prediction's last digits depend on the batch, so an answer must clear the goal by more.
    margin = 1e-12 * max(
        abs(size) for size in (*vars(goal).values(), typical) if math.isfinite(size)
    )
    best, todo = rows.copy(), np.flatnonzero(goal.shortfall(output(rows)) >= 0)
    for some in batches(len(todo), _CELLS_AT_ONCE // (_CANDIDATES_AT_ONCE * rows.shape[1]) + 1):
        report_progress(f"searching for row {some.start:,} of {len(todo):,}")
        searches = together([RowSearch(rows[i], allowed).search() for i in todo[some]])
        found = run(searches, lambda values: goal.shortfall(output(values)) + margin)
        best[todo[some]] = [each.row for each in found]
    return best


def _probability(output: ModelOutput, goal: Goal, rows: Floats) -> Floats:
    """Return the probability that each row's true output meets the goal.

    Errors are taken to be symmetric on the log-odds of a probability, and on the logarithm of a
    mean with a log link.
    """
    if not output.has_errors:
        return np.full(len(rows), np.nan)
    found = output.combine(rows[:, None], np.ones((1, 1)))
    assert found.std is not None
    mean, std, ends = found.means[:, 0], found.std[:, 0], np.array([[goal.above], [goal.below]])
    met = goal.shortfall(mean) < 0
    if output.own == "log":
        mean, std, ends = np.log(mean), std / mean, np.log(np.maximum(ends, 0))
    elif output.own != "target":
        std, ends = std / (mean * (1 - mean)), special.logit(np.clip(ends, 0, 1))
        mean = special.logit(mean)
    low, high = stats.t.cdf((ends - mean) / std, output.degrees_of_freedom)
    return np.where(np.isinf(mean) | (std == 0), met, high - low)


def _notes(
    model: FittedModel, rows: pd.DataFrame, found: Bools, changed: Bools, closest: Floats
) -> list[str]:
    """Say why a row is unchanged, or give the model's own notes on a changed one."""
    notes = [
        "it already meets the goal" if met else "no allowed change reaches the goal"
        for met in found
    ]
    for i in np.flatnonzero(~found & np.isfinite(closest)):
        notes[i] += f" (the closest is {format_number(closest[i])})"
    if changed.any():
        for i, note in zip(
            np.flatnonzero(changed), model.estimator.notes(rows[changed]), strict=True
        ):
            notes[i] = note
    return notes


def _change_table(
    table: Table, rows: pd.DataFrame, changed: Bools, numbers: dict[str, Floats]
) -> pd.DataFrame:
    positions, columns = changed.nonzero()
    names = [table.schema.used[j] for j in columns]

    def values(frame: pd.DataFrame) -> "pd.Series[Any]":
        cells = {name: frame[name].tolist() for name in set(names)}
        return pd.Series([cells[n][i] for i, n in zip(positions, names, strict=True)], dtype=object)

    lines = {"row": rows.index[positions].to_flat_index(), "column": pd.Series(names, dtype=object)}
    lines |= {"old": values(table.frame), "new": values(rows)}
    return pd.DataFrame(lines | {name: each[positions] for name, each in numbers.items()})

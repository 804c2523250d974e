"""Three scores for any additive explanation: faithfulness, sufficiency and instability.

Each comes with a baseline: the score of the same attributions after shuffling, which is what an
uninformative explanation would get. To *remove* a column is to set it to its reference value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from glassfit.core.options import check_count
from glassfit.errors import GlassfitError, listing
from glassfit.numerics.arrays import Floats
from glassfit.numerics.progress import report_progress
from glassfit.tables.column_statistics import MAX_LEVELS
from glassfit.tables.columns import Categorical
from glassfit.tables.conversion import as_frame
from glassfit.tables.encoding import indicators
from glassfit.tables.schema import Table
from glassfit.tables.schema_inference import infer_table

Predict = Callable[[Any], Any]

# A difference smaller than this fraction of the largest output is treated as rounding error.
_ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class Score:
    """One score of an explanation. `float(score)` is its value.

    Attributes
    ----------
    value : float
        The score over all the rows.
    baseline : float
        The score of the same attributions after shuffling.
    per_row : ndarray of shape (rows,)
        Each row's own score. It is NaN where the score is undefined.
    curve : DataFrame or None
        Only for `sufficiency_gap`: the `gap` and its `baseline` for each number k of columns kept.
    by_construction : bool
        Only for `faithfulness`: whether every attribution is exactly the effect of removing its
        column, as in an additive model. A perfect score then says nothing about the model.

    See Also
    --------
    faithfulness : Do the attributions agree with the effect of removing each column?
    sufficiency_gap : Do a few of the largest attributions account for the output?
    instability : Do similar rows get similar attributions?

    Examples
    --------
    >>> import glassfit as gf
    >>> import numpy as np
    >>> X, slopes = np.array([[1.0, 2, 3], [3, 1, 1], [0, 0, 0]]), np.array([1, -2, 4])
    >>> score = gf.faithfulness(lambda rows: rows @ slopes, X, X * slopes, reference=[0, 0, 0])
    >>> score.per_row.round(2)
    array([ 1.,  1., nan])
    >>> round(float(score), 2), score.skipped, score.by_construction
    (1.0, 1, True)
    """

    value: float
    baseline: float
    per_row: Floats
    curve: pd.DataFrame | None = None
    by_construction: bool = False

    @property
    def skipped(self) -> int:
        """The number of rows whose score is undefined. They are left out of `value`."""
        return int(np.isnan(self.per_row).sum())

    def __float__(self) -> float:
        return self.value


def faithfulness(predict: Predict, X: Any, attributions: Any, reference: Any) -> Score:
    """Measure whether attributions agree with the effect of removing each column.

    To remove a column is to set it to its reference value. Within each row, the score is Pearson's
    correlation between the columns' attributions and the drop in the output when each is removed.
    The best score is 1. The baseline shuffles each row's attributions among its columns.

    Parameters
    ----------
    predict : callable
        Takes rows and returns one number for each. The rows are a pandas frame, or an array if `X`
        is an array.
    X : DataFrame or array of shape (rows, columns)
        The rows that were explained.
    attributions : DataFrame, array of shape (rows, columns), or shap.Explanation
        Each column's attribution, in the units of the output. A frame is matched to `X` by name.
    reference : Series, mapping, or array of shape (columns,)
        The value that each column takes when it is removed.

    Returns
    -------
    Score
        The mean correlation. A row is skipped if its attributions, or its drops, are all equal.

    See Also
    --------
    evaluate : Computes all three explanation scores for a glassfit model.
    sufficiency_gap : Do a few of the largest attributions account for the output?
    instability : Do similar rows get similar attributions?

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = gf.LinearRegression().fit(X, y)
    >>> why = model.explain(X)
    >>> score = gf.faithfulness(model.predict, X, why.contributions, why.reference)
    >>> round(score.value, 2), abs(score.baseline) < 0.1
    (1.0, True)
    """
    frame, call = _frame_and_predictor(predict, X)
    attributed = _as_attributions(attributions, frame)
    if not isinstance(reference, pd.Series | dict):
        if np.size(reference) != frame.shape[1]:
            raise GlassfitError(f"reference needs one value for each of {frame.shape[1]} columns.")
        reference = dict(zip(frame.columns, np.ravel(reference), strict=True))
    elif absent := [name for name in attributed if name not in reference]:
        raise GlassfitError(f"reference has no value for {listing(absent)}.")
    output, drops = call(frame), np.zeros(attributed.shape)
    for j, name in enumerate(attributed):
        report_progress(f"removing column {j + 1:,} of {attributed.shape[1]:,}")
        changed = np.flatnonzero(~frame[name].isin([reference[name]]))
        if len(changed):
            removed = frame.iloc[changed].copy()
            removed[name] = _constant_like(removed[name], reference[name])
            drops[changed, j] = output[changed] - call(removed)
    given, tolerance = attributed.to_numpy(), _ROUNDING * np.abs(output).max()
    per_row = _row_correlations(given, drops, tolerance)
    shuffled = _row_correlations(np.random.default_rng(0).permuted(given, axis=1), drops, tolerance)
    same = bool(drops.any() and np.allclose(given, drops, rtol=1e-8, atol=tolerance))
    return Score(_nanmean(per_row), _nanmean(shuffled), per_row, by_construction=same)


def sufficiency_gap(predict: Predict, X: Any, attributions: Any, base: Any) -> Score:
    """Measure whether a few of the largest attributions account for the output.

    For each k, add a row's k largest attributions to `base`, and subtract the sum from its output.
    The gap at k is the root mean square of that over the rows, in standard deviations of the
    output. The score is the mean gap over k, from 1 to the number of columns, and 0 is best. The
    baseline keeps k columns chosen at random.

    Parameters
    ----------
    predict : callable
        Takes rows and returns one number for each. The rows are a pandas frame, or an array if `X`
        is an array.
    X : DataFrame or array of shape (rows, columns)
        The rows that were explained.
    attributions : DataFrame, array of shape (rows, columns), or shap.Explanation
        Each column's attribution, in the units of the output. A frame is matched to `X` by name.
    base : float or array of shape (rows,)
        The value that the attributions are added to.

    Returns
    -------
    Score
        The mean gap. Its `curve` has the gap at each k. It is NaN if the output is constant.

    See Also
    --------
    evaluate : Computes all three explanation scores for a glassfit model.
    faithfulness : Do the attributions agree with the effect of removing each column?
    instability : Do similar rows get similar attributions?

    Examples
    --------
    >>> import glassfit as gf
    >>> import numpy as np
    >>> X, slopes = np.array([[1.0, 1, 1], [-1, -1, -1]]), np.array([7, 2, 1])
    >>> score = gf.sufficiency_gap(lambda rows: rows @ slopes, X, X * slopes, base=0)
    >>> score.curve["gap"].round(2).to_dict()
    {1: 0.3, 2: 0.1, 3: 0.0}
    """
    frame, call = _frame_and_predictor(predict, X)
    given, output = _as_attributions(attributions, frame).to_numpy(), call(frame)
    if np.size(base) not in (1, len(frame)):
        raise GlassfitError("base must be one number, or one number for each row.")
    if not given.shape[1]:  # a model without columns, such as y ~ 1
        given = np.zeros((len(frame), 1))
    ranked = np.take_along_axis(given, np.argsort(-np.abs(given), axis=1, kind="stable"), axis=1)
    shuffled = np.random.default_rng(0).permuted(given, axis=1)
    total = (output - np.ravel(base))[:, None]
    gaps = (total - np.cumsum([ranked, shuffled], axis=2)) / _std_or_nan(output)
    kept = pd.RangeIndex(1, given.shape[1] + 1, name="k")
    curve = pd.DataFrame(np.sqrt(np.mean(gaps**2, axis=1)).T, kept, ["gap", "baseline"])
    value, baseline = curve.mean().tolist()
    return Score(value, baseline, np.abs(gaps[0]).mean(axis=1), curve)


def instability(
    predict: Predict, X: Any, attributions: Any, *, neighbours: int = 5, radius: float | None = None
) -> Score:
    """Measure how much the attributions change between similar rows.

    A row's score is the largest ‖Δ attributions‖ / ‖Δ x‖ over its nearest distinct rows in `X` (a
    local Lipschitz estimate), and 0 is best. The columns and the output are standardised first. Two
    levels of a category are √2 apart, as two random standardised values typically are. The baseline
    shuffles the explanations among the rows.

    Parameters
    ----------
    predict : callable
        Takes rows and returns one number for each. The rows are a pandas frame, or an array if `X`
        is an array.
    X : DataFrame or array of shape (rows, columns)
        The rows that were explained.
    attributions : DataFrame, array of shape (rows, columns), or shap.Explanation
        Each column's attribution, in the units of the output. A frame is matched to `X` by name.
    neighbours : int, default=5
        The number of nearest rows that each row is compared with.
    radius : float or None, default=None
        If given, each row is compared with all the rows within this distance instead.

    Returns
    -------
    Score
        The mean over the rows. A row is skipped if it has no neighbour.

    See Also
    --------
    evaluate : Computes all three explanation scores for a glassfit model.
    faithfulness : Do the attributions agree with the effect of removing each column?
    sufficiency_gap : Do a few of the largest attributions account for the output?

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = gf.LinearRegression().fit(X, y)
    >>> score = gf.instability(model.predict, X, model.explain(X).contributions)
    >>> round(score.value, 1), score.value < score.baseline
    (0.5, True)
    """
    frame, call = _frame_and_predictor(predict, X)
    given = _as_attributions(attributions, frame).to_numpy() / _std_or_nan(call(frame))
    table, _ = infer_table(frame, True, list(frame.columns), np.zeros(len(frame)), None)
    return local_lipschitz(table, given, neighbours, radius)


def local_lipschitz(table: Table, given: Floats, neighbours: int, radius: float | None) -> Score:
    """Return `instability` for coded rows, and attributions that are already standardised."""
    check_count("neighbours", neighbours)
    points, first, inverse = np.unique(
        _standardise(table), axis=0, return_index=True, return_inverse=True
    )
    if len(points) < 2:
        return Score(np.nan, np.nan, np.full(len(table), np.nan))
    index = NearestNeighbors().fit(points)
    if radius is None:
        near = index.kneighbors(n_neighbors=min(neighbours, len(points) - 1), return_distance=False)
    else:
        near = index.radius_neighbors(radius=radius, return_distance=False)
    own, other = np.repeat(np.arange(len(points)), [len(n) for n in near]), np.concatenate(near)
    distance = np.linalg.norm(points[own] - points[other], axis=1)

    def largest_ratios(attributions: Floats) -> Floats:
        result = np.full(len(points), np.nan)
        # A missing value has no weight, so that column is left out of the comparison.
        change = np.nan_to_num(attributions[own] - attributions[other])
        np.fmax.at(result, own, np.linalg.norm(change, axis=1) / distance)
        return np.where(np.isnan(attributions).all(axis=1), np.nan, result)[inverse.ravel()]

    per_row = largest_ratios(given[first])
    shuffled = largest_ratios(np.random.default_rng(0).permutation(given[first]))
    return Score(_nanmean(per_row), _nanmean(shuffled), per_row)


def _standardise(table: Table) -> Floats:
    """Return the rows as points: z-scores, missing-value indicators and indicators of levels."""
    blocks = []
    for column, cells in zip(table.schema.columns, table.values().T, strict=True):
        if isinstance(column, Categorical) and len(column.levels) > MAX_LEVELS:
            blocks.append((cells[:, None] == np.unique(cells)).astype(float))  # only those present
            continue
        if isinstance(column, Categorical):
            blocks.append(indicators(column, cells))
            continue
        missing = np.isnan(cells)
        blocks.append(np.sqrt(2) * missing[:, None])
        if not missing.all() and np.ptp(known := cells[~missing]) > 0:
            blocks.append(np.where(missing, 0, (cells - known.mean()) / known.std())[:, None])
    return np.hstack(blocks) if blocks else np.zeros((len(table), 1))


def _frame_and_predictor(predict: Predict, X: Any) -> tuple[pd.DataFrame, Predict]:
    """Return X as a frame, and a version of `predict` that takes a frame and checks its result."""
    frame, named = as_frame(X)
    if not len(frame):
        raise GlassfitError("There are no rows to score.")

    def call(rows: pd.DataFrame) -> Floats:
        output = np.asarray(predict(rows if named else rows.to_numpy()), dtype=float)
        if output.size != len(rows):
            raise GlassfitError(
                f"predict must return one number for each row, but its shape is {output.shape}."
            )
        return output.ravel()

    return frame, call


def _as_attributions(given: Any, frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame) and given.columns.isin(frame.columns).all():
        result = given.astype(float)
    else:
        array = np.asarray(getattr(given, "values", given), dtype=float)
        result = pd.DataFrame(array if array.shape == frame.shape else None, columns=frame.columns)
    if len(result) != len(frame) or not np.isfinite(result.to_numpy()).all():
        raise GlassfitError(
            f"The attributions must be finite numbers, one for each of X's {len(frame):,} rows and "
            f"{frame.shape[1]:,} columns."
        )
    return result


def _constant_like(column: "pd.Series[Any]", value: Any) -> Any:
    """Return a value to fill a column with. A categorical keeps its dtype, as some models need."""
    if isinstance(column.dtype, pd.CategoricalDtype) and value in column.dtype.categories:
        return pd.Categorical([value] * len(column), dtype=column.dtype)
    return value


def _row_correlations(a: Floats, b: Floats, tolerance: float) -> Floats:
    """Return the correlation of each row of `a` with that of `b`, or NaN if either is constant."""
    if not a.shape[1]:
        return np.full(len(a), np.nan)
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    norms = np.linalg.norm([a, b], axis=2)
    norms[norms <= tolerance] = np.nan
    return np.sum(a * b, axis=1) / norms.prod(axis=0)


def _std_or_nan(output: Floats) -> float:
    """Return the standard deviation, or NaN for a constant, so that scores in its units are NaN."""
    return float(output.std()) if output.std() > 1e-15 * np.abs(output).max() else np.nan


def _nanmean(per_row: Floats) -> float:
    """Return `numpy.nanmean`, without its warning when every value is NaN."""
    defined = per_row[~np.isnan(per_row)]
    return float(defined.mean()) if len(defined) else np.nan

"""Three scores for any additive explanation: faithfulness, sufficiency and stability.

Each comes with a baseline, the score of the same numbers shuffled, which is what an explanation
that knew nothing would get. To *remove* a column is to set it to its reference value.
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
from glassfit.tables.columns import Categorical
from glassfit.tables.conversion import as_frame
from glassfit.tables.encoding import indicators
from glassfit.tables.schema import Table
from glassfit.tables.schema_inference import infer_table

Predict = Callable[[Any], Any]

# Differences smaller than this part of the output's size are rounding.
_ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class Score:
    """One score of an explanation.

    Attributes
    ----------
    value, baseline : float
        The score, and that of the shuffled explanation.
    per_row : ndarray
        Each row's own score, NaN where it is undefined.
    curve : DataFrame or None
        For sufficiency, the `gap` and its `baseline` at each number k of columns kept.
    by_construction : bool
        For faithfulness, whether each attribution simply is the effect of removing its column.
    """

    value: float
    baseline: float
    per_row: Floats
    curve: pd.DataFrame | None = None
    by_construction: bool = False

    @property
    def skipped(self) -> int:
        """The number of rows whose score is undefined."""
        return int(np.isnan(self.per_row).sum())

    def __float__(self) -> float:
        return self.value


def faithfulness(predict: Predict, X: Any, attributions: Any, reference: Any) -> Score:
    """Correlate, within each row, a column's attribution with the fall in output on removing it.

    1 is best. The baseline hands each row's attributions to the wrong columns.

    Parameters
    ----------
    predict : callable
        Takes rows as a pandas frame, or as an array if X is one, and returns one number a row.
    X : DataFrame or array of shape (rows, columns)
    attributions : DataFrame, array or shap.Explanation
        Rows × columns, in the output's units. A frame is matched to X by column name.
    reference : Series, mapping or array of shape (columns,)
        The value that stands for each column's absence.
    """
    frame, call = _rows_and_caller(predict, X)
    amounts = _attributions(attributions, frame)
    if not isinstance(reference, pd.Series | dict):
        if np.size(reference) != frame.shape[1]:
            raise GlassfitError(
                f"The reference needs one value for each of {frame.shape[1]} columns."
            )
        reference = dict(zip(frame.columns, np.ravel(reference), strict=True))
    elif absent := [name for name in amounts if name not in reference]:
        raise GlassfitError(f"The reference has no value for {listing(absent)}.")
    output, falls = call(frame), np.zeros(amounts.shape)
    for j, name in enumerate(amounts):
        report_progress(f"removing column {j + 1:,} of {amounts.shape[1]:,}")
        moved = np.flatnonzero(~frame[name].isin([reference[name]]))
        if len(moved):
            removed = frame.iloc[moved].copy()
            removed[name] = _filled(removed[name], reference[name])
            falls[moved, j] = output[moved] - call(removed)
    given, noise = amounts.to_numpy(), _ROUNDING * np.abs(output).max()
    per_row = _correlations(given, falls, noise)
    shuffled = _correlations(np.random.default_rng(0).permuted(given, axis=1), falls, noise)
    same = bool(falls.any() and np.allclose(given, falls, rtol=1e-8, atol=noise))
    return Score(_mean(per_row), _mean(shuffled), per_row, by_construction=same)


def sufficiency_gap(predict: Predict, X: Any, attributions: Any, base: Any) -> Score:
    """Measure how far `base` plus a row's k largest attributions is from its output.

    The gap at k is a root mean square over rows, in standard deviations of the output, and the
    score is its mean over k from 1 to all columns; 0 is best. The baseline keeps k columns chosen
    at random. `base` is one number or one a row; the other arguments are as for `faithfulness`.
    """
    frame, call = _rows_and_caller(predict, X)
    given, output = _attributions(attributions, frame).to_numpy(), call(frame)
    if np.size(base) not in (1, len(frame)):
        raise GlassfitError("base must be one number, or one for each row.")
    ranked = np.take_along_axis(given, np.argsort(-np.abs(given), axis=1, kind="stable"), axis=1)
    gaps, by_chance = (
        ((output - np.ravel(base))[:, None] - kept.cumsum(axis=1)) / _spread(output)
        for kept in (ranked, np.random.default_rng(0).permuted(given, axis=1))
    )
    curve = pd.DataFrame(
        {
            "gap": np.sqrt(np.mean(gaps**2, axis=0)),
            "baseline": np.sqrt(np.mean(by_chance**2, axis=0)),
        },
        pd.RangeIndex(1, given.shape[1] + 1, name="k"),
    )
    value, baseline = curve.mean().tolist()
    return Score(value, baseline, np.abs(gaps).mean(axis=1), curve)


def instability(
    predict: Predict, X: Any, attributions: Any, *, neighbours: int = 5, radius: float | None = None
) -> Score:
    """Find each row's largest ‖Δ attributions‖ / ‖Δ x‖ over its nearest distinct rows in X.

    Columns and output are standardised, and two levels of a category are √2 apart, as two random
    standardised values are. 0 is best. The baseline hands the explanations to the wrong rows.
    With `radius`, all rows within that distance are used in place of the nearest `neighbours`.
    The other arguments are as for `faithfulness`.
    """
    frame, call = _rows_and_caller(predict, X)
    given = _attributions(attributions, frame).to_numpy() / _spread(call(frame))
    table, _ = infer_table(frame, True, list(frame.columns), np.zeros(len(frame)), None)
    return steepest_change(table, given, neighbours, radius)


def steepest_change(table: Table, given: Floats, neighbours: int, radius: float | None) -> Score:
    """Return `instability` for explanations that are already standardised."""
    check_count("neighbours", neighbours)
    points, first, back = np.unique(
        _standardised(table), axis=0, return_index=True, return_inverse=True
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

    def steepest(explained: Floats) -> Floats:
        result = np.full(len(points), np.nan)
        change = np.nan_to_num(explained[own] - explained[other])  # a gap has no weight to compare
        np.fmax.at(result, own, np.linalg.norm(change, axis=1) / distance)
        return np.where(np.isnan(explained).all(axis=1), np.nan, result)[back.ravel()]

    per_row = steepest(given[first])
    shuffled = steepest(np.random.default_rng(0).permutation(given[first]))
    return Score(_mean(per_row), _mean(shuffled), per_row)


def _standardised(table: Table) -> Floats:
    blocks = []
    for column, cells in zip(table.schema.columns, table.values().T, strict=True):
        if isinstance(column, Categorical):
            blocks.append(indicators(column, cells))
            continue
        gaps = np.isnan(cells)
        blocks.append(np.sqrt(2) * gaps[:, None])
        if not gaps.all() and np.ptp(known := cells[~gaps]) > 0:
            blocks.append(np.where(gaps, 0, (cells - known.mean()) / known.std())[:, None])
    return np.hstack(blocks)


def _rows_and_caller(
    predict: Predict, X: Any
) -> tuple[pd.DataFrame, Callable[[pd.DataFrame], Floats]]:
    frame, named = as_frame(X)
    if not len(frame):
        raise GlassfitError("There are no rows to score.")

    def call(rows: pd.DataFrame) -> Floats:
        output = np.asarray(predict(rows if named else rows.to_numpy()), dtype=float)
        if output.size != len(rows):
            raise GlassfitError(
                f"predict must return one number a row, not an array of shape {output.shape}."
            )
        return output.ravel()

    return frame, call


def _attributions(given: Any, frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame) and given.columns.isin(frame.columns).all():
        amounts = given.astype(float)
    else:
        array = np.asarray(getattr(given, "values", given), dtype=float)
        amounts = (
            pd.DataFrame(array, columns=frame.columns)
            if array.shape == frame.shape
            else pd.DataFrame()
        )
    if len(amounts) != len(frame) or not np.isfinite(amounts.to_numpy()).all():
        raise GlassfitError(
            f"The attributions must be finite numbers, one for each of X's {len(frame):,} rows and "
            f"{frame.shape[1]:,} columns."
        )
    return amounts


def _filled(column: "pd.Series[Any]", value: Any) -> Any:
    """Some models insist on a categorical's own type."""
    if isinstance(column.dtype, pd.CategoricalDtype) and value in column.dtype.categories:
        return pd.Categorical([value] * len(column), dtype=column.dtype)
    return value


def _correlations(a: Floats, b: Floats, noise: float) -> Floats:
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm([a, b], axis=2)
    sizes[sizes <= noise] = np.nan
    return np.sum(a * b, axis=1) / sizes.prod(axis=0)


def _spread(output: Floats) -> float:
    """The output's deviation; NaN if it has none, so that scores measured in it are undefined."""
    return float(output.std()) if output.std() > 1e-15 * np.abs(output).max() else np.nan


def _mean(per_row: Floats) -> float:
    defined = per_row[~np.isnan(per_row)]
    return float(defined.mean()) if len(defined) else np.nan

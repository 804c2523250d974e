"""Explain k-NN: Shapley values against the reference row, and each row's neighbours.

The Shapley values come from predicting mixtures, which take some columns from the row and the
others from the reference row.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import special

from glassfit.core.breakdown import Breakdown, Evidence
from glassfit.errors import GlassfitError, counted
from glassfit.models.neighbours.distances import StoredRows
from glassfit.models.neighbours.knn_fit import KNNState
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Level
from glassfit.tables.schema import batches

MAX_EXPLAINED_COLUMNS = 1_000
_MAX_LISTED = 200
_LARGE_TABLE = 20_000
_BATCH_CELLS = 200_000


def explain_knn(
    state: KNNState,
    values: Floats,
    reference: Floats,
    outputs: Ints,
    labels: tuple[Level, ...] = (),
) -> Breakdown:
    """Explain each coded row's output at its position in `outputs`. `labels` name the classes."""
    used = state.rows.used
    if used.sum() > MAX_EXPLAINED_COLUMNS:
        raise GlassfitError(
            f"k-NN can explain at most {MAX_EXPLAINED_COLUMNS:,} columns, and this model has "
            f"{used.sum():,}. Fit on fewer columns, or use a model that explains itself."
        )

    def predict(mixtures: Floats, rows: Ints) -> Floats:
        report_progress(f"computing Shapley values for row {rows[0] + 1:,} of {len(values):,}")
        return state.predict(mixtures)[np.arange(len(rows)), outputs[rows]]

    breakdown = shapley_breakdown(predict, values, reference, used, order_count(state.rows))
    found = state.rows.neighbours(values, state.k)
    return replace(breakdown, evidence=[_list_neighbours(state, labels, *each) for each in found])


def order_count(rows: StoredRows) -> int | None:
    """Return how many column orders to sample, or `None` if exact Shapley values are affordable."""
    columns = int(rows.used.sum())
    searches = 128 if len(rows.starts) <= _LARGE_TABLE else 32  # the budget for explaining one row
    return None if 2**columns <= searches else 2 * max(2, searches // (2 * (columns - 1)))


def shapley_breakdown(
    predict: Callable[[Floats, Ints], Floats],
    values: Floats,
    reference: Floats,
    used: Bools,
    orders: int | None,
) -> Breakdown:
    """Return the Shapley values of the `used` columns. The other columns contribute nothing.

    `predict` takes mixtures, and the position in `values` of the row that each was made from.
    """
    count = int(used.sum())
    subsets, weights = _all_subsets(count) if orders is None else _sampled_subsets(count, orders)
    from_row = np.zeros((len(subsets), len(used)), dtype=bool)
    from_row[:, used] = subsets
    outputs, contributions = np.empty((len(values), len(subsets))), np.zeros(values.shape)
    for batch in batches(outputs.size, max(1, _BATCH_CELLS // len(reference))):
        rows, subset = np.divmod(np.arange(batch.start, batch.stop), len(subsets))
        outputs[rows, subset] = predict(np.where(from_row[subset], values[rows], reference), rows)
    contributions[:, used] = (outputs - outputs[:, :1]) @ weights
    # These are already zero, apart from rounding error.
    contributions[(values == reference) | (np.isnan(values) & np.isnan(reference))] = 0
    return Breakdown(outputs[:, -1], outputs[:, 0], contributions)


def _all_subsets(count: int) -> tuple[Bools, Floats]:
    """Return every subset of the columns, and the weight of its output in each Shapley value.

    Both are subsets × columns. The first subset is empty, and the last has all the columns.
    """
    subsets = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    others = subsets.sum(axis=1, keepdims=True) - subsets
    # The probability that exactly these s other columns come first is s! (p − s − 1)! / p!.
    probability = special.beta(others + 1, count - others)
    return subsets, np.where(subsets, probability, -probability)


def _sampled_subsets(count: int, orders: int) -> tuple[Bools, Floats]:
    """Return the same as `_all_subsets`, for a fixed sample of column orders.

    Each order is also used in reverse, which makes the result exact for two-way interactions.
    """
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(count), (orders // 2, 1)), axis=1)
    ranks = np.vstack([ranks, count - 1 - ranks])[:, None, :]
    steps = np.arange(count + 1)[:, None]
    weights = ((ranks == steps - 1).astype(float) - (ranks == steps)) / orders
    subsets, which = np.unique((ranks < steps).reshape(-1, count), axis=0, return_inverse=True)
    merged = np.zeros(subsets.shape)
    np.add.at(merged, which.ravel(), weights.reshape(-1, count))
    return subsets, merged


def _list_neighbours(
    state: KNNState, classes: tuple[Level, ...], points: Ints, distances: Floats, weights: Floats
) -> Evidence:
    """List the training rows at these points. A long list ends with one line for all the rest."""
    rows, lines = state.rows, list[tuple[object, float, float, object]]()
    starts, counts = rows.starts[points], rows.search.counts[points]
    members = ((p, i) for p, start in enumerate(starts) for i in range(start, start + counts[p]))
    for p, i in islice(members, max(_MAX_LISTED, state.k)):
        label = rows.labels[i] if isinstance(rows.labels, tuple) else int(rows.labels[i])
        target = classes[int(rows.y[i])] if classes else float(rows.y[i])
        lines.append((label, float(distances[p]), float(weights[p]), target))
    if rest := int(counts.sum()) - len(lines):
        weight = float(counts @ weights) - sum(line[2] for line in lines)
        lines.append((counted(rest, "more row"), float(distances[-1]), weight, "various"))
    return tuple({"row": r, "distance": d, "weight": w, "target": t} for r, d, w, t in lines)

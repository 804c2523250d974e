"""Prepare a partitioned table for ridge regression.

No single process holds all the rows, so they cannot be sorted or searched for duplicates. They are
assigned to blocks by their position in the table instead.
"""

import operator
from functools import partial

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError
from glassfit.models.linear.selection.preparation import Prepared, check_magnitudes, estimated_terms
from glassfit.models.linear.selection.row_blocks import BLOCKS, Rows, Sample, pack_sample
from glassfit.models.linear.selection.standardise import standardise
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import Categorical, Column
from glassfit.tables.formulas.design import PlainTerms
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.redundancy import PERFECT_CORRELATION, drop_redundant, same_ranks
from glassfit.tables.target import NumericTarget

# The client holds a triangular factor for each block: 100 × terms² numbers in all.
MAX_TERMS = 500
MOST_ERRORS_KEPT = 50_000


def prepare_partitions(training: TrainingParts) -> Prepared:
    """Do for a partitioned table what `prepare` does for a table in memory."""
    columns, rows = training.schema.columns, training.rows
    terms = PlainTerms(columns)
    if len(terms.groups) > MAX_TERMS:
        raise GlassfitError(
            f"For a partitioned table, this model takes at most {MAX_TERMS:,} terms (numeric "
            f"columns and category levels), but the table has {len(terms.groups):,}. Leave out "
            "some columns, merge rare levels, or use LinearRegression."
        )
    check_magnitudes(columns)
    assert isinstance(training.target, NumericTarget)
    y_range = training.parts.defer(lambda part: _range(part.y), _range)
    origin = np.hstack([*(_term_means(column, rows) for column in columns), training.target.mean])
    sample = pack_sample(training.parts.map(partial(_assign_blocks, terms, rows)), origin)
    find_duplicates = partial(_duplicate_columns, training, terms, sample)
    estimated = estimated_terms(terms, drop_redundant(training, columns, find_duplicates))
    varies = training.standardisation(y_range())[1] > 0
    std = float(standardise(sample).scale[-1] / np.sqrt(rows)) if varies else 0.0
    note = (
        "The table was in partitions, so it was not searched for duplicate rows, and tuning held "
        "out each row separately. Folds and subsamples were drawn by row position, so they differ "
        "at random from those of the same table in memory."
    )
    if rows > MOST_ERRORS_KEPT:
        note += f" The quantiles of the errors come from about {MOST_ERRORS_KEPT:,} random rows."
    training.remark(note)
    sample = sample.zero_columns(~estimated)
    return Prepared(training, terms, estimated, sample, float(np.abs(y_range()).max()), std)


def _range(*arrays: Floats) -> Floats:
    """Return the minimum and the maximum over all the arrays."""
    return np.array([min(y.min() for y in arrays), max(y.max() for y in arrays)])


def _term_means(column: Column, rows: int) -> list[float]:
    """Return the mean of each term that a column is expanded into."""
    if isinstance(column, Categorical):
        return list(column.shares[1:])
    return [column.mean, column.gaps / rows] if column.gaps else [column.mean]


def _assign_blocks(terms: PlainTerms, rows: int, part: Part) -> Rows:
    """Assign each run of `BLOCKS` rows to all the blocks, shuffled by a hash of the positions."""
    positions = part.start + np.arange(len(part.y))
    first, last = positions[[0, -1]] // BLOCKS
    uniform = pd.util.hash_array(np.arange(first * BLOCKS, (last + 1) * BLOCKS)) / 2.0**64
    own = positions - first * BLOCKS
    # A table with fewer rows than blocks must fill the first blocks.
    block = uniform.reshape(-1, BLOCKS).argsort().ravel()[own] if rows >= BLOCKS else positions
    keep_error = uniform[own] <= MOST_ERRORS_KEPT / rows
    return Rows(terms.design(part.table.values()), part.y, positions, block, keep_error)


def _duplicate_columns(
    training: TrainingParts, terms: PlainTerms, sample: Sample, among: Ints, numeric: bool
) -> dict[int, int]:
    """Map each column in `among` that duplicates an earlier one to that one, using correlations."""
    if len(among) < 2:
        return {}
    data = standardise(sample)
    if numeric:
        columns = data.design[:, terms.slopes[among]]
        correlations = columns.T @ columns
        pairs = np.argwhere(np.triu(np.abs(correlations) > PERFECT_CORRELATION, 1))
        signed = [(among[a], among[b], np.sign(correlations[a, b])) for a, b in pairs]

        def same_order(part: Part) -> Bools:
            cells = part.table.values().T
            return np.array([same_ranks(cells[a], sign * cells[b]) for a, b, sign in signed])

        pairs = pairs[training.parts.fold(same_order, operator.and_)] if signed else pairs
        duplicates = pairs.tolist()
    else:
        centred = data.design * data.scale[:-1]
        levels = [_unit_indicators(centred[:, terms.groups == j]) for j in among]
        duplicates = [
            [a, b]
            for a, earlier in enumerate(levels)
            for b, later in enumerate(levels[a + 1 :], a + 1)
            if earlier.shape == later.shape
            and ((earlier.T @ later).max(axis=0) > PERFECT_CORRELATION).all()
        ]
    return {later: earlier for earlier, later in reversed(duplicates)}


def _unit_indicators(centred: Floats) -> Floats:
    """Add the first level's indicator to those of the other levels, and scale each to length 1."""
    indicators = np.column_stack([-centred.sum(axis=1), centred])
    return indicators / np.linalg.norm(indicators, axis=0)

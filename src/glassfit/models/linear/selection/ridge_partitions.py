"""A design for ridge from partitions, which no one place can sort or search for repeated rows."""

import operator
from functools import partial

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError
from glassfit.models.linear.selection.row_blocks import BLOCKS, Dealt, Sample, pack_sample
from glassfit.models.linear.selection.selection_fit import (
    Preparation,
    check_magnitudes,
    estimated_terms,
)
from glassfit.models.linear.selection.standardise import standardise
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import Categorical, Column
from glassfit.tables.formulas.design import PlainTerms
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.redundancy import PERFECT_CORRELATION, rise_together, without_repeats
from glassfit.tables.target import Amount

# The client holds a triangle for each block: 100 × terms² numbers.
MAX_TERMS = 500
MOST_ERRORS_KEPT = 50_000


class PartitionedPreparation(Preparation):
    """The same terms and sample, with the rows dealt into blocks by their place in the table."""

    def __init__(self, training: TrainingParts) -> None:
        columns, rows = training.schema.columns, training.rows
        self.training, self.terms = training, PlainTerms(columns)
        self.groups = self.terms.groups
        if len(self.groups) > MAX_TERMS:
            raise GlassfitError(
                f"From partitions this model takes at most {MAX_TERMS:,} terms (numbers and "
                f"levels), and the table has {len(self.groups):,}. Leave out some columns, merge "
                "rare levels, or fit LinearRegression."
            )
        check_magnitudes(columns)
        assert isinstance(training.target, Amount)
        ends = training.parts.defer(lambda part: _ends(part.y), lambda a, b: _ends(np.append(a, b)))
        origin = np.concatenate(
            [*(_means(column, rows) for column in columns), [training.target.mean]]
        )
        sample = pack_sample(training.parts.map(partial(_deal, self.terms, rows)), origin)
        useful = without_repeats(training, columns, partial(_repeats, training, self.terms, sample))
        self.estimated = estimated_terms(self.terms, useful)
        self.sample = sample.blanking(~self.estimated)
        self.target_size, self.target_std = float(np.abs(ends()).max()), 0.0
        if training.standardisation(ends())[1]:
            self.target_std = float(standardise(sample).scale[-1] / np.sqrt(rows))
        sampled = f" The quantiles of the errors are from about {MOST_ERRORS_KEPT:,} random rows."
        training.remark(
            "The table was in partitions, so exact repeats of a row were not looked for: each is "
            "left out by itself in tuning. Folds and resamples were drawn by the rows' places, and "
            "differ from those of the same table in memory as any two random draws do."
            + sampled
            * (rows > MOST_ERRORS_KEPT)
        )


def _ends(y: Floats) -> Floats:
    return np.array([y.min(), y.max()])


def _means(column: Column, rows: int) -> list[float]:
    """Return those of a column's terms."""
    if isinstance(column, Categorical):
        return list(column.shares[1:])
    return [column.mean, column.gaps / rows] if column.gaps else [column.mean]


def _deal(terms: PlainTerms, rows: int, part: Part) -> Dealt:
    """Give each run of `BLOCKS` rows one of each block, in an order that its place decides."""
    places = part.start + np.arange(len(part.y))
    first, last = places[[0, -1]] // BLOCKS
    chance = pd.util.hash_array(np.arange(first * BLOCKS, (last + 1) * BLOCKS)) / 2.0**64
    own = places - first * BLOCKS
    # A table of fewer rows than blocks must fill the first ones.
    block = chance.reshape(-1, BLOCKS).argsort().ravel()[own] if rows >= BLOCKS else places
    watched = chance[own] <= MOST_ERRORS_KEPT / rows
    return Dealt(terms.design(part.table.values()), part.y, places, block, watched)


def _repeats(
    training: TrainingParts, terms: PlainTerms, sample: Sample, among: Ints, numbers: bool
) -> dict[int, int]:
    """Pair each of some columns with an earlier one that it repeats, judging by correlations."""
    if len(among) < 2:
        return {}
    problem = standardise(sample)
    design = problem.design
    if numbers:
        correlations = design[:, terms.slopes[among]].T @ design[:, terms.slopes[among]]
        pairs = np.argwhere(np.triu(np.abs(correlations) > PERFECT_CORRELATION, 1))
        signed = [(among[a], among[b], np.sign(correlations[a, b])) for a, b in pairs]

        def agree(part: Part) -> Bools:
            cells = part.table.values().T
            return np.array([rise_together(cells[a], sign * cells[b]) for a, b, sign in signed])

        pairs = pairs[training.parts.fold(agree, operator.and_)] if signed else pairs
        alike = pairs.tolist()
    else:
        scaled = design * problem.scale[:-1]
        levels = [_unit_indicators(scaled[:, terms.groups == j]) for j in among]
        alike = [
            [a, b]
            for a, earlier in enumerate(levels)
            for b, later in enumerate(levels[a + 1 :], a + 1)
            if earlier.shape == later.shape
            and ((earlier.T @ later).max(axis=0) > PERFECT_CORRELATION).all()
        ]
    return {later: earlier for earlier, later in reversed(alike)}


def _unit_indicators(centred: Floats) -> Floats:
    """Restore the first level's indicator beside the others', and give each a length of one."""
    every = np.column_stack([-centred.sum(axis=1), centred])
    return every / np.linalg.norm(every, axis=0)

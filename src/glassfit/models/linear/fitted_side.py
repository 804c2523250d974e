"""What least squares fits when a formula has an offset or a function of the target, and back.

The model's *linear predictor* is the sum of its terms and its offset. It estimates the left side of
the formula, so the prediction is the linear predictor with any `TargetTransform` undone.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from glassfit.core.breakdown import Breakdown
from glassfit.core.scales import rescaled
from glassfit.core.surface import Points, Spread, SpreadOf, Surface
from glassfit.numerics.arrays import Floats
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.target_transform import TargetTransform
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.row_notes import RowNote


def fitted_part(design: Design, part: Part) -> Part:
    """Return the rows with the target replaced by the left side, less the offset."""
    y = design.transform.apply(part.y) if design.transform else part.y
    if design.offset:
        y = y - design.offset.evaluate(design.columns, design.offset.cells(part.table))[0]
    return replace(part, y=y)


def fitted_training(design: Design, training: TrainingParts) -> TrainingParts:
    """Return the training rows that least squares is to fit."""
    if not (design.transform or design.offset):
        return training
    return replace(training, parts=training.parts.map(partial(fitted_part, design)))


def left_side_name(design: Design, target: str) -> str:
    """Return the name of what the linear predictor estimates."""
    return design.transform.text if design.transform else target


def fitted_name(design: Design, target: str) -> str:
    """Return the name of what `fitted_part` puts in place of the target."""
    name = left_side_name(design, target)
    return f"{name} minus its offset" if design.offset else name


def in_target_units(part: Breakdown, transform: TargetTransform) -> Breakdown:
    """Convert a breakdown of the linear predictor to one of the prediction, as for a link."""
    output, base = transform.undo(part.output), transform.undo(part.base)
    return rescaled(part, transform.secant(part.output, part.base), output, base)


class TransformedSurface(Surface):
    """The predictions of a `linear` surface, with variances by the delta method."""

    def __init__(self, linear: Surface, transform: TargetTransform) -> None:
        super().__init__(lambda values: transform.undo(linear.scores(values)), linear.batch_rows)
        self._linear, self._transform, self.has_errors = linear, transform, linear.has_errors

    def for_tests(self) -> Surface:
        return TransformedSurface(self._linear.for_tests(), self._transform)

    def at(self, points: Points, with_errors: bool) -> tuple[Floats, SpreadOf | None]:
        predictor, spread_of = self._linear.at(points, with_errors)
        if spread_of is None:
            return self._transform.undo(predictor), None

        def spread(weights: Floats, slopes: Floats, full: bool) -> Spread:
            return spread_of(weights, slopes * self._transform.secant(predictor, predictor), full)

        return self._transform.undo(predictor), spread


def range_notes(transform: TargetTransform, predictor: Floats) -> Iterator[RowNote]:
    """Note the rows for which the linear predictor is a value that the left side cannot have."""
    error = np.abs(transform.apply(transform.undo(predictor)) - predictor)
    impossible = ~(error <= 1e-6 * (transform.spread + np.abs(predictor))) & ~np.isnan(predictor)
    for row in np.flatnonzero(impossible).tolist():
        yield (
            row,
            (
                f"the fitted value of {transform.text} is outside its possible range, so the "
                f"prediction is the limit of {transform.target}"
            ),
        )

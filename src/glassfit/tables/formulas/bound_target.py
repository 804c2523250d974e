"""Bind a function of the target to the training rows, and check that it can be undone."""

from collections.abc import Callable
from functools import partial

import numpy as np

from glassfit.errors import GlassfitError, counted
from glassfit.numerics.arrays import Floats
from glassfit.tables.conversion import row_label
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.arithmetic import (
    OPERANDS,
    STATISTICS,
    Steps,
    columns_in,
    number_step,
    run_steps,
)
from glassfit.tables.formulas.bound_steps import summarise
from glassfit.tables.formulas.left_side import LeftSide
from glassfit.tables.formulas.target_transform import TargetTransform, invert
from glassfit.tables.partitions.training_parts import InvalidRows, Part, TrainingParts


def bind_transform(left: LeftSide, training: TrainingParts) -> TargetTransform:
    """Return the transform that a left side such as `log(y)` or `scale(y)` stands for."""
    invert(_without_statistics(left.transform, lambda name, steps: 1.0), left.text)

    def statistic(name: str, steps: Steps) -> float:
        _check(training, partial(_undefined, steps, left), "Change it, or leave those rows out.")
        return summarise(name, training.parts.map(partial(_values, steps)), left.text)

    forward = _without_statistics(left.transform, statistic)
    spread = statistic("sd", forward)
    transform = TargetTransform(
        left.text, left.names[0], forward, invert(forward, left.text), spread
    )
    remedy = f"Compute {left.text} before fitting, and pass it as the target."
    _check(training, partial(_not_undone, transform), remedy)
    return transform


def _without_statistics(steps: Steps, statistic: Callable[[str, Steps], float]) -> Steps:
    """Replace each statistic, such as `mean(y)`, by its value."""
    stack: list[Steps] = []
    for step in steps:
        operands = [stack.pop() for _ in range(OPERANDS[step.operation])][::-1]
        inner = tuple(s for operand in operands for s in operand)
        if step.operation in STATISTICS and columns_in(inner):
            stack.append((number_step(statistic(step.operation, inner)),))
        else:
            stack.append((*inner, step))
    return stack[0]


def _check(training: TrainingParts, find: Callable[[Part], InvalidRows], remedy: str) -> None:
    if (faults := training.parts.fold(find, InvalidRows.merge)).rows:
        raise GlassfitError(f"{faults.first} ({counted(faults.rows, 'row')} in all). {remedy}")


def _values(steps: Steps, part: Part) -> Floats:
    return run_steps(steps, lambda _: part.y)


def _where(target: str, part: Part, row: int) -> str:
    label = row_label(part.table.frame.index, row)
    return f"where {target} = {format_number(part.y[row])}, in {label}"


def _undefined(steps: Steps, left: LeftSide, part: Part) -> InvalidRows:
    return InvalidRows.among(
        np.isnan(_values(steps, part)),
        lambda row: f"The left side {left.text} is undefined {_where(left.names[0], part, row)}",
    )


def _not_undone(transform: TargetTransform, part: Part) -> InvalidRows:
    error = np.abs(transform.undo(transform.apply(part.y)) - part.y)
    return InvalidRows.among(
        ~(error <= 1e-6 * np.abs(part.y) + 1e-9 * np.abs(part.y).max()),
        lambda row: f"{transform.text} cannot be undone {_where(transform.target, part, row)}",
    )

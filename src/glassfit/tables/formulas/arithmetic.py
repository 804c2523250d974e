"""Arithmetic on columns, kept as a list of steps so that no text is ever evaluated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from glassfit.numerics.arrays import Floats

_SMOOTH = (
    *("add", "subtract", "multiply", "divide", "power", "negative", "minimum", "maximum"),
    *("log", "log1p", "log2", "log10", "exp", "expm1", "sqrt", "abs"),
    *("sin", "cos", "tan", "tanh", "sinh", "arcsin", "arctan", "arcsinh"),
)
CONDITIONS = (
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    *("logical_and", "logical_or", "logical_not"),
)
"""The operations whose result is 1 for true and 0 for false."""
JUMPS = (*CONDITIONS, "floor", "ceil", "rint", "trunc", "sign", "mod", "floor_divide")
"""The operations whose result can jump when an operand changes slightly."""
STATISTICS = ("mean", "sd", "population_sd", "median", "min", "max")
"""The summaries of the training rows. Binding a formula replaces each by a number."""

_UFUNCS: dict[str, np.ufunc] = {name: getattr(np, name) for name in (*_SMOOTH, *JUMPS)}
_UFUNCS |= {"logit": special.logit, "expit": special.expit}
OPERANDS = {name: function.nin for name, function in _UFUNCS.items()}
"""How many values each operation takes from the stack."""
OPERANDS |= {"column": 0, "number": 0, "text": 0, "lookup": 1, "where": 3}
OPERANDS |= dict.fromkeys(STATISTICS, 1)


@dataclass(frozen=True)
class Step:
    """A step of a stack machine: push a "column" or a "number", or apply a function.

    The functions have NumPy's names. A category's column pushes the position of its level, and
    "lookup" replaces a position by that entry of `numbers`, or by NaN if there is none. A "text"
    step, like those in `STATISTICS`, exists only until the formula is bound to the training rows.
    """

    saved_name = "Step"

    operation: str
    column: int = 0
    number: float = 0.0
    numbers: tuple[float, ...] = ()
    text: str = ""

    def __post_init__(self) -> None:
        if self.operation not in OPERANDS:
            raise ValueError("a step has an unknown operation")


Steps: TypeAlias = tuple[Step, ...]


def number_step(number: float) -> Step:
    """Return the step that pushes a number."""
    return Step("number", number=float(number))


def columns_in(steps: Steps) -> tuple[int, ...]:
    """Return the positions of the columns that the steps read, ascending."""
    return tuple(sorted({step.column for step in steps if step.operation == "column"}))


def run_steps(steps: Steps, cells: Callable[[int], Floats], *, finite: bool = True) -> Floats:
    """Run the steps on the columns that `cells` returns. With `finite`, infinity becomes NaN."""
    if len(steps) == 1 and steps[0].operation == "column":
        return cells(steps[0].column)
    stack: list[Any] = []
    with np.errstate(all="ignore"):
        for step in steps:
            if step.operation in ("column", "number"):
                stack.append(cells(step.column) if step.operation == "column" else step.number)
            else:
                count = OPERANDS[step.operation]
                stack[-count:] = [_apply(step, stack[-count:])]
    (result,) = stack
    return np.where(np.isinf(result) & finite, np.nan, result)


def _apply(step: Step, operands: list[Any]) -> Any:
    first, last = operands[0], operands[-1]
    if step.operation == "lookup":
        known = (first >= 0) & (first < len(step.numbers))
        return np.append(step.numbers, np.nan)[np.where(known, first, -1).astype(np.int64)]
    if step.operation == "where":
        return np.where(np.isnan(first), np.nan, np.where(*operands))
    result = _UFUNCS[step.operation](*operands)
    if step.operation in CONDITIONS:  # a condition on an undefined value is undefined, not false
        return np.where(np.isnan(first) | np.isnan(last), np.nan, result)
    return result

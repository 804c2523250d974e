"""Arithmetic on columns, compiled to a list of steps so that no text is ever evaluated."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from glassfit.errors import GlassfitError, did_you_mean
from glassfit.numerics.arrays import Floats

FUNCTIONS = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}
_UFUNCS: dict[str, np.ufunc] = {
    name: getattr(np, name) for name in (*FUNCTIONS, *_OPERATORS.values(), "negative")
}


@dataclass(frozen=True)
class Step:
    """A step of a stack machine: push a "column" or a "number", or apply a named function."""

    saved_name = "Step"

    operation: str
    column: int = 0
    number: float = 0.0


Steps: TypeAlias = tuple[Step, ...]


def compile_steps(node: ast.expr, position: Callable[[str], int]) -> Steps:
    """Compile a parsed expression; `position` finds the column that a name stands for."""
    match node:
        case ast.Name(name):
            return (Step("column", position(name)),)
        case ast.Constant(int(number) | float(number)):
            return (Step("number", number=float(number)),)
        case ast.UnaryOp(ast.UAdd(), inner) | ast.Call(ast.Name("I"), [inner], []):
            return compile_steps(inner, position)
        case ast.UnaryOp(ast.USub(), inner):
            return (*compile_steps(inner, position), Step("negative"))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            operands = (*compile_steps(left, position), *compile_steps(right, position))
            return (*operands, Step(_OPERATORS[type(operator)]))
        case ast.Call(ast.Name(name), [inner], []) if name in FUNCTIONS:
            return (*compile_steps(inner, position), Step(name))
        case ast.Call(ast.Name(name)):
            known = (*FUNCTIONS, "I", "poly", "C", "factor")
            if name not in known:
                hint = did_you_mean(name, known)
                raise GlassfitError(f"A formula has no function {name!r}. {hint}")
    raise GlassfitError(
        "Arithmetic is limited to columns, numbers, + - * / ^ and functions of one argument. "
        "poly(x, degree) and C(column) must stand alone."
    )


def columns_in(steps: Steps) -> tuple[int, ...]:
    """Return the positions of the columns that the steps read, ascending."""
    return tuple(sorted({step.column for step in steps if step.operation == "column"}))


def run_steps(steps: Steps, cells: Callable[[int], Floats]) -> Floats:
    """Run the steps on the columns that `cells` returns. A non-finite result becomes NaN."""
    if len(steps) == 1:
        return cells(steps[0].column)
    stack: list[Floats | float] = []
    with np.errstate(all="ignore"):
        for step in steps:
            if step.operation in ("column", "number"):
                stack.append(cells(step.column) if step.operation == "column" else step.number)
            else:
                function = _UFUNCS[step.operation]
                stack[-function.nin :] = [function(*stack[-function.nin :])]
    (result,) = stack
    return np.where(np.isfinite(result), result, np.nan)

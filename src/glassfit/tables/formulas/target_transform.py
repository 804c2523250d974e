"""A function of the target, such as `log(y)`, and its inverse, which gives the predictions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats
from glassfit.tables.formulas.arithmetic import Step, Steps, number_step, run_steps

_AT_LEAST_ZERO = (number_step(0), Step("maximum"))
_RIGHT_ANGLE = (number_step(-np.pi / 2), Step("maximum"), number_step(np.pi / 2), Step("minimum"))
# A value outside a function's range is first moved to the edge of the range.
_INVERSES: dict[str, Steps] = {
    "negative": (Step("negative"),),
    "log": (Step("exp"),),
    "log1p": (Step("expm1"),),
    "log2": (number_step(np.log(2)), Step("multiply"), Step("exp")),
    "log10": (number_step(np.log(10)), Step("multiply"), Step("exp")),
    "exp": (*_AT_LEAST_ZERO, Step("log")),
    "sqrt": (*_AT_LEAST_ZERO, number_step(2), Step("power")),
    "logit": (Step("expit"),),
    "arcsinh": (Step("sinh"),),
    "arcsin": (*_RIGHT_ANGLE, Step("sin")),
}
_OPPOSITES = {"add": "subtract", "subtract": "add", "multiply": "divide", "divide": "multiply"}
_TARGET = Step("column")


@dataclass(frozen=True)
class TargetTransform:
    """The steps from the `target` to the left side `text` and back, each reading one "column".

    `spread` is the standard deviation of the left side in the training rows.
    """

    saved_name = "TargetTransform"

    text: str
    target: str
    forward: Steps
    inverse: Steps
    spread: float

    @property
    def is_log(self) -> bool:
        """Whether it is the natural logarithm."""
        return self.forward == (_TARGET, Step("log"))

    @property
    def is_linear(self) -> bool:
        """Whether it changes only the target's origin and units, as `scale(y)` does."""
        return {s.operation for s in self.inverse} <= {"column", "number", "negative", *_OPPOSITES}

    @property
    def note(self) -> str:
        """The sentences that say which results are on which scale."""
        y = self.target
        text = (
            f"The model is fitted to {self.text}, and its coefficients and fit statistics are on "
            f"that scale. Predictions and their intervals are transformed back to the units of {y}."
        )
        median = f" A prediction then estimates the median of {y}, not its mean."
        return text if self.is_linear else text + median

    def apply(self, y: Floats) -> Floats:
        """Return the left side for values of the target, with NaN where it is undefined."""
        return run_steps(self.forward, lambda _: y)

    def undo(self, left: Floats) -> Floats:
        """Return the target for values of the left side. It may be infinite."""
        return run_steps(self.inverse, lambda _: left, finite=False)

    def secant(self, left: Floats, origin: Floats) -> Floats:
        """Return the slope of `undo` between two points, or its derivative where they are close."""
        margin = np.where(np.abs(left - origin) < 1e-7 * self.spread, 1e-5 * self.spread, 0)
        high, low = np.maximum(left, origin) + margin, np.minimum(left, origin) - margin
        with np.errstate(invalid="ignore"):
            return (self.undo(high) - self.undo(low)) / (high - low)

    def bounds(self, left: Floats, half_width: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the predictions and their bounds, from intervals for the left side."""
        ends = self.undo(left - half_width), self.undo(left + half_width)
        return self.undo(left), np.minimum(*ends), np.maximum(*ends)

    def std(self, left: Floats, std: Floats) -> Floats:
        """Return the target's standard deviation, if the left side is normally distributed."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(32)
        values, weights = self.undo(left + nodes[:, None] * std), weights / weights.sum()
        with np.errstate(invalid="ignore", over="ignore"):
            result = np.sqrt(weights @ (values - weights @ values) ** 2)
        return np.where(np.isinf(values).any(axis=0), np.inf, result)


def invert(forward: Steps, text: str) -> Steps:
    """Return the steps that undo some steps, in which the target may appear only once."""
    refusal = GlassfitError(
        f"Predictions of {text} cannot be transformed back to the target. Compute {text} before "
        "fitting, and pass it as the target."
    )
    # An entry is a number, or the steps that lead back from that value to the target.
    stack: list[float | Steps] = []
    for step in forward:
        if step.operation in ("column", "number"):
            stack.append(() if step.operation == "column" else step.number)
        elif step.operation in _INVERSES and isinstance(rest := stack[-1], tuple):
            stack[-1] = (*_INVERSES[step.operation], *rest)
        elif step.operation in _INVERSES:
            stack[-1] = _constant(step, stack[-1:])
        elif step.operation in (*_OPPOSITES, "power"):
            match stack[-2:]:
                case [float(), float()]:
                    stack[-2:] = [_constant(step, stack[-2:])]
                case [tuple(rest), float(number)]:
                    stack[-2:] = [(*_undo_right(step.operation, number), *rest)]
                case [float(number), tuple(rest)] if step.operation != "power":
                    stack[-2:] = [(*_undo_left(step.operation, number), *rest)]
                case _:
                    raise refusal
        else:
            raise refusal
    if not isinstance(stack[0], tuple):
        raise refusal
    return (_TARGET, *stack[0])


def _constant(step: Step, operands: list[float | Steps]) -> float:
    pushes = (number_step(number) for number in operands if isinstance(number, float))
    return float(run_steps((*pushes, step), partial(np.full, 1)))


def _undo_right(operation: str, number: float) -> Steps:
    """Undo `y + number`, `y ^ number` and the like."""
    if operation == "power":
        return (*_AT_LEAST_ZERO, number_step(1 / (number or np.nan)), Step("power"))
    return (number_step(number), Step(_OPPOSITES[operation]))


def _undo_left(operation: str, number: float) -> Steps:
    """Undo `number - y`, `number / y` and the like."""
    if operation == "subtract":
        return (Step("negative"), number_step(number), Step("add"))
    if operation == "divide":
        return (*_undo_right("multiply", number), *_undo_right("power", -1))
    return _undo_right(operation, number)

"""What a rating table adds up: one effect for each column, in points or in logarithms."""

import math
from collections import defaultdict
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from glassfit.core.equation import Equation
from glassfit.core.fitted_model import FittedModel
from glassfit.errors import GlassfitError, listing
from glassfit.explanation.column_values import class_position, output_name
from glassfit.numerics.arrays import Floats
from glassfit.numerics.symbolic import Node, evaluate, total
from glassfit.tables.target import Classes

_RULES = {
    "log-odds": "The probability is 1 / (1 + exp(−total)).",
    "probit": "The probability is Φ(total), the standard normal distribution function.",
    "score": "Each class has its own table. The probabilities are the softmax of their totals.",
}


@dataclass(frozen=True)
class AdditiveScore:
    """A `constant` plus `factor` times the effects of some columns, which are keyed by position.

    If it `multiplies`, it is the logarithm of the prediction, and leaves out that of any
    `exposure`. `rule` says how the total leads to a prediction, if it is not one itself.
    """

    constant: float
    factor: float
    effects: dict[int, Node]
    multiplies: bool
    exposure: int | None
    subject: str
    rule: str

    def effect(self, j: int, cells: Floats) -> Floats:
        """Return the effect of some coded cells of column j."""
        return self.factor * evaluate(self.effects[j], {j: cells})


def additive_score(
    model: FittedModel, target_class: Any, points_to_double: Any, anchor: Any
) -> AdditiveScore:
    """Split a model's score by column, or refuse the model. `rating_table` has the options."""
    equation = _additive_equation(model)
    position, several = class_position(model, target_class), len(equation.scores) > 1
    score = equation.scores[position or 0] if several else equation.scores[0]
    multiplies, exposure = equation.scale == "log", None
    constant, parts = score.constant, defaultdict(list)
    for summand in score.summands:
        if not summand.value.columns:
            constant += summand.value.value
        elif summand.is_exposure and multiplies and exposure is None:
            (exposure,) = summand.value.columns
        else:
            parts[min(summand.value.columns)].append(summand.value)

    factor, shift = (-1.0 if position == 0 and not several else 1.0), 0.0
    subject, rule = model.target.name, _RULES.get(equation.scale, "")
    if rule or isinstance(model.target, Classes):
        scale: Any = "link" if rule else "probability"
        subject = output_name(model, model.output(scale, position))
    if (transform := equation.transform) and transform.is_linear:
        shift, one = transform.undo(np.array([0.0, 1.0]))
        factor = one - shift
    elif transform:
        subject = subject if multiplies else transform.text
        rule = "" if multiplies else "Undo that function of the total to get the prediction. "
        rule += f"The prediction estimates the median of {transform.target}, not its mean."
    if points_to_double is not None or anchor is not None:
        if equation.scale != "log-odds":
            raise GlassfitError(
                f"points_to_double and anchor need log-odds, and this table gives {subject}.",
                "points_to_double",
            )
        step, (points, odds) = _checked_scaling(points_to_double, anchor)
        factor, shift = factor * step / math.log(2), points - step * math.log2(odds)
        subject = subject.replace("the log-odds of", "the score for", 1)
        rule = f"At {points:g} points the odds are {odds:g} to 1, and {step:g} more double them."
    effects = {j: total(parts[j]) for j in sorted(parts)}
    return AdditiveScore(
        constant * factor + shift, factor, effects, multiplies, exposure, subject, rule
    )


def _additive_equation(model: FittedModel) -> Equation:
    equation = model.equation()
    summands = (each for score in equation.scores for each in score.summands) if equation else ()
    joint = next((each.value.columns for each in summands if len(each.value.columns) > 1), None)
    if equation is not None and joint is None:
        return equation
    reason = "it predicts from its training rows"
    if joint is not None:
        reason = f"it has an interaction of {listing(model.schema.used[j] for j in sorted(joint))}"
    gam = "GAMClassifier" if isinstance(model.target, Classes) else "GAMRegressor"
    raise GlassfitError(
        f"This {model.model_class.name} is not additive: {reason}. A rating table needs a separate "
        f"effect for each column, as in a {gam} or a linear model without interactions."
        + " To score a table with this model, use to_sql."
        * (equation is not None)
    )


def _checked_scaling(step: Any, anchor: Any) -> tuple[float, tuple[float, float]]:
    def is_above(value: Any, limit: float) -> bool:
        return isinstance(value, Real) and limit < float(value) < math.inf

    if not is_above(step, 0):
        raise GlassfitError(
            f"points_to_double must be a number above zero, such as 20, not {step!r}.",
            "points_to_double",
        )
    match (0, 1) if anchor is None else anchor:
        case (points, odds) if is_above(points, -math.inf) and is_above(odds, 0):
            return float(step), (float(points), float(odds))
    raise GlassfitError(
        f"anchor must be a score and its odds, such as (600, 50), not {anchor!r}.", "anchor"
    )

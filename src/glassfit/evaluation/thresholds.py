"""The threshold on a probability that costs least, and the confusion table at a threshold."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, did_you_mean
from glassfit.evaluation.predictions import ClassPredictions
from glassfit.numerics.arrays import Floats
from glassfit.tables.target import Classes, Target

OUTCOMES = ("true_positive", "false_positive", "false_negative", "true_negative")


@dataclass(frozen=True)
class Costs:
    """The cost of each outcome for one row. A gain is a negative cost."""

    true_positive: float = 0.0
    false_positive: float = 0.0
    false_negative: float = 0.0
    true_negative: float = 0.0

    @classmethod
    def read(cls, costs: Any) -> Self:
        """Check the user's mapping."""
        if isinstance(costs, Mapping | pd.Series):
            costs = dict(costs)
        else:
            example = '{"false_positive": 5, "false_negative": 1}'
            raise GlassfitError(f"costs must be a mapping, such as {example}.", "costs")
        for name, cost in costs.items():
            if name not in OUTCOMES:
                hint = did_you_mean(name, OUTCOMES)
                raise GlassfitError(f"costs has no outcome {name!r}. {hint}", "costs")
            if not isinstance(cost, Real) or not np.isfinite(float(cost)):
                raise GlassfitError(f"The cost of {name} must be a number, not {cost!r}.", "costs")
        result = cls(**{name: float(cost) for name, cost in costs.items()})
        for wrong, right in (OUTCOMES[1::2], OUTCOMES[2::-2]):
            if getattr(result, wrong) <= getattr(result, right):
                raise GlassfitError(
                    f"A {wrong} must cost more than a {right}, or there is nothing to decide. The "
                    f"costs are {getattr(result, wrong):g} and {getattr(result, right):g}.",
                    "costs",
                )
        return result

    @property
    def break_even(self) -> float:
        """The threshold that costs least if the probabilities are accurate."""
        loss = self.false_positive - self.true_negative
        return loss / (loss + self.false_negative - self.true_positive)


def check_two_classes(target: Target, option: str) -> None:
    """Refuse an option that needs a positive class and a negative one."""
    if not isinstance(target, Classes) or len(target.labels) > 2:
        has = f"has {len(target.labels)}" if isinstance(target, Classes) else "is numeric"
        raise GlassfitError(
            f"{option} needs a target with two classes, but {target.name!r} {has}.", option
        )


def checked_threshold(threshold: Any) -> float:
    """Return a valid threshold."""
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise GlassfitError(
            f"threshold must be a probability from 0 to 1, not {threshold!r}.", "threshold"
        )
    return float(threshold)


def decide(table: pd.DataFrame, target: Target, threshold: float) -> "pd.Series[Any]":
    """Return each row's class, from a table of the predicted class and the two probabilities."""
    assert isinstance(target, Classes)
    probability = table.iloc[:, 1 + target.positive]
    chosen = np.where(probability >= threshold, target.positive, 1 - target.positive)
    labels = pd.Series(target.array[chosen], table.index)
    return labels.astype(object).where(probability.notna()) if probability.hasnans else labels


def _counts(held_out: ClassPredictions, thresholds: Floats) -> Floats:
    """Return thresholds × `OUTCOMES`. A row is positive if it is at or above the threshold."""
    predicted, occurred = held_out.one_class(held_out.classes.positive)
    order = np.argsort(predicted)
    weights = 1.0 if held_out.weights is None else held_out.weights
    below = np.searchsorted(predicted[order], thresholds)
    positive, negative = (
        np.r_[0, np.cumsum((weights * side)[order])] for side in (occurred, 1 - occurred)
    )
    missed, cleared = positive[below], negative[below]
    return np.column_stack([positive[-1] - missed, negative[-1] - cleared, missed, cleared])


def cost_curve(held_out: ClassPredictions, costs: Costs, thresholds: Floats) -> Floats:
    """Return the mean cost of a row at each threshold."""
    counts = _counts(held_out, thresholds)
    return counts @ np.array(astuple(costs)) / counts[0].sum()


def best_threshold(held_out: ClassPredictions, costs: Costs) -> float:
    """Return the threshold that costs least on these rows.

    It lies halfway between two rows' probabilities, so rounding it slightly changes no decision. Of
    equally good thresholds, it is the nearest to the break-even probability, which is tried too.
    """
    values = np.unique(held_out.one_class(held_out.classes.positive)[0][held_out.shares > 0])
    edges = np.r_[0, values, 1]
    tried = np.r_[costs.break_even, (edges[:-1] + edges[1:]) / 2]
    curve = cost_curve(held_out, costs, tried)
    least = tried[curve <= curve.min() + 1e-12 * np.abs(curve).max()]
    return float(least[np.abs(least - costs.break_even).argmin()])


def confusion_table(
    held_out: ClassPredictions, thresholds: Mapping[str, float], costs: Costs | None
) -> pd.DataFrame:
    """Return the (weighted) count of each outcome at named thresholds, with rates and costs."""
    at = np.array(list(thresholds.values()))
    counts = _counts(held_out, at)
    table = pd.DataFrame(counts, list(thresholds), list(OUTCOMES))
    table = table.astype(int) if held_out.weights is None else table
    hits, selected = table["true_positive"], table["true_positive"] + table["false_positive"]
    table.insert(0, "threshold", at)
    table = table.assign(
        selection_rate=selected / counts[0].sum(),
        precision=hits / selected,
        recall=hits / (hits + table["false_negative"]),
    )
    if costs is None:
        return table
    total = counts @ np.array(astuple(costs))
    return table.assign(cost=total, cost_per_row=total / counts[0].sum())

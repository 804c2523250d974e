"""Splits and rules in the user's units, dates and levels."""

import math

import numpy as np

from glassfit.models.trees.rules import Condition, Rule
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.formatting import format_number

_MOST_LEVELS_LISTED_ANYWAY = 3


def filled(values: Floats, columns: tuple[Column, ...]) -> Floats:
    """Put the mean in the gaps of columns that had none in fitting to learn a way from."""
    fills = [c.mean if isinstance(c, Numeric) and not c.gaps else np.nan for c in columns]
    return np.asfortranarray(np.where(np.isnan(values), fills, values))


def describe_rule(rule: Rule, columns: tuple[Column, ...]) -> str:
    """Return a rule as text, such as "age > 30 and (income ≤ 5 or missing)"."""
    texts = [describe_condition(condition, columns) for condition in rule]
    return " and ".join(f"({t})" if len(rule) > 1 and " or " in t else t for t in texts)


def describe_condition(condition: Condition, columns: tuple[Column, ...]) -> str:
    """Return one condition as text."""
    column = columns[condition.column]
    if isinstance(column, Categorical):
        return _describe_levels(column, condition.levels)
    name, low, high = column.name, condition.low, condition.high
    if low >= high:
        return f"{name} is missing"
    if math.isinf(low) and math.isinf(high):
        return f"{name} is not missing"
    if math.isinf(high):
        text = f"{name} > {_threshold(column, low)}"
    else:
        text = f"{name} ≤ {_threshold(column, high)}"
        text = text if math.isinf(low) else f"{_threshold(column, low)} < {text}"
    return text + " or missing" * (condition.gaps and column.gaps > 0)


def _describe_levels(column: Categorical, inside: tuple[bool, ...]) -> str:
    negated = sum(inside) > max(_MOST_LEVELS_LISTED_ANYWAY, len(inside) / 2)
    *rest, last = (text for text, has in zip(column.labels, inside, strict=True) if has != negated)
    if negated:
        return f"{column.name} is {'none of' if rest else 'not'} {', '.join([*rest, last])}"
    return f"{column.name} is {', '.join(rest)}{' or ' * bool(rest)}{last}"


def _threshold(column: Numeric, cut: float) -> str:
    if column.unit != "number":
        whole_days = column.low % 1 == column.high % 1 == 2 * cut % 1 == 0
        return describe_cell(column, math.floor(cut) if whole_days else cut)
    # A column far from zero for its range needs more digits to tell its values apart.
    extra = math.ceil(math.log10(max(1, abs(cut) / (column.high - column.low))))
    return format_number(cut, digits=min(6 + extra, 16)).replace(",", "")

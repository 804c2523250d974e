"""Conditions and rules as text, in the user's units, dates and levels."""

import math

from glassfit.models.trees.rules import Condition, Rule
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.formatting import format_number

# A condition with more levels than this, and more than half of them all, lists the others instead.
_MAX_LEVELS_LISTED = 3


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
    negated = sum(inside) > max(_MAX_LEVELS_LISTED, len(inside) / 2)
    *rest, last = (text for text, has in zip(column.labels, inside, strict=True) if has != negated)
    if negated:
        return f"{column.name} is {'none of' if rest else 'not'} {', '.join([*rest, last])}"
    return f"{column.name} is {', '.join(rest)}{' or ' * bool(rest)}{last}"


def _threshold(column: Numeric, cut: float) -> str:
    if column.unit != "number":
        whole_days = column.low % 1 == column.high % 1 == 2 * cut % 1 == 0
        return describe_cell(column, math.floor(cut) if whole_days else cut)
    # If the values are large compared with their range, it takes more digits to tell them apart.
    extra = math.ceil(math.log10(max(1, abs(cut) / (column.high - column.low))))
    return format_number(cut, digits=min(6 + extra, 16)).replace(",", "")

"""Format numbers and table values as short text."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def format_number(number: float, digits: int = 4, *, signed: bool = False) -> str:
    """Round to significant digits. Only very large and very small numbers get an exponent."""
    if math.isnan(number):
        return "NaN"
    if number == 0:
        return "0"
    sign = "+" if signed else ""
    if not 1e-4 <= abs(number) < 1e12:
        return f"{number:{sign}.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(number))))
    text = f"{number:{sign},.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def format_multiplier(logarithm: float) -> str:
    """Format exp(logarithm), such as ×1.35, with enough digits to tell a small effect from 1."""
    digits = 3 + sum(abs(logarithm) < limit for limit in (0.1, 0.01, 0.001))
    return f"×{format_exp(logarithm, digits)}"


def format_exp(logarithm: float, digits: int = 4) -> str:
    """Format exp(logarithm), which may be infinite."""
    with np.errstate(over="ignore"):
        return format_number(float(np.exp(logarithm)), digits)


def format_value(value: Any, digits: int = 6) -> str:
    """Format a value from the user's table."""
    if pd.isna(value) is True:
        return "missing"
    if isinstance(value, float | np.floating):
        # A year or a code should not gain a comma.
        return format_number(float(value), digits).replace(",", "")
    if isinstance(value, pd.Timestamp):
        return value.isoformat(sep=" ", timespec="seconds").removesuffix(" 00:00:00")
    return str(value)


def shown_label(label: Any) -> Any:
    """Return a class's label as it is shown to a reader: 1.0 becomes 1."""
    return int(label) if isinstance(label, float | np.floating) and label.is_integer() else label


def format_percent(share: float) -> str:
    """Format a share such as an interval's level: 0.95 is 95%, and 0.999 is 99.9%."""
    return f"{100 * share:.6g}%"


def format_probability(probability: float) -> str:
    """Format a probability as a whole percentage, but never as 0% or 100%."""
    if 0.005 <= probability < 0.995:
        return f"{probability:.0%}"
    return "under 1%" if probability < 0.5 else "over 99%"


def shorten(text: str, width: int) -> str:
    """Fit text on one line of at most `width` characters, keeping its two ends."""
    # A control character in a cell could move a terminal's cursor or break an SVG file.
    text = " ".join(_CONTROL.sub(" ", text).split())
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail - 1]}…{text[-tail:]}"


def format_together(numbers: Any, yardstick: Any = None, *, signed: bool = False) -> list[str]:
    """Format numbers with the same unit to the same decimal place, so that they can be compared.

    The largest number in `yardstick` (by default, in `numbers`) gets three significant digits.
    """
    sizes = np.abs(np.asarray(numbers if yardstick is None else yardstick, dtype=float))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    if not 1e-4 <= largest < 1e12:
        return [format_number(number, signed=signed) for number in numbers]
    decimals = max(0, 2 - math.floor(math.log10(largest)))
    return [f"{number:{'+' if signed and number else ''}z,.{decimals}f}" for number in numbers]


def blank_missing(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table for display, with empty strings in place of missing values."""
    return table.astype(object).where(table.notna(), "")

"""Columns of text, and columns of true and false."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from glassfit.io.tables.cells import MISSING, MISSING_OR_LEVEL, Column, quote, to_text
from glassfit.io.tables.invalid_cells import keeps_type
from glassfit.io.tables.read_state import ReadState

BOOLEANS = {"true": True, "false": False}
# These are booleans only in a column for which that type is asked.
_REQUESTED_BOOLEANS = (
    BOOLEANS
    | dict.fromkeys(["yes", "y", "t", "1", "1.0"], True)
    | dict.fromkeys(["no", "n", "f", "0", "0.0"], False)
)

_MAX_LEVELS = 10_000
_SAMPLE_LEVELS = 500
_COUNTRY_CODE = re.compile(r"[A-Z]{2}")
# In genotypes such as AA, Aa and AaBb, the case of a letter tells the alleles apart.
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+")


def as_booleans(column: Column, state: ReadState) -> pd.Series:
    """Return a column as booleans, with a missing value for any other cell."""
    values = [_REQUESTED_BOOLEANS.get(to_text(cell).lower()) for cell in column.cells]
    keeps_type(column, np.array([value is not None for value in values], bool), "boolean", state)
    return pd.Series(pd.array(values, "boolean" if None in values else bool).take(column.codes))


def as_text(column: Column, missing_words: set[str], state: ReadState) -> pd.Series:
    """Return a column as strings. `missing_words` are the file's ways to write a missing number."""
    missing = _missing_in_text(column, missing_words, state)
    levels: Any = column.distinct if column.all_text else list(map(to_text, column.cells))
    if not state.options.kind_of(column.name):
        levels = _merge_spellings(column, levels, missing, state)
    distinct = pd.Series(levels, dtype=str)
    return pd.Series(distinct.mask(distinct.isin(missing)).array.take(column.codes))


def _missing_in_text(column: Column, missing_words: set[str], state: ReadState) -> frozenset[str]:
    """Return the words that are missing values in a column of text."""
    name, options = column.name, state.options
    if name in options.types:
        return frozenset({""})
    if name in options.levels:
        # The model's levels decide, so that a row's result does not depend on the other rows.
        known = options.levels[name]
        kept = {*known, "NA"} if _are_country_codes(known) else set(known)
        return (MISSING | MISSING_OR_LEVEL) - kept | {""}
    missing = MISSING | missing_words
    if "NA" not in missing:
        return missing
    sample = map(to_text, column.distinct[:_SAMPLE_LEVELS].tolist())
    cells = list(dict.fromkeys([*state.first_cells.get(name, []), *sample]))[:_SAMPLE_LEVELS]
    state.first_cells[name] = cells
    others = [cell for cell in cells if cell not in missing]
    is_level = not others or _are_country_codes(others)
    if name in state.decided["meaning of NA"] or np.any(column.distinct == "NA"):
        state.decide("meaning of NA", name, "a level" if is_level else "a missing value")
    return missing - {"NA"} if is_level else missing


def _are_country_codes(cells: Collection[str]) -> bool:
    return 2 * sum(bool(_COUNTRY_CODE.fullmatch(cell)) for cell in cells) > len(cells)


def _respellings(counts: Counter[str] | None, missing: frozenset[str]) -> dict[str, str]:
    """Map levels that differ only in case, spacing or a full stop to the most common of them."""
    if counts is None:
        return {}
    usual: dict[str, str] = {}
    merged = {}
    # Ties are broken by spelling, so that the order of the rows does not matter.
    for level in sorted(counts.keys() - missing, key=lambda level: (-counts[level], level)):
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")
        if _GENOTYPE.fullmatch(key):
            key = level
        if usual.setdefault(key, level) != level:
            merged[level] = usual[key]
    return merged


def _merge_spellings(column: Column, levels: Any, missing: frozenset[str], state: ReadState) -> Any:
    """Return each level in its most common spelling, unless there are too many for a category."""
    earlier, counts = state.level_counts.get(column.name, Counter()), None
    if earlier is not None and len(levels) <= _MAX_LEVELS:
        levels, counts = list(levels), earlier.copy()
        for level, count in zip(levels, column.counts.tolist(), strict=True):
            counts[level] += count
        if len(counts) > _MAX_LEVELS:
            counts = None
    state.level_counts[column.name] = counts
    before, merged = _respellings(earlier, missing), _respellings(counts, missing)
    for level in earlier or ():
        if (was := before.get(level, level)) != (now := merged.get(level, level)):
            state.refuse_change("usual spelling", column.name, was, now)
    if not merged:
        return levels
    pairs = [f"{quote(old)} as {quote(new)}" for old, new in merged.items()]
    more = f" and {len(pairs) - 3:,} more like them" if len(pairs) > 3 else ""
    state.remarks.append(
        f"In column {column.name!r}, read {', '.join(pairs[:3])}{more}; "
        f"pass types={{{column.name!r}: 'text'}} to keep them apart."
    )
    return [merged.get(level, level) for level in levels]

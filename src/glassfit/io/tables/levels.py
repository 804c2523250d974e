"""Columns of text, and of true and false."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from glassfit.io.tables.cells import GAPS, GAPS_OR_LEVELS, Column, quote, spell
from glassfit.io.tables.file_conventions import Settled

TRUTHS = {"true": True, "false": False}
LOOSE_TRUTHS = (
    TRUTHS
    | dict.fromkeys(["yes", "y", "t", "1", "1.0"], True)
    | dict.fromkeys(["no", "n", "f", "0", "0.0"], False)
)

_MOST_LEVELS = 10_000
_PROBE = 500
_COUNTRY_CODE = re.compile(r"[A-Z]{2}")


def as_text(
    column: Column, gaps: frozenset[str], merge: bool, settled: Settled, remarks: list[str]
) -> pd.Series:
    """Return a column as strings, with the given words as gaps."""
    levels: Any = column.distinct if column.all_text else list(map(spell, column.cells))
    if merge:
        levels = _merge_spellings(column, levels, gaps, settled, remarks)
    distinct = pd.Series(levels, dtype=str)
    if (empty := distinct.isin(gaps)).any():
        distinct = distinct.mask(empty)
    # As many distinct cells as rows are the rows themselves, in order.
    return (
        distinct
        if len(levels) == len(column.codes)
        else pd.Series(distinct.array.take(column.codes))
    )


def gaps_in_text(column: Column, gap_words: set[str], settled: Settled) -> frozenset[str]:
    """Return the words that are gaps in a column of text, given how the file's numbers show one."""
    gaps = GAPS | gap_words
    if "NA" not in gaps:
        return gaps
    name = column.name
    cells = [*settled.first_cells.get(name, []), *map(spell, column.distinct[:_PROBE].tolist())]
    cells = settled.first_cells[name] = list(dict.fromkeys(cells))[:_PROBE]
    others = [cell for cell in cells if cell not in gaps]
    is_level = not others or _are_codes(others)
    if name in settled.taken["meaning of NA"] or (column.distinct == "NA").any():
        settled.take("meaning of NA", name, "a level" if is_level else "a gap")
    return gaps - {"NA"} if is_level else gaps


def gaps_beside(known: Collection[str]) -> frozenset[str]:
    """Return the gaps in a column whose levels a model knows, whatever the file's other rows."""
    return (GAPS | GAPS_OR_LEVELS) - {*known, *["NA"] * _are_codes(known)} | {""}


def _are_codes(cells: Collection[str]) -> bool:
    return 2 * sum(bool(_COUNTRY_CODE.fullmatch(cell)) for cell in cells) > len(cells)


def _respellings(counts: Counter[str] | None, gaps: frozenset[str]) -> dict[str, str]:
    """Map levels that differ only in case, spacing or a full stop to the commonest of them."""
    if counts is None:
        return {}
    usual: dict[str, str] = {}
    merged = {}
    # Ties go by spelling, so that the order of the rows does not matter.
    for level in sorted(counts.keys() - gaps, key=lambda level: (-counts[level], level)):
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")
        if usual.setdefault(key, level) != level:
            merged[level] = usual[key]
    return merged


def _merge_spellings(
    column: Column, levels: Any, gaps: frozenset[str], settled: Settled, remarks: list[str]
) -> Any:
    """Respell levels in their commonest way, unless the column has too many to be categories."""
    earlier, counts = settled.levels.get(column.name, Counter()), None
    if earlier is not None and len(levels) <= _MOST_LEVELS:
        levels, counts = list(levels), earlier.copy()
        for level, count in zip(levels, column.counts.tolist(), strict=True):
            counts[level] += count
        if len(counts) > _MOST_LEVELS:
            counts = None
    settled.levels[column.name] = counts
    before, merged = _respellings(earlier, gaps), _respellings(counts, gaps)
    for level in earlier or ():
        if (was := before.get(level, level)) != (now := merged.get(level, level)):
            settled.refuse("usual spelling", column.name, was, now)
    if merged:
        pairs = [f"{quote(old)} as {quote(new)}" for old, new in merged.items()]
        more = f" and {len(pairs) - 3:,} more like them" if len(pairs) > 3 else ""
        remarks.append(
            f"In column {column.name!r}, read {', '.join(pairs[:3])}{more}; "
            f"pass types={{{column.name!r}: 'text'}} to keep them apart."
        )
        return [merged.get(level, level) for level in levels]
    return levels


def as_booleans(column: Column) -> pd.Series:
    """Return a column as booleans, with a gap for any other cell."""
    truths = [LOOSE_TRUTHS.get(spell(cell).lower()) for cell in column.cells]
    if None in truths:
        return pd.Series(pd.array(truths, dtype="boolean").take(column.codes))
    return pd.Series(np.array(truths, dtype=bool)[column.codes])

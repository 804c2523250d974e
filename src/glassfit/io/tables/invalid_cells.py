"""Cells that do not have the type of their column, such as a word among numbers."""

import numpy as np
from numpy.typing import NDArray

from glassfit.errors import GlassfitError, counted
from glassfit.io.tables.cells import Column, is_clearly_missing, is_missing
from glassfit.io.tables.read_state import ReadState


def keeps_type(column: Column, valid: NDArray[np.bool_], kind: str, state: ReadState) -> bool:
    """Return whether a column keeps the type `kind`, with its other cells as missing values.

    `valid` marks the distinct cells of that type. With many words among the others, the column is
    text, and the result is False. A few words are probably mistakes, and raise an error unless
    the type is forced.
    """
    if valid.all():
        return True
    name, counts, options = column.name, column.counts, state.options
    words = ~valid & ~column.where(is_missing)
    count, valid_count = int(counts[words].sum()), counts[valid].sum()
    if count and name not in options.types:
        are_few = words.sum() <= 3 or 9 * count <= valid_count
        if name not in options.hints and (count > valid_count or not are_few):
            if count < valid_count:
                state.remarks.append(
                    f"Column {name!r} is read as text, because it mixes {kind}s with values "
                    f"such as {column.describe_first(words)}."
                )
            return False
        others = f", like {counted(count - 1, 'other cell')}" if count > 1 else ""
        as_text = "" if name in options.hints else f", or types={{{name!r}: 'text'}} to keep them"
        raise GlassfitError(
            f"Column {name!r} holds {kind}s, but {column.describe_first(words)} is not one"
            f"{others}. Pass types={{{name!r}: {kind!r}}} to read such cells as missing{as_text}."
            + column.skipping(words),
            option="types",
        )
    if (unclear := ~valid & ~column.where(is_clearly_missing)).any():
        state.remarks.append(
            f"In column {name!r}, read {counted(int(counts[unclear].sum()), 'cell')} without a "
            f"{kind} as missing, starting with {column.describe_first(unclear)}."
        )
    return True

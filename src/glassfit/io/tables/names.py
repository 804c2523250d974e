"""Column names: making them distinct, and dropping columns that a program added when saving."""

from dataclasses import replace

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.io.tables.cells import Cells, Grid, are_unparsed, to_text
from glassfit.io.tables.read_state import ReadState


def name_columns(grid: Grid, state: ReadState) -> Grid:
    """Name the unnamed columns, or leave them out if they are empty or only count the rows."""
    options, remarks, has_header = state.options, state.remarks, state.options.header is not False
    kept: dict[str, Cells] = {}
    for position, (name, cells) in enumerate(zip(grid.names, grid.columns, strict=True), 1):
        if not name:
            name = f"column_{position}"
            is_last = position == len(grid.names)
            if not options.kind_of(name):
                was_data = state.decided["role"].get(name) == "data"
                is_empty = (has_header or is_last) and not was_data and _is_empty(cells)
                is_count = has_header and position == 1 and _counts_rows(cells, state.rows)
                role = "empty" if is_empty else "row count" if is_count else "data"
                state.decide("role", name, role)
                if is_count:
                    remarks.append("Left out the first column: it has no name and counts the rows.")
                if is_empty or is_count:
                    continue
            if has_header:
                remarks.append(f"Column {position} has no name, so it is called {name!r}.")
        if name in kept:
            name = _rename_duplicate(name, position, [*kept, *grid.names], state)
        kept[name] = cells
    options.check_names(list(kept))
    return replace(grid, names=list(kept), columns=list(kept.values()))


def _rename_duplicate(name: str, position: int, taken: list[str], state: ReadState) -> str:
    options = state.options
    spare = next(new for n in range(2, len(taken) + 2) if (new := f"{name}_{n}") not in taken)
    is_unused = options.hints and name not in options.hints
    if not options.header and not is_unused:
        raise GlassfitError(
            f"Column {position} has the name {name!r}, like an earlier column. Rename it, or pass "
            f"header=True to read it as {spare!r}.",
            option="header",
        )
    state.remarks.append(f"Column {position} repeats the name {name!r}, so it is called {spare!r}.")
    return spare


def _is_empty(cells: Cells) -> bool:
    if not are_unparsed(cells):
        return bool(np.isnan(cells).all())
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)


def _counts_rows(cells: Cells, before: int) -> bool:
    """Return whether the cells count from 0, as pandas does, or from 1, as R does."""
    starts = (before, before + 1)
    if not are_unparsed(cells):
        return any(np.all(cells == np.arange(len(cells)) + start) for start in starts)
    return any(
        all(to_text(cell).strip() == str(row) for row, cell in enumerate(cells.tolist(), start))
        for start in starts
    )

"""Checks of the targets and exposures that a model with the log link is given."""

import numpy as np

from glassfit.core.columns import Numeric
from glassfit.core.errors import GlassfitError, counted
from glassfit.core.estimator import Training
from glassfit.core.formatting import format_value
from glassfit.core.intake import Name, row_label
from glassfit.core.schema import Table
from glassfit.numerics.arrays import Bools, Floats


def _refuse(bad: Bools, values: Floats, table: Table, need: str, remedy: str) -> None:
    if bad.any():
        first = int(bad.argmax())
        found = "none" if np.isnan(values[first]) else format_value(values[first])
        raise GlassfitError(
            f"{need}, but {row_label(table.frame.index, first)} has {found} "
            f"({counted(int(bad.sum()), 'row')} in all). {remedy}"
        )


def check_target(training: Training, weights: Floats, family: str, estimate: bool) -> None:
    """Refuse targets that the family cannot produce; `estimate` allows rates for Poisson."""
    y, table = training.y, training.table
    need = f"The {family} family needs {training.target.name!r} to be"
    _refuse(y < 0, y, table, f"{need} free of negative values", "Use family='gaussian'.")
    if family == "gamma":
        _refuse(y == 0, y, table, f"{need} above zero", "family='tweedie' allows zeros.")
    if not estimate:
        remedy = "For a rate, give the count and an exposure; or use dispersion='estimate'."
        _refuse(np.abs(y - y.round()) > 1e-9, y, table, f"{need} whole counts", remedy)
    if not weights @ y:
        raise GlassfitError(f"{need} above zero in some row, but it is constant at zero.")


def check_exposure(table: Table, name: Name) -> int:
    """Refuse exposures that have no logarithm, and return their column's position."""
    schema = table.schema
    j = schema.used.index(name) if name in schema.used else None
    column = None if j is None else schema.columns[j]
    if j is None or not isinstance(column, Numeric) or "date" in column.unit:
        raise GlassfitError(f"The exposure {name!r} must hold numbers or durations.", "exposure")
    cells = table.cells[j]
    need = f"The exposure {name!r} must be above zero"
    _refuse(~(cells > 0), cells, table, need, "Correct those rows or leave them out.")
    return j

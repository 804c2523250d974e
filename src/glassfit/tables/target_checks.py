"""Check the target and the exposure of a model with a link function."""

from collections.abc import Callable

import numpy as np

from glassfit.errors import GlassfitError, counted
from glassfit.numerics.arrays import Bools, Floats
from glassfit.tables.columns import Numeric
from glassfit.tables.conversion import Name, row_label
from glassfit.tables.formatting import format_value
from glassfit.tables.partitions.training_parts import InvalidRows, TrainingParts
from glassfit.tables.schema import Schema, Table
from glassfit.tables.target import NumericTarget


def _faults(bad: Bools, values: Floats, table: Table) -> InvalidRows:
    def describe(row: int) -> str:
        found = "a missing value" if np.isnan(values[row]) else format_value(values[row])
        return f"{row_label(table.frame.index, row)} has {found}"

    return InvalidRows.among(bad, describe)


def _refuse(faults: InvalidRows, rule: str, remedy: str) -> None:
    if faults.rows:
        raise GlassfitError(
            f"{rule}, but {faults.first} ({counted(faults.rows, 'row')} in all). {remedy}"
        )


def check_inputs(
    training: TrainingParts, family: str | None, estimate_dispersion: bool, exposure: Name | None
) -> int | None:
    """Refuse values that the family cannot take, in one pass, and return the exposure's position.

    A Poisson target must be whole numbers unless the dispersion is estimated. `family` is None if
    it is yet to be chosen, and only the exposure calls for the log link.
    """

    def targets(bad: Callable[[Floats], Bools]) -> Callable[[], InvalidRows]:
        return training.parts.defer(lambda p: _faults(bad(p.y), p.y, p.table), InvalidRows.merge)

    subject = f"The {family} family" if family else "A model with an exposure"
    need = f"{subject} needs {training.target.name!r} to be"
    remedy = "Use family='gaussian'." if family else "Correct those rows, or use no exposure."
    checks = [(targets(lambda y: y < 0), f"{need} free of negative values", remedy)]
    if family == "gamma":
        zeros = targets(lambda y: y == 0)
        checks.append((zeros, f"{need} above zero", "Use family='tweedie' to allow zeros."))
    if not estimate_dispersion:
        remedy = "To model a rate, use the count and an exposure, or set dispersion='estimate'."
        if family == "negative_binomial":
            remedy = "To model a rate, use the count and an exposure. Or use family='tweedie'."
        fractions = targets(lambda y: np.abs(y - y.round()) > 1e-9)
        checks.append((fractions, f"{need} whole counts", remedy))
    position = None
    if exposure is not None:
        position = j = _exposure_column(training.schema, exposure)
        unusable = training.parts.defer(
            lambda part: _bad_exposures(part.table, j), InvalidRows.merge
        )
        checks.append((unusable, *_exposure_rule(exposure)))
    for faults, rule, remedy in checks:
        _refuse(faults(), rule, remedy)
    assert isinstance(training.target, NumericTarget)
    if not training.target.mean:
        raise GlassfitError(f"{need} above zero in some row, but it is constant at zero.")
    return position


def check_proportions(training: TrainingParts) -> None:
    """Refuse a target that the binomial family cannot take."""
    need = f"The binomial family needs {training.target.name!r} to be"
    outside = training.parts.fold(
        lambda part: _faults((part.y < 0) | (part.y > 1), part.y, part.table), InvalidRows.merge
    )
    remedy = "Divide the successes by the trials, and pass the trials as sample_weight."
    _refuse(outside, f"{need} a proportion from 0 to 1", remedy)
    assert isinstance(training.target, NumericTarget)
    if not 0 < (mean := training.target.mean) < 1:
        raise GlassfitError(f"{need} different from {mean:g} in some row, but it is constant.")


def check_exposure(table: Table, position: int) -> None:
    """Refuse new rows whose exposure, the column at `position`, is missing or not above zero."""
    _refuse(_bad_exposures(table, position), *_exposure_rule(table.schema.used[position]))


def _exposure_column(schema: Schema, name: Name) -> int:
    j = schema.used.index(name) if name in schema.used else None
    column = None if j is None else schema.columns[j]
    if j is None or not isinstance(column, Numeric) or "date" in column.unit:
        raise GlassfitError(f"The exposure {name!r} must hold numbers or durations.", "exposure")
    return j


def _bad_exposures(table: Table, position: int) -> InvalidRows:
    return _faults(~(table.cells[position] > 0), table.cells[position], table)


def _exposure_rule(name: Name) -> tuple[str, str]:
    return f"The exposure {name!r} must be above zero", "Correct those rows or leave them out."

"""Bind a variable's steps to the training rows: their columns, levels, dates and statistics."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, counted, did_you_mean
from glassfit.numerics.arrays import Floats
from glassfit.numerics.parts import Parts, Whole, add_each
from glassfit.tables.columns import UNSEEN, Categorical, Column, Numeric
from glassfit.tables.conversion import row_label
from glassfit.tables.formulas.arithmetic import (
    CONDITIONS,
    OPERANDS,
    STATISTICS,
    Step,
    Steps,
    columns_in,
    number_step,
)
from glassfit.tables.formulas.expressions import Value
from glassfit.tables.formulas.factors import Number
from glassfit.tables.formulas.variables import Variable
from glassfit.tables.partitions.training_parts import InvalidRows, Part, TrainingParts

_NO_LEVEL = UNSEEN - 1


def level_position(column: Categorical, value: Value) -> int:
    """Return the position of the level that a formula names, or `UNSEEN`."""
    return int(column.code(pd.Series([value], dtype=object))[0])


def no_such_level(column: Categorical, value: Value) -> str:
    """Return the sentences that say that a formula names an unknown level."""
    shown = value if isinstance(value, str) else f"{value:g}"
    return f"Column {column.name!r} has no level {shown!r}. {did_you_mean(shown, column.labels)}"


class StepBinder:
    """Binds steps to the training rows. `numeric` has the columns that `C()` made categories."""

    def __init__(self, training: TrainingParts, numeric: set[int]) -> None:
        self.training, self.columns = training, training.schema.columns
        used = {name: j for j, name in enumerate(training.schema.used)}
        self.positions = [used.get(name) for name in training.schema.names]
        self.numeric = {self.positions[j] for j in numeric}

    def position(self, given: int) -> int:
        """Return where a column of the user's table is in the schema."""
        if (j := self.positions[given]) is None:
            name = self.training.schema.names[given]
            raise GlassfitError(f"The formula needs the column {name!r}, which was left out.")
        return j

    def has_numbers(self, j: int) -> bool:
        """Return whether a column holds numbers, even if `C()` made a category of it."""
        column = self.columns[j]
        if isinstance(column, Numeric):
            return True
        kinds = {type(level) for level in column.levels if level is not None}
        return j in self.numeric and kinds <= {int, float}

    def number(self, variable: Variable) -> Number:
        """Return a variable's arithmetic, with nothing left to look up or to learn."""
        stack: list[Steps] = []
        for step in variable.steps:
            operands = [stack.pop() for _ in range(OPERANDS[step.operation])][::-1]
            if step.operation == "column":
                step = replace(step, column=self.position(step.column))
            compares = step.operation in CONDITIONS and len(operands) == 2
            if compares and (found := self._comparison(step, *operands)):
                stack.append(found)
                continue
            steps = tuple(s for own in operands for s in self._as_numbers(own, variable.name))
            if step.operation in STATISTICS:
                value = statistic(step.operation, Number(variable.name, steps), self.training)
                stack.append((number_step(value),))
            else:
                stack.append((*steps, step))
        steps = self._as_numbers(stack[0], variable.name)
        if not columns_in(steps):
            raise GlassfitError(f"The term {variable.name} is the same in every row.")
        return Number(variable.name, steps)

    def _column(self, steps: Steps) -> Column | None:
        alone = len(steps) == 1 and steps[0].operation == "column"
        return self.columns[steps[0].column] if alone else None

    def _comparison(self, step: Step, left: Steps, right: Steps) -> Steps:
        """Bind the comparison of a column with a level or a date. Return () for any other."""
        turned = self._column(left) is None
        own, (other, *rest) = (right, left) if turned else (left, right)
        column = self._column(own)
        if column is None or rest or other.operation not in ("text", "number"):
            return ()
        value: Value = other.text if other.operation == "text" else other.number
        if isinstance(column, Categorical) and step.operation in ("equal", "not_equal"):
            if (coded := float(level_position(column, value))) == UNSEEN:
                coded = _NO_LEVEL
                self.training.caution(f"{no_such_level(column, value)} No row is equal to it.")
        elif isinstance(column, Numeric) and column.unit != "number":
            coded = _date(column, value)
        elif isinstance(column, Numeric) and column.precision > 1e-10 and other.operation != "text":
            with np.errstate(over="ignore"):  # in float32, 0.1 is slightly over a tenth
                coded = float(np.float32(value))
        else:
            return ()
        return (number_step(coded), *own, step) if turned else (*own, number_step(coded), step)

    def _as_numbers(self, steps: Steps, term: str) -> Steps:
        """Return an operand as numbers. Booleans count as 0 and 1."""
        if steps[-1].operation == "text":
            raise GlassfitError(
                f"In {term}, the text {steps[-1].text!r} can only be compared with a column of "
                "dates, or with a category by ==, != or %in%."
            )
        if not isinstance(column := self._column(steps), Categorical):
            return steps
        levels = [level for level in column.levels if level is not None]
        if self.has_numbers(steps[0].column) or all(isinstance(level, bool) for level in levels):
            return (*steps, Step("lookup", numbers=tuple(map(float, levels))))
        raise GlassfitError(
            f"{term} needs numbers, but {column.name!r} is a category. For an interaction with "
            "another column, use : or * outside I(). To test for a level, use == or %in%."
        )


def _date(column: Numeric, value: Value) -> float:
    try:
        if isinstance(value, str) and column.unit == "duration":
            return float(column.code(pd.Series([pd.Timedelta(value)]))[0])
        if isinstance(value, str) or column.unit != "duration":
            return float(column.code(pd.Series([value], dtype=object))[0])
    except ValueError:
        zone = "T00:00Z" * (column.unit == "zoned date")
        example = "2 days" if column.unit == "duration" else f"2020-12-31{zone}"
        raise GlassfitError(
            f'Compare column {column.name!r} with a text such as "{example}", not with {value!r}.'
        ) from None
    return value


def values_of(number: Number, part: Part) -> Floats:
    """Return a number's value in each row of a part."""
    return number.evaluate(part.table.schema.columns, number.cells(part.table))[0]


def observed_values(number: Number, training: TrainingParts) -> Parts[Floats]:
    """Return a number's values in the training rows in which none of its columns is missing."""
    return training.parts.map(partial(_observed, number))


def _observed(number: Number, part: Part) -> Floats:
    missing = np.isnan(list(number.cells(part.table).values())).any(axis=0)
    return values_of(number, part)[~missing]


def check_defined(numbers: list[Number], training: TrainingParts) -> None:
    """Raise an error if some arithmetic has no finite value in a training row."""
    checks = [
        training.parts.defer(partial(_undefined_rows, number), InvalidRows.merge)
        for number in numbers
        if len(number.steps) > 1
    ]
    for check in checks:
        if (faults := check()).rows:
            raise GlassfitError(
                f"{faults.first} ({counted(faults.rows, 'row')} in all). Change the term, or leave "
                "those rows out."
            )


def _undefined_rows(number: Number, part: Part) -> InvalidRows:
    def describe(row: int) -> str:
        text = number.describe_undefined(part.table.schema.columns, number.cells(part.table), row)
        return f"{text}, in {row_label(part.table.frame.index, row)}"

    return InvalidRows.among(np.isnan(values_of(number, part)), describe)


def statistic(name: str, number: Number, training: TrainingParts) -> float:
    """Return one of `STATISTICS` for the training rows. As in R, it ignores sample weights."""
    if not number.owners:
        raise GlassfitError(f"In {number.name}, a statistic such as the mean needs a column.")
    check_defined([number], training)
    return summarise(name, observed_values(number, training), number.name)


def summarise(name: str, values: Parts[Floats], term: str) -> float:
    """Return one of `STATISTICS` for some values, which belong to a `term`."""
    if name == "median":
        return float(np.median(in_memory(values, f"The median in {term}", "Write its value.")))
    if name == "min":
        return float(values.fold(lambda x: x.min(initial=np.inf), min))
    if name == "max":
        return float(values.fold(lambda x: x.max(initial=-np.inf), max))
    count, total = values.fold(lambda x: (len(x), x.sum()), add_each)
    mean = float(total / count) if count else np.nan
    if name == "mean":
        return mean
    with np.errstate(over="ignore"):
        squares = values.fold(lambda x: ((x - mean) ** 2).sum(), np.add)
    if not count * (4 * np.finfo(float).eps * mean) ** 2 < squares < np.inf:
        raise GlassfitError(f"{term} needs a standard deviation, but it is zero or too large.")
    return float(np.sqrt(squares / (count - (name == "sd"))))


def in_memory(values: Parts[Floats], what: str, remedy: str) -> Floats:
    """Return all the values for a quantile, or refuse if they are in partitions."""
    if not isinstance(values, Whole):
        raise GlassfitError(f"{what} cannot be computed from partitions. {remedy}")
    found: Floats = values.part
    return found

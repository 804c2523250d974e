"""What curves, interactions, marginal effects and `what_would_change` read from their arguments."""

from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.fitted_model import FittedModel, is_glassfit_model
from glassfit.core.model_output import ModelOutput
from glassfit.errors import GlassfitError, did_you_mean, listing
from glassfit.numerics.arrays import Bools, Floats
from glassfit.tables.columns import Cells, Column, Numeric
from glassfit.tables.schema import Schema, Table
from glassfit.tables.target import Classes


def own_model(model: Any, function: str) -> FittedModel:
    """Return the view of a fitted model, which must be one of this library's."""
    if not is_glassfit_model(model):
        raise GlassfitError(f"{function} needs a glassfit model, not a {type(model).__name__}.")
    return FittedModel(model)


def column_position(schema: Schema, name: Any, option: str) -> int:
    """Return the position among the model's columns of one that is given by name or position."""
    names, used = list(map(str, schema.names)), list(map(str, schema.used))
    by_position = isinstance(name, int | np.integer) and 0 <= name < len(names)
    text = names[name] if by_position and str(name) not in names else str(name)
    if text in used:
        return used.index(text)
    if text in names:
        raise GlassfitError(f"The model does not use the column {text!r}.", option)
    raise GlassfitError(f"The model has no column {name!r}. {did_you_mean(name, used)}", option)


def code_values(column: Column, values: Any, option: str) -> Floats:
    """Code some values of one column."""
    try:
        table = Schema((column.name,), True, (column,)).code(_as_frame(column, values), option)
    except GlassfitError as error:
        raise GlassfitError(f"In {option}: {error}", option) from error
    return table.values()[:, 0]


def _as_frame(column: Column, values: Any) -> pd.DataFrame:
    series = pd.Series(values)
    if isinstance(column, Numeric) and column.unit != "number" and series.dtype.kind not in "mM":
        # A bound such as "2024-01-31" or "30 days" is meant in the column's own type.
        try:
            if series.map(lambda value: isinstance(value, str)).all():
                series = (
                    pd.to_timedelta(series)
                    if column.unit == "duration"
                    else pd.to_datetime(series, format="ISO8601", utc=column.unit == "zoned date")
                )
        except ValueError:
            pass  # coding the text names the value that cannot be read
    return series.to_frame(column.name)


def is_whole(column: Numeric, cells: Cells | None = None) -> bool:
    """Return whether a column holds whole numbers. An old model does not know, so ask new cells."""
    if column.whole is not None:
        return column.whole
    if cells is None or np.isnan(cells).all():
        return False
    seen = np.r_[column.low, column.high, cells]
    return not (seen > np.floor(seen)).any()


def class_position(model: FittedModel, target_class: Any) -> int | None:
    """Return the position of the class that a question is about, or None for a numeric target."""
    target = model.target
    if not isinstance(target, Classes):
        if target_class is not None:
            raise GlassfitError(f"{model.model_class.name} has no classes.", "target_class")
        return None
    if target_class is not None:
        return target.position(target_class)
    if model.positive_class is None:
        raise GlassfitError(
            f"Each class has its own answer. Set target_class to one of {listing(target.labels)}.",
            "target_class",
        )
    return model.positive_class


def link_option(model: FittedModel, scale: Any, position: int | None) -> ModelOutput:
    """Return the output on the scale that is asked for, by default the model's own."""
    response = model.output(None, position)
    if scale is None and response.own == response.scale:
        return response
    return model.output("link" if scale is None else scale, position)


def output_name(model: FittedModel, output: ModelOutput) -> str:
    """Name an output in words, such as "price" or "the probability of churn = yes"."""
    target = model.target
    if isinstance(target, Classes) and output.target_class is not None:
        return f"the {output.scale} of {target.name} = {target.shown[output.target_class]}"
    if output.scale == "log":
        return f"log({target.name})"
    return target.name if output.scale == "target" else f"the {output.scale} of {target.name}"


def code_rows(model: FittedModel, X: Any) -> Table:
    """Code a table, which must have rows."""
    table = model.code(X)
    if not len(table):
        raise GlassfitError("X is empty: it has no rows.", "X")
    return table


def predictable(model: FittedModel, table: Table) -> Bools:
    """Mark the rows that have a prediction. Coding them has already warned of the others."""
    kept = np.ones(len(table), dtype=bool)
    if model.terms is not None:
        kept[[row for row, _ in model.terms.undefined(table)]] = False
    if not kept.any():
        raise GlassfitError("No row of X has a prediction.", "X")
    return kept


def shuffled(rows: Floats) -> Floats:
    """Return coded rows in a random order that does not depend on the order in which they came."""
    return rows[np.lexsort(rows.T[::-1])[np.random.default_rng(0).permutation(len(rows))]]

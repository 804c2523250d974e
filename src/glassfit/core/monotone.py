"""The `monotone` option: reading it, and the summary's account of what it did and what it cost.

A *sign* is 1 if the output must never fall as a column rises, −1 if it must never rise, and 0 if
it is free. The output is a regressor's prediction, or the probability of the second class.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from glassfit.core.options import column_option
from glassfit.errors import GlassfitError, listing
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.paired_test import paired_difference
from glassfit.tables.columns import Categorical
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import format_number
from glassfit.tables.schema import Schema, find_columns
from glassfit.tables.target import Classes, Target
from glassfit.tables.training import Training

Monotone: TypeAlias = Mapping[Any, int] | None
Loss: TypeAlias = Literal["RMSE", "log loss", "Brier score"]

_NOTABLE_COST, _NEGLIGIBLE_COST = 0.05, 0.0005
_TWIN_ROWS, _TWIN_CORRELATION = 2_000, 0.99


def read_signs(
    monotone: Any, schema: Schema, target: Target, exposure: Any = None, cluster: Any = None
) -> tuple[int, ...]:
    """Return the sign of each of the schema's columns, or nothing if none is constrained."""
    wanted = _by_name(monotone, schema.names)
    if not wanted:
        return ()
    if isinstance(target, Classes) and len(target.labels) > 2:
        raise _refusal(
            f"monotone needs a numeric target or two classes, but {target.name!r} has "
            f"{len(target.labels)} classes."
        )
    columns = dict(zip(schema.used, schema.columns, strict=True))
    for name, sign in wanted.items():
        if name == column_option("cluster", cluster, schema.names):
            raise _refusal(f"monotone names {name!r}, which is the cluster and not a feature.")
        if name not in columns:
            raise _refusal(
                f"monotone names {name!r}, which the model leaves out. A constraint needs a "
                "numeric column that the model uses."
            )
        if isinstance(columns[name], Categorical):
            raise _refusal(
                f"monotone names {name!r}, which is a category. If its levels have an order, "
                "convert them to numbers first."
            )
        if sign < 0 and name == column_option("exposure", exposure, schema.names):
            raise _refusal(
                f"The prediction is proportional to the exposure {name!r}, so monotone cannot make "
                "it fall."
            )
    return tuple(wanted.get(name, 0) for name in schema.used)


def _by_name(monotone: Any, names: tuple[Name, ...]) -> dict[Name, int]:
    if not isinstance(monotone, Mapping | None):
        raise _refusal(
            "monotone must be a dict of columns and signs, such as {'income': 1, 'debt': -1}, not "
            f"a {type(monotone).__name__}."
        )
    signs: dict[Name, int] = {}
    for key, sign in (monotone or {}).items():
        (name,) = find_columns([key], names, "monotone")
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (1, 0, -1):
            raise _refusal(
                f"The sign of {name!r} in monotone must be 1 (increasing), -1 (decreasing) or 0 "
                f"(free), not {sign!r}."
            )
        if signs.setdefault(name, int(float(sign))) != sign:
            raise _refusal(f"monotone gives {name!r} two different signs.")
    return {name: sign for name, sign in signs.items() if sign}


def _refusal(text: str) -> GlassfitError:
    return GlassfitError(text, "monotone")


def warn_of_twins(training: Training) -> None:
    """Warn of a free column that ranks the rows as a constrained one does, and can replace it."""
    schema, signs = training.table.schema, np.array(training.signs)
    if not signs.any():
        return
    numbers = np.flatnonzero([not isinstance(column, Categorical) for column in schema.columns])
    values = training.table.values(slice(None, None, len(training.y) // _TWIN_ROWS + 1))
    ranks = pd.DataFrame(values[:, numbers]).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    units = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    for k in np.flatnonzero(signs[numbers]):
        alike = (np.abs(units[:, k] @ units) > _TWIN_CORRELATION) & (signs[numbers] == 0)
        if twins := [schema.used[j] for j in numbers[alike]]:
            training.caution(
                f"{schema.used[numbers[k]]!r} has a monotone constraint, but almost the same "
                f"information is in {listing(twins)}, without one. When they change together, the "
                "output can still move the wrong way. Constrain both, or leave one out."
            )


def _output_text(target: Target) -> str:
    if isinstance(target, Classes):
        return f"the probability of {target.name} = {target.shown[1]}"
    return "the prediction"


def constraints_text(schema: Schema, target: Target, signs: tuple[int, ...]) -> str:
    """Return a statement of the guarantee."""
    clauses = []
    for sign, verb in ((1, "falls"), (-1, "rises")):
        if names := [name for name, own in zip(schema.used, signs, strict=True) if own == sign]:
            subject = "any of " * (len(names) > 1) + listing(names, len(names))
            clauses.append(f"never {verb} as {subject} rises")
    text = f"For every row and every value, {_output_text(target)} {', and '.join(clauses)}."
    if isinstance(target, Classes) and target.positive == 0:
        text += f" The probability of the positive class, {target.shown[0]}, moves the other way."
    return text


class Cost(NamedTuple):
    """A sentence on what the constraints cost, and whether that is large and beyond chance."""

    text: str
    notable: bool = False


def measure_cost(loss: Loss, constrained: Floats, free: Floats, groups: Ints | None = None) -> Cost:
    """Compare each row's held-out loss with and without the constraints. An RMSE takes squares."""
    root = loss == "RMSE"
    if len(free) < 2 or not free.any():
        return Cost("The cost in held-out loss could not be measured.")
    after, before = (float(each.mean() ** (0.5 if root else 1)) for each in (constrained, free))
    cost = after / before - 1
    verdict = f"a cost of {cost:.1%}" if cost >= _NEGLIGIBLE_COST else "so they cost nothing"
    clear = paired_difference(constrained, free, root=root, groups=groups).lower > 0
    return Cost(
        f"The held-out {loss} is {format_number(after)} with the constraints and "
        f"{format_number(before)} without them, {verdict}.",
        bool(clear and cost > _NOTABLE_COST),
    )


def remark_on_constraints(training: Training, method: str, cost: Cost, *details: str) -> None:
    """Add to the summary the guarantee, how it was met and what it cost. Warn of a large cost."""
    guarantee = constraints_text(training.table.schema, training.target, training.signs)
    lead = "The model has monotone constraints."
    training.remark(" ".join([lead, guarantee, method, cost.text, *details]))
    if cost.notable:
        training.caution(
            f"The monotone constraints clearly make the model less accurate. {cost.text} Check the "
            f"signs against a fit without them: 1 means that {_output_text(training.target)} "
            "never falls as the column rises."
        )

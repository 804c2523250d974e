"""The `monotone` option: reading it, and the summary's account of what it did and what it cost.

A *sign* is 1 if the output must never fall as a column rises, −1 if it must never rise, and 0 if
it is free. The output is a regressor's prediction, or the probability of the second class.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, TypeAlias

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

_NOTABLE_COST, _NEGLIGIBLE_COST = 0.02, 0.0005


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
            f"{monotone!r}."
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


def constraints_text(schema: Schema, target: Target, signs: tuple[int, ...]) -> str:
    """Return a sentence that states the guarantee."""
    output = "the prediction"
    if isinstance(target, Classes):
        output = f"the probability of {target.name} = {target.shown[1]}"
    clauses = []
    for sign, verb in ((1, "falls"), (-1, "rises")):
        if names := [name for name, own in zip(schema.used, signs, strict=True) if own == sign]:
            subject = "any of " * (len(names) > 1) + listing(names, len(names))
            clauses.append(f"never {verb} as {subject} rises")
    return f"For every row and every value, {output} {', and '.join(clauses)}."


def cost_text(loss: Loss, constrained: Floats, free: Floats, groups: Ints | None = None) -> str:
    """Compare each row's held-out loss with and without the constraints. An RMSE takes squares."""
    root = loss == "RMSE"
    if len(free) < 2 or not free.any():
        return "The cost in held-out loss could not be measured."
    after, before = (float(each.mean() ** (0.5 if root else 1)) for each in (constrained, free))
    cost = after / before - 1
    verdict = f"a cost of {cost:.1%}" if cost >= _NEGLIGIBLE_COST else "so they cost nothing"
    text = (
        f"The held-out {loss} is {format_number(after)} with the constraints and "
        f"{format_number(before)} without them, {verdict}."
    )
    clear = paired_difference(constrained, free, root=root, groups=groups).lower > 0
    if clear and cost > _NOTABLE_COST:
        text += " That is more than chance, so check the signs against a fit without constraints."
    return text


def remark_on_constraints(training: Training, *sentences: str) -> None:
    """Add the guarantee to the summary, followed by how it was met and what it cost."""
    guarantee = constraints_text(training.table.schema, training.target, training.signs)
    training.remark(" ".join(["The model has monotone constraints.", guarantee, *sentences]))

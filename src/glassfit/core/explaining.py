"""The work of `explain`: choosing the method, and joining the batches into an `Explanation`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from glassfit.core.breakdown import Breakdown, Request, Uncertainty, join_breakdowns
from glassfit.core.column_groups import ColumnGroups
from glassfit.core.explanation import Explanation, Scale
from glassfit.core.options import check_choice
from glassfit.core.references import as_rows, average_row
from glassfit.core.scales import ScaleOption, conversion_text
from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats
from glassfit.tables.conversion import Name
from glassfit.tables.size_limits import check_cells
from glassfit.tables.target import Classes

if TYPE_CHECKING:
    from glassfit.core.estimator import Estimator


def explain_rows(
    model: "Estimator[Any]",
    X: Any,
    depth: Uncertainty,
    reference: Any,
    target_class: Any,
    scale: ScaleOption | None,
    method: str,
    groups: Mapping[Name, Sequence[Name]] | None,
) -> Explanation:
    """Explain some rows. `Estimator.explain` describes the arguments."""
    check_choice("method", method, ("auto", "shapley"))
    table, target = model._code(X), model._fitted.target
    references, used = _code_references(model, reference), table.schema.used
    has_own = reference is None or (len(references) == 1 and model._takes_any_reference)
    is_shapley = model._explains_by_shapley and not groups
    # A model without columns, such as y ~ 1, has the same empty explanation by every method.
    shapley = bool(used) and ((method == "shapley" and not is_shapley) or not has_own)
    explained = used if shapley else [used[j] for j in model._explained_columns()]
    grouped = ColumnGroups.of(groups, table.schema, explained)
    if depth == "covariance":
        check_cells(
            len(table), len(grouped) ** 2, "The covariances", "Explain fewer rows at a time."
        )
    position = None
    if target_class is not None:
        if not isinstance(target, Classes):
            raise GlassfitError(f"{type(model).__name__} has no classes.", "target_class")
        position = target.position(target_class)
    request, chosen = Request(references[0], depth, position), model._chosen_scale(scale)
    if shapley:
        work, text = model._shapley_values(request, chosen, grouped, references)
    else:
        work = partial(_own_breakdown, model, request, chosen, grouped)
        text = model._fitted_method() + conversion_text(model._scale(), chosen)
    parts = model._over_batches(table, "explaining", lambda rows, _: work(rows), heavy=True)
    return Explanation(
        **join_breakdowns(parts, table, grouped),
        reference=grouped.reference(table.schema.decode(average_row(table.schema, references))),
        reference_rows=len(references),
        target=target.name,
        scale=chosen,
        method=f"{text} {model._scale_note()}".rstrip(),
        notes=model._notes(table),
        degrees_of_freedom=model._degrees_of_freedom(),
    )


def _own_breakdown(
    model: "Estimator[Any]", request: Request, scale: Scale, groups: ColumnGroups, values: Floats
) -> Breakdown:
    """Return the model's own explanation of a batch, on a scale and in groups."""
    full = request.uncertainty == "covariance"
    if groups.changes_columns and request.uncertainty == "std":
        request = replace(request, uncertainty="covariance")
    part = model._breakdown(values, request)
    part = part if scale == model._scale() else model._through_link(part, values, request)
    return groups.summed(part, full) if groups.changes_columns else part


def _code_references(model: "Estimator[Any]", reference: Any) -> Floats:
    if reference is None:
        return model._reference()[None, :]
    table = model._code(as_rows(reference))
    if not len(table):
        raise GlassfitError("The reference table is empty.", "reference")
    return table.values()

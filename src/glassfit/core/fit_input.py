"""Reading the arguments of `fit`, in memory or in partitions, as a model asks for them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from glassfit.core.monotone import read_signs, warn_of_twins
from glassfit.errors import counted
from glassfit.tables.columns import with_categories
from glassfit.tables.conversion import Name, as_frame, as_series, as_weights, target_name
from glassfit.tables.fit_weights import FitWeights
from glassfit.tables.partitions.sources import Partitions, is_partitioned, open_partitions
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.row_groups import with_row_groups
from glassfit.tables.schema_inference import infer_table
from glassfit.tables.size_limits import check_rows
from glassfit.tables.training import Training

if TYPE_CHECKING:
    from glassfit.core.estimator import Estimator


@dataclass(frozen=True)
class FitInput:
    """The training rows, after the model's row rules.

    `in_memory` has the same rows, unless they are in partitions or the rules changed them. `y` is
    the target as it was given, without any rows that were left out.
    """

    training: TrainingParts
    y: Any
    in_memory: Training | None = None
    weights: FitWeights | None = None
    signs: tuple[int, ...] = ()


def read_input(model: "Estimator[Any]", X: Any, y: Any, sample_weight: Any) -> FitInput:
    """Check and code the training rows. The model is not changed."""
    if model._fits_partitions and is_partitioned(X):
        source = open_partitions(X, y, sample_weight)
        rules = model._row_rules(source.names)
        source, left_out = rules.in_partitions(source)
        return FitInput(rules.finish(_read_partitions(model, source), left_out), y)
    frame, named = as_frame(X)
    rules = model._row_rules(list(frame.columns))
    (frame, y, weights), left_out = rules.in_memory(frame, y, sample_weight)
    read = read_training(model, frame, y, weights, named)
    training = rules.finish(whole := TrainingParts.whole(read), left_out)
    remembered = FitWeights.of(read.table, read.y, read.weights)
    return FitInput(training, y, read if training is whole else None, remembered, read.signs)


def read_training(
    model: "Estimator[Any]", X: Any, y: Any, sample_weight: Any, named: bool = True
) -> Training:
    """Code a table in memory, and note its problems and its groups of related rows."""
    frame = as_frame(X)[0]
    names: list[Name] = list(frame.columns)
    frame = with_categories(frame, model._categories(names, y))
    weights, omitted = as_weights(sample_weight, frame.index), 0
    if model._relative_weights and weights is not None and not weights.all():
        name, kept = target_name(y), weights > 0
        y = as_series(y, frame.index, f"The target {name!r}").rename(name)[kept]
        frame, weights, omitted = frame[kept], weights[kept], int((~kept).sum())
    check_rows(len(frame), "sample")  # scikit-learn's checks look for "1 sample"
    target, values = model._target_type.learn(y, frame.index, weights)
    wanted, absorbed = model._wanted_columns(names), model._row_rules(names).absorbed
    table, problems = infer_table(
        frame, named, wanted, values, weights, model._most_levels(), absorbed
    )
    monotone, *roles = (getattr(model, p, None) for p in ("monotone", "exposure", "cluster"))
    signs = read_signs(monotone, table.schema, target, *roles)
    training = Training(table, target, values, weights, signs=signs)
    if omitted:
        training.remark(f"The fit left out {counted(omitted, 'row')} of weight zero.")
    for problem in problems:
        training.caution(problem)
    warn_of_twins(training)
    if getattr(model, "cluster", None) is None and not absorbed:
        training = with_row_groups(training)
    return training


def _read_partitions(model: "Estimator[Any]", source: Partitions) -> TrainingParts:
    # This imports Dask, which is now known to be installed.
    from glassfit.tables.partitions.partition_schema import infer_partitions

    categories = model._categories(source.names, source.like_y)
    wanted = model._wanted_columns(source.names)
    return infer_partitions(source, wanted, categories, model._target_type)

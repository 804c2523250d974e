"""The sentences that an `Evaluation` prints below its tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from glassfit.core.fitted_model import FittedModel
from glassfit.core.summary import Note
from glassfit.errors import counted
from glassfit.evaluation.held_out_checks import calibration_check
from glassfit.evaluation.predictions import ClassPredictions, Predictions
from glassfit.evaluation.splitting import Splitting
from glassfit.evaluation.thresholds import Costs, cost_curve
from glassfit.tables.formatting import format_number
from glassfit.tables.row_groups import NOT_INDEPENDENT

_MAX_WEAK_SHOWN = 5


def accuracy_notes(
    model: FittedModel, held_out: Predictions, splitting: Splitting
) -> Iterator[Note]:
    """Say what the accuracy scores and their baselines rest on, and why any are undefined."""
    if held_out.weights is not None:
        yield Note("The scores and the tables are weighted, but the explanation scores are not.")
    elif model.weighted:
        text = "The model was fitted with sample weights, but here every row has the weight 1."
        yield Note(text, caution=True)
    if any(note.text.startswith(NOT_INDEPENDENT) for note in model.remarks):
        yield Note(
            "The training rows came in groups that share most of their values. If these test rows "
            "belong to the same groups, the scores are too good for new groups.",
            caution=True,
        )
    if splitting.found is not None:
        yield Note(f"{splitting.found.description} The intervals allow for that.", caution=True)
    elif splitting.groups is not None:
        yield Note(
            f"The intervals allow for {counted(splitting.groups.max() + 1, 'group')} of rows."
        )
    if not isinstance(held_out, ClassPredictions):
        yield Note(
            "The baseline always predicts the mean of the training rows."
            if held_out.exposure is None
            else "The baseline is the training rows' overall rate, times each row's exposure."
        )
        if without := int(np.sum(np.isnan(held_out.lower) & (held_out.shares > 0))):
            yield Note(f"coverage leaves out {counted(without, 'row')} without an interval.")
        if impossible := int(np.sum(np.isinf(held_out.deviances) & (held_out.shares > 0))):
            yield Note(
                f"The deviance is infinite, because the model's family rules out the actual value "
                f"of {counted(impossible, 'row')}."
            )
        return
    source = "these rows, whose mix differs from training" if held_out.mix_changed else "training"
    yield Note(
        "The baseline always predicts the commonest class of these rows, and its probabilities are "
        f"the shares of the classes in {source}."
    )
    if np.count_nonzero(held_out.actual_shares) < 2:
        yield Note(
            "These rows have only one class, so auc, ks and average_precision are undefined."
        )
    elif len(held_out.scored_classes) > 1:
        yield Note(
            "auc, ks and average_precision are means over the classes, each against the rest."
        )
    if not (check := calibration_check(held_out)).passed:
        yield Note(check.answer, caution=True)


def threshold_notes(held_out: ClassPredictions, costs: Costs | None) -> Iterator[Note]:
    """Name the positive class and, if the threshold was chosen by these `costs`, say so."""
    label = held_out.classes.shown[held_out.classes.positive]
    yield Note(f"A row is positive if its probability of class {label!r} reaches the threshold.")
    if costs is not None:
        (cost,) = cost_curve(held_out, costs, np.array([costs.break_even]))
        yield Note(
            "The threshold was chosen on these rows, so its cost is somewhat optimistic. With "
            f"accurate probabilities, the best would be {format_number(costs.break_even, 3)}, "
            f"which costs {format_number(cost)} per row here."
        )


def weakness_notes(weak: pd.DataFrame, tried: int) -> Iterator[Note]:
    """Describe the clearest weak segments, or say that none was found."""
    for text in weak["description"][:_MAX_WEAK_SHOWN]:
        yield Note(text, caution=True)
    if len(weak):
        yield Note(
            f"The model does clearly worse in {len(weak):,} of the {counted(tried, 'segment')} "
            "tried, allowing for their number. They may overlap. All are in weak_segments."
        )
    elif tried:
        yield Note(
            f"None of the {counted(tried, 'segment')} tried does clearly worse than the rest."
        )

"""The report's tables for those who act on a model: the cut-off, and the segments."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.fitted_model import FittedModel
from glassfit.display.report_options import ReportOptions
from glassfit.evaluation.assessment import Assessment
from glassfit.evaluation.evaluation_result import level_text
from glassfit.evaluation.predictions import ClassPredictions, Predictions
from glassfit.evaluation.segments import segment_table
from glassfit.evaluation.thresholds import best_threshold, confusion_table
from glassfit.evaluation.weak_segments import find_weak_segments

# Without costs, the table has the cut-offs that select about these shares of the rows.
_SELECTED_SHARES = (0.05, 0.1, 0.25, 0.5)
_MOST_SEGMENTS, _MOST_WEAK = 40, 5
# Without examples, a smaller segment is left out, because its averages would give its rows away.
_FEWEST_PRIVATE_ROWS = 5


@dataclass(frozen=True)
class CutOff:
    """The `chosen` threshold, if there is one, and the confusion table there and elsewhere."""

    chosen: float | None
    table: pd.DataFrame


@dataclass(frozen=True)
class Segments:
    """The user's segments, and the weak ones among those `tried` in every column.

    `lines` are rows of `segment_table`, each with its `label`. `hidden` counts those left out.
    """

    name: str
    lines: list[dict[Any, Any]]
    hidden: int
    weak: list[str]
    weak_count: int
    tried: int


def cut_off(held_out: Predictions, options: ReportOptions) -> CutOff | None:
    """Compare the chosen threshold with 0.5, or else a few thresholds. It needs two classes."""
    if not isinstance(held_out, ClassPredictions) or len(held_out.scored_classes) > 1:
        return None
    chosen = options.threshold
    if chosen is None and options.costs is not None:
        chosen = best_threshold(held_out, options.costs)
    if chosen is None:
        predicted = held_out.one_class(held_out.classes.positive)[0]
        found = {float(f"{held_out.quantile(predicted, 1 - s):.2g}") for s in _SELECTED_SHARES}
        found = {cut for cut in found if 0 < cut < 1 and abs(cut - 0.5) > 0.045} | {0.5}
        cuts = {str(cut): cut for cut in sorted(found, reverse=True)}
    else:
        cuts = {"chosen": chosen, "default": 0.5}
    return CutOff(chosen, confusion_table(held_out, cuts, options.costs))


def segments(
    model: FittedModel, assessment: Assessment, options: ReportOptions, threshold: float | None
) -> Segments:
    """Score the segments that the user asked for, and search the held-out rows for weak ones."""
    held_out, rows = assessment.held_out, assessment.rows.iloc[assessment.tested]
    weak, tried = find_weak_segments(held_out, rows, model.schema, model.target.name)
    # The figures of a poor ranking are log-odds, which mean nothing to a business reader.
    texts = [
        f"{text.rpartition(': ')[0]}." if problem == "ranking" else text
        for problem, text in zip(weak["problem"], weak["description"], strict=True)
    ]
    result = Segments("", [], 0, texts[:_MOST_WEAK], len(weak), tried)
    if (asked := options.segments) is None:
        return result
    present, numbers = np.unique(asked.numbers[assessment.tested], return_inverse=True)
    tested = replace(asked, numbers=numbers, levels=asked.levels[present])
    table = segment_table(held_out, tested, threshold)
    largest = table["rows"].rank(method="first", ascending=False) <= _MOST_SEGMENTS
    table = table[largest & (options.examples | (table["rows"] >= _FEWEST_PRIVATE_ROWS))]
    return replace(
        result,
        name=" and ".join(str(name) for name in table.index.names if name is not None) or "segment",
        lines=table.assign(label=list(map(level_text, table.index))).to_dict("records"),
        hidden=len(present) - len(table),
    )

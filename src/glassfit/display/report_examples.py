"""The rows that a report explains, as text and bars that the page can lay out at any width."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glassfit.core.explanation import Explanation, interval_factor
from glassfit.core.fitted_model import FittedModel, evidence_blocks
from glassfit.core.summary import Block, Note
from glassfit.display.terminal import prediction_text
from glassfit.errors import counted
from glassfit.evaluation.assessment import Assessment
from glassfit.evaluation.drivers import shapley_values
from glassfit.evaluation.predictions import LEVEL, ClassPredictions
from glassfit.explanation.importance import Importance
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import (
    format_number,
    format_together,
    format_value,
    shorten,
    shown_label,
)
from glassfit.tables.target import Classes

_MAX_BARS, _MAX_SENTENCES, _MAX_EVIDENCE = 6, 3, 8
# A contribution below this share of the row's largest gets no bar, or no sentence.
_LEAST_FOR_BAR, _LEAST_FOR_SENTENCE = 0.005, 0.1
# A column that is not a driver is named in a row only where its contribution is this share of the
# row's largest and of the first driver's size. To hide it there would give the wrong reasons.
_LEAST_FOR_OTHERS = 0.25


class Bar(NamedTuple):
    """One contribution. `zero`, `end`, `lower` and `upper` are in per cent of the chart's width."""

    label: str
    contribution: str
    remark: str
    zero: float
    end: float
    lower: float
    upper: float


class Row(NamedTuple):
    """One row's prediction, and the contributions that lead from the `base` to its `output`.

    report.js reads the fields of a row and of a bar by position.
    """

    label: str
    prediction: str
    reasons: list[str]
    base: str
    output: str
    bars: list[Bar]


@dataclass(frozen=True)
class ExplainedRows:
    """A few `examples` by title, and all the `rows` that a reader can pick, the highest first.

    `evidence` has the rules, tree nodes or neighbours behind the examples, if the model has any.
    """

    examples: dict[str, Row]
    rows: list[Row]
    evidence: list[Block]


def explain_rows(
    model: FittedModel, assessment: Assessment, identifiers: "pd.Series[Any] | None"
) -> ExplainedRows:
    """Explain the sample from which the drivers were found, and some notable rows."""
    frame, found = assessment.rows, assessment.drivers
    titles, worst = _notable_rows(model, found.ranked), int(assessment.held_out.losses.argmax())
    titles["The largest error"] = int(assessment.tested[worst])
    parts = [(found.sampled, found.explanation)]
    if len(extra := np.setdiff1d(list(titles.values()), found.sampled)):
        parts.append((extra, shapley_values(model, frame.iloc[extra], found.groups)))

    drivers = [column.name for column in found.importances]
    rows, order = {}, {}
    for positions, explanation in parts:
        predictions = _predictions(model, assessment, positions, explanation)
        named = _named_contributions(explanation, found.importances)
        reasons = _reasons(explanation, named, drivers)
        sums = _breakdowns(explanation, named, drivers, found.groups)
        for i, (at, text, totals) in enumerate(zip(positions, predictions, sums, strict=True)):
            label = f"Row {frame.index[at]}" if identifiers is None else _label(identifiers, at)
            rows[at] = Row(shorten(label, 120), text, reasons.get(i, []), *totals)
            order[at] = np.nan_to_num(-explanation.output[i], nan=np.inf)
    examples = {title: rows[at] for title, at in titles.items()}
    if assessment.folds:
        row = examples["The largest error"]
        text = f"{row.prediction} A model fitted without it {_held_out_text(assessment, worst)}."
        examples["The largest error"] = row._replace(prediction=text)
    own = model.estimator.explain(frame.iloc[list(titles.values())], uncertainty=False)
    evidence: list[Block] = []
    for i, (title, row) in enumerate(examples.items()):
        if blocks := evidence_blocks(own, i, _MAX_EVIDENCE):
            evidence += [Note(f"{title}: {row.label}."), *blocks]
    picks = [rows[at] for at in sorted(rows, key=order.__getitem__)]
    return ExplainedRows(examples, picks, evidence)


def _label(identifiers: "pd.Series[Any]", at: int) -> str:
    """Return an identifier with all its digits or, if it is missing, the row's own label."""
    value = identifiers.iloc[at]
    if pd.isna(value) is True:
        return f"Row {identifiers.index[at]}"
    return format_value(shown_label(value), 15)


def _quoted(label: object) -> str:
    return f"“{shorten(str(shown_label(label)), 60)}”"


def _outcome(target: Classes, label: object) -> str:
    """Name a class. One such as 1 or True means nothing without the target's name."""
    if isinstance(label, str):
        return _quoted(label)
    return f"{shorten(target.name, 60)} = {shown_label(label)}"


def _percent(probability: float) -> str:
    """Format a probability, but never as 0% or 100%."""
    if probability < 0.0005 or probability >= 0.9995:
        return "under 0.1%" if probability < 0.5 else "over 99.9%"
    return f"{probability:.1%}"


def _notable_rows(model: FittedModel, ranked: Ints) -> dict[str, int]:
    """Give titles to the rows with the median, the highest and the lowest prediction."""
    if not isinstance(model.target, Classes):
        high, low = "The highest prediction", "The lowest prediction"
    elif (positive := model.positive_class) is not None:
        what = shorten(f"probability of {model.target.name} = {model.target.shown[positive]}", 200)
        high, low = f"The highest {what}", f"The lowest {what}"
    else:
        high, low = "The most confident prediction", "The least confident prediction"
    places = {"A typical prediction": len(ranked) // 2, high: -1, low: 0}
    return {title: int(ranked[place]) for title, place in places.items()}


def _predictions(
    model: FittedModel, assessment: Assessment, positions: Ints, explanation: Explanation
) -> Iterator[str]:
    """Yield for each row the sentences on its prediction, its actual value and any notes."""
    target, actual = model.target, assessment.actual[positions]
    if isinstance(target, Classes):
        assert explanation.target_class is not None
        names = (_outcome(target, label) for label in explanation.target_class)
        lines = zip(names, explanation.output, strict=True)
        texts = [f"The probability of {name} is {_percent(p)}." for name, p in lines]
        outcomes = [_quoted(target.shown[int(k)]) for k in actual]
    else:
        table = model.prediction_table(assessment.rows.iloc[positions], LEVEL)
        texts = [f"The prediction is {prediction_text(row, LEVEL)}." for _, row in table.iterrows()]
        outcomes = [format_number(value, 6) for value in actual]
    for text, output, outcome, note in zip(
        texts, explanation.output, outcomes, explanation.notes, strict=True
    ):
        start = "The model has no prediction for this row." if np.isnan(output) else text
        yield f"{start} It was actually {outcome}." + f" Note: {shorten(note, 300)}." * bool(note)


def _held_out_text(assessment: Assessment, i: int) -> str:
    held_out = assessment.held_out
    if not isinstance(held_out, ClassPredictions):
        return f"predicted {format_number(held_out.prediction[i], 3)}"
    k = int(held_out.actual[i])
    label, probability = held_out.classes.shown[k], held_out.probabilities[i, k]
    return f"gave {_outcome(held_out.classes, label)} a probability of {_percent(probability)}"


def _named_contributions(explanation: Explanation, drivers: list[Importance]) -> pd.DataFrame:
    """Return the contributions by position, with zero for those that the page does not name."""
    contributions = explanation.contributions.reset_index(drop=True)
    if not drivers:
        return contributions[[]]
    sizes = contributions.abs()
    large = sizes.ge(_LEAST_FOR_OTHERS * sizes.max(axis=1).clip(lower=drivers[0].size), axis=0)
    large[[column.name for column in drivers]] = True
    return contributions.where(large, 0).loc[:, large.any()]


def _reasons(
    explanation: Explanation, named: pd.DataFrame, drivers: list[Name]
) -> dict[int, list[str]]:
    """Return, by position, sentences on the columns that raise a row most and that lower it."""
    if not drivers:
        return {}
    std = explanation.contributions_std
    part = replace(
        explanation,
        contributions=named,
        contributions_std=None if std is None else std[named.columns],
        values=explanation.values[named.columns],
    )
    table = pd.concat([part.reasons(_MAX_SENTENCES, direction=way) for way in ("up", "down")])
    table = table.sort_values("contribution", key=abs, ascending=False, kind="stable")
    largest = named.abs().max(axis=1).to_numpy()
    least = np.maximum(_LEAST_FOR_SENTENCE * largest, 0.0005 * (explanation.scale == "probability"))
    sentences: dict[int, list[str]] = {}
    for row, name, size, text in table[["row", "column", "contribution", "reason"]].to_numpy():
        if abs(size) > least[row] and len(sentences.get(row, [])) < _MAX_SENTENCES:
            doubt = " This column is not among the drivers." * (name not in drivers)
            sentences.setdefault(row, []).append(shorten(text, 300) + doubt)
    return sentences


def _breakdowns(
    explanation: Explanation,
    named: pd.DataFrame,
    drivers: list[Name],
    groups: dict[Name, list[Name]],
) -> Iterator[tuple[str, str, list[Bar]]]:
    """Yield each row's base, output and bars. A last bar adds up the columns that are not named."""
    is_probability, std = explanation.scale == "probability", explanation.contributions_std
    unit = 100 if is_probability else 1
    widths = {name: len(groups.get(name, [name])) for name in explanation.contributions.columns}
    names, sizes = list(named.columns), unit * named.to_numpy(float)
    factor = unit * interval_factor(LEVEL, explanation.degrees_of_freedom)
    margins = np.zeros_like(sizes) if std is None else factor * std[names].to_numpy(float)
    values = explanation.values[names].to_numpy(object)
    for i, ends in enumerate(np.c_[explanation.base, explanation.output]):
        if not drivers or not np.isfinite(np.r_[ends, sizes[i]]).all():
            yield "", "", []
            continue
        order = np.argsort(-np.abs(sizes[i]), kind="stable")
        least = max(_LEAST_FOR_BAR * np.abs(sizes[i]).max(initial=0), 0.05 * is_probability)
        shown = order[: min(_MAX_BARS, np.count_nonzero(np.abs(sizes[i]) > least))]
        labels = [
            f"{shorten(str(names[j]), 80)} = {shorten(format_value(values[i, j], 4), 40)}"
            for j in shown
        ]
        size, margin = sizes[i, shown], np.nan_to_num(margins[i, shown], posinf=0)
        remarks = [
            ", ".join(["uncertain"] * unsure + ["not a driver"] * (names[j] not in drivers))
            for j, unsure in zip(shown, (margin > np.abs(size)).tolist(), strict=True)
        ]
        if others := sum(widths.values()) - sum(widths[names[j]] for j in shown):
            labels.append(counted(others, "other column" if labels else "column"))
            remarks.append("")
            rest = unit * (ends[1] - ends[0]) - size.sum()
            size, margin = np.r_[size, rest], np.r_[margin, 0]
        if is_probability:
            texts = [f"{points:+z.1f} points" for points in size]
            base, output = map(_percent, ends)
        else:
            texts = format_together(size, signed=True)
            base, output = format_together(ends, size if size.any() else None)
        yield base, output, _bars(labels, texts, remarks, size, margin)


def _bars(
    labels: list[str], texts: list[str], remarks: list[str], sizes: Floats, margins: Floats
) -> list[Bar]:
    """Scale the bars and their intervals so that they fill the width."""
    numbers = np.c_[0 * sizes, sizes, sizes - margins, sizes + margins]
    least, most = numbers.min(initial=0), numbers.max(initial=0)
    places = (100 * (numbers - least) / ((most - least) or 1)).round(1).tolist()
    lines = zip(labels, texts, remarks, places, strict=True)
    return [Bar(label, text, remark, *place) for label, text, remark, place in lines]

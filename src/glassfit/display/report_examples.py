"""The example rows that a report explains, with bars that the page can lay out at any width."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup

from glassfit.core.fitted_model import FittedModel, evidence_blocks
from glassfit.display.terminal import prediction_text, probability_text
from glassfit.evaluation.assessment import Assessment
from glassfit.evaluation.predictions import LEVEL
from glassfit.tables.formatting import format_number, format_together, shorten, shown_label
from glassfit.tables.target import Classes

_MAX_BARS, _MAX_EVIDENCE, _MAX_ROWS_SEARCHED = 8, 8, 50_000


@dataclass(frozen=True)
class Bar:
    """One contribution. `zero`, `end`, `lower` and `upper` are in per cent of the chart's width."""

    label: str
    value: str
    contribution: str
    zero: float
    end: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Example:
    """One row's prediction, and the contributions that lead from the `base` to its `output`.

    Only the row with the largest error has a `miss`: its actual value and its held-out prediction.
    """

    title: str
    label: object
    prediction: str
    probability: str
    miss: tuple[str, str] | None
    note: str
    subject: str
    base: str
    output: str
    bars: list[Bar]
    evidence: list[Markup]


def choose_examples(model: FittedModel, assessment: Assessment) -> list[Example]:
    """Explain the median, highest and lowest predictions, and the largest held-out error."""
    positions = _rank_rows(model, assessment.rows[:_MAX_ROWS_SEARCHED])
    worst = int(assessment.held_out.losses.argmax())
    missed = assessment.held_out.to_frame().astype(object).iloc[worst]
    rows = assessment.rows.iloc[[*positions.values(), assessment.tested[worst]]]
    explanation, predicted = model.estimator.explain(rows), model.prediction_table(rows, LEVEL)
    if isinstance(model.target, Classes):
        predicted["prediction"] = predicted["prediction"].map(_quoted)
        miss = _quoted(missed["actual"]), _quoted(missed["prediction"])
    else:
        miss = format_number(missed["actual"], 6), format_number(missed["prediction"], 3)
    examples = []
    for i, title in enumerate([*positions, "The largest error"]):
        table = explanation.largest(i, top=_MAX_BARS)
        numbers = table[["contribution", "lower", "upper"]].to_numpy(float)
        base, output = format_together([explanation.base[i], explanation.output[i]], numbers)
        example = Example(
            title=title,
            label=rows.index[i],
            prediction=prediction_text(predicted.iloc[i], LEVEL),
            probability=probability_text(model, rows, explanation, i),
            miss=None if title in positions else miss,
            note=explanation.notes.iloc[i],
            subject=explanation.subject(i),
            base=base,
            output=output,
            bars=_bars(table),
            evidence=[
                Markup(b.html_form()) for b in evidence_blocks(explanation, i, _MAX_EVIDENCE)
            ],
        )
        examples.append(example)
    return examples


def _quoted(label: object) -> str:
    return f"“{shown_label(label)}”"


def _rank_rows(model: FittedModel, rows: pd.DataFrame) -> dict[str, int]:
    """Return the positions of the median, the highest and the lowest prediction, by title."""
    if not isinstance(model.target, Classes):
        output = model.estimator.predict(rows)
        high, low = "The highest prediction", "The lowest prediction"
    elif (positive := model.positive_class) is not None:
        output = model.estimator.predict_proba(rows)[:, positive]
        what = f"probability of {model.target.name} = {model.target.shown[positive]}"
        high, low = f"The highest {what}", f"The lowest {what}"
    else:
        output = model.estimator.predict_proba(rows).max(axis=1)
        high, low = "The most confident prediction", "The least confident prediction"
    ranked = np.argsort(output, kind="stable").tolist()
    return {"A typical prediction": ranked[len(ranked) // 2], high: ranked[-1], low: ranked[0]}


def _bars(table: pd.DataFrame) -> list[Bar]:
    """Scale the result of `Explanation.largest` so that its bars and intervals fill the width."""
    numbers = table.assign(zero=0)[["zero", "contribution", "lower", "upper"]].to_numpy(float)
    least, most = np.nanmin(numbers, initial=0), np.nanmax(numbers, initial=0)
    places = 100 * (numbers - least) / ((most - least) or 1)
    texts = format_together(table["contribution"], numbers, signed=True)
    lines = zip(table["column"], table["value"], texts, places, strict=True)
    return [Bar(name, shorten(value, 60), text, *place) for name, value, text, place in lines]

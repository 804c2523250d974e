"""The few rows that a report explains, as bars that a page can lay out at any width."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from glassfit.core.estimator import Estimator
from glassfit.core.explanation import Explanation
from glassfit.display.terminal import prediction_text
from glassfit.evaluation.findings import Findings
from glassfit.evaluation.outcomes import LEVEL, Choices
from glassfit.tables.formatting import format_together, format_value, shorten

_MOST_BARS, _MOST_ROWS_SEARCHED = 8, 50_000


@dataclass(frozen=True)
class Bar:
    """One contribution. Places are per cent of the track's width; `span` is its interval's."""

    name: str
    value: str
    amount: str
    zero: float
    end: float
    span: tuple[float, float] | None


@dataclass(frozen=True)
class Example:
    """One row: its prediction, and the sum that leads from the reference row's `base` to it."""

    title: str
    label: object
    prediction: str
    miss: tuple[str, str] | None
    note: str
    subject: str
    base: str
    output: str
    bars: list[Bar]
    evidence: list[Markup]


def choose_examples(model: Estimator[Any], findings: Findings) -> list[Example]:
    """Explain a typical row, the highest, the lowest, and the worst missed held-out row."""
    held_out, searched = findings.held_out, findings.rows[:_MOST_ROWS_SEARCHED]
    output = (
        model.predict_proba(searched)
        if isinstance(held_out, Choices)
        else model.predict(searched)[:, None]
    )
    several = output.shape[1] > 2
    ranked = np.argsort(output.max(axis=1) if several else output[:, -1], kind="stable")
    high, low = ("The surest", "The least sure") if several else ("The highest", "The lowest")
    worst = int(held_out.losses.argmax())
    titles = ["A typical prediction", high, low, "The worst missed"]
    rows = findings.rows.iloc[
        [ranked[len(ranked) // 2], ranked[-1], ranked[0], findings.tested[worst]]
    ]
    detailed, predicted = (
        model.explain(rows),
        model._prediction_table(rows, LEVEL, "prediction"),
    )
    missed = held_out.to_frame().iloc[[worst]]
    miss = (
        format_value(missed["actual"].iloc[0]),
        format_value(missed["prediction"].iloc[0], digits=3),
    )
    examples = []
    for i, title in enumerate(titles):
        bars, yardstick = _bars(detailed, i)
        base, total = format_together([detailed.base[i], detailed.output[i]], yardstick)
        examples.append(
            Example(
                title,
                rows.index[i],
                prediction_text(predicted.iloc[i], LEVEL),
                miss if title == titles[-1] else None,
                detailed.notes.iloc[i],
                detailed.subject(i),
                base,
                total,
                bars,
                [Markup(block.html_form()) for block in detailed._evidence_blocks(i, most=8)],
            )
        )
    return examples


def _bars(explanation: Explanation, row: int) -> tuple[list[Bar], Any]:
    table = explanation.largest(row, top=_MOST_BARS)
    numbers = table[["contribution", "lower", "upper"]].to_numpy(float)
    least, most = np.nanmin(np.append(numbers, 0)), np.nanmax(np.append(numbers, 0))
    per_unit = 100 / ((most - least) or 1)
    amounts = format_together(numbers[:, 0], numbers, signed=True)
    bars = [
        Bar(
            name,
            shorten(value, 60),
            amount,
            -least * per_unit,
            end,
            (low, high) if high > low else None,
        )
        for name, value, amount, (end, low, high) in zip(
            table["column"], table["value"], amounts, (numbers - least) * per_unit, strict=True
        )
    ]
    return bars, numbers

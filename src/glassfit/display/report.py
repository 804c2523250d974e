"""One offline HTML page about a fitted model, for the people who asked why."""

import os
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from glassfit import __version__
from glassfit.core.estimator import Estimator
from glassfit.core.explanation import Explanation
from glassfit.core.formatting import format_number, format_value
from glassfit.core.progress import stage
from glassfit.core.summary import Note
from glassfit.display.accuracy import MOST_POINTS, plot_accuracy
from glassfit.display.blocks import block_html
from glassfit.display.contributions import plot_importance
from glassfit.display.figures import to_svg
from glassfit.display.terminal import prediction_text
from glassfit.evaluation.held_out import on_test_rows
from glassfit.evaluation.outcomes import LEVEL, Amounts, Choices, HeldOut
from glassfit.io.atomic import check_writable, replacing

_MOST_ROWS_EXPLAINED = 2_000
_MOST_DRIVERS = 15


@dataclass(frozen=True)
class _Example:
    title: str
    row: object
    prediction: str
    note: str
    picture: Markup


def report(
    model: Estimator[Any], X: Any, y: Any, path: str | os.PathLike[str], *, examples: bool = True
) -> None:
    """Write a report on a fitted model as one HTML file that needs no network.

    Parameters
    ----------
    model : a fitted glassfit model
    X, y
        Test rows, which the model was not fitted on. The accuracy figures come from them.
    path : str or path
        Where to write the page.
    examples : bool
        Whether to explain a few single rows, which shows their values.
    """
    check_writable(path)
    write_report(model, X, on_test_rows(model, X, y), path, examples)


def write_report(
    model: Estimator[Any], X: Any, held_out: HeldOut, path: str | os.PathLike[str], examples: bool
) -> None:
    """Write the page, with drivers and examples from the rows X and accuracy from `held_out`."""
    frame = model._fitted.schema.code(X, type(model).__name__).frame
    sample = frame.iloc[np.random.default_rng(0).permutation(len(frame))[:_MOST_ROWS_EXPLAINED]]
    with stage("writing the report"):
        explanation = model.explain(sample, uncertainty=False)
        shown = _examples(model, sample, explanation) if examples else []
    sizes = explanation.contributions.abs().mean().sort_values(ascending=False, kind="stable")
    drivers = sizes[:_MOST_DRIVERS]
    summary = model.summary()
    cautions = [block for block in summary.blocks if isinstance(block, Note) and block.caution]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("glassfit.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = lambda number: format_number(number, 3)
    page = environment.get_template("report.html").render(
        target=explanation.target,
        title=summary.title,
        held_out=held_out,
        classes=held_out.classes.labels if isinstance(held_out, Choices) else (),
        cautions=[note.text for note in cautions] + _doubts(held_out),
        most_points=MOST_POINTS,
        accuracy_picture=Markup(to_svg(plot_accuracy(held_out, explanation.target))),
        leaders=list(sizes[sizes > sizes.iloc[0] / 5].index[:3]),
        drivers_picture=Markup(to_svg(plot_importance(drivers, explanation.target))),
        columns_not_drawn=len(sizes) - len(drivers),
        rows_explained=len(sample),
        reference=[(name, format_value(explanation.reference[name])) for name in drivers.index],
        examples=shown,
        method=explanation.method,
        details=[
            Markup(block_html(block))
            for block in summary.blocks
            if not any(block is c for c in cautions)
        ],
        version=__version__,
    )
    with replacing(path) as file:
        file.write(page.encode())


def _doubts(held_out: HeldOut) -> list[str]:
    """Say where the measured accuracy falls short of what a reader would assume."""
    doubts = []
    if held_out.losses.mean() >= 0.96 * held_out.guessed.losses.mean():
        doubts.append(
            "The model does hardly better than guessing, or worse, so its explanations say little."
        )
    chance = 2 * np.sqrt(LEVEL * (1 - LEVEL) / len(held_out.actual))
    if isinstance(held_out, Amounts) and held_out.coverage < LEVEL - max(0.03, chance):
        doubts.append("The intervals are too narrow: they miss the actual value too often.")
    return doubts


def _examples(
    model: Estimator[Any], sample: pd.DataFrame, explanation: Explanation
) -> list[_Example]:
    ranked = np.argsort(explanation.output, kind="stable")
    titles = {
        ranked[-1]: "A high prediction",
        ranked[0]: "A low prediction",
        ranked[len(ranked) // 2]: "A typical prediction",
    }
    rows = sample.iloc[list(titles)]
    detailed, predicted = model.explain(rows), model._prediction_table(rows, LEVEL, "prediction")
    examples = []
    for i, title in enumerate(titles.values()):
        prediction = prediction_text(predicted.iloc[i], LEVEL)
        picture = Markup(to_svg(detailed.plot(row=i, top=10)))
        examples.append(_Example(title, rows.index[i], prediction, detailed.notes.iloc[i], picture))
    return examples

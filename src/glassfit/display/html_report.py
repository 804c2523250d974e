"""One offline HTML page about a fitted model, for the people who asked why."""

import math
import os
import warnings
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from glassfit import __version__
from glassfit.core.estimator import Estimator
from glassfit.core.summary import Block, Note
from glassfit.display.accuracy_plots import MOST_POINTS, plot_accuracy
from glassfit.display.figures import to_svg
from glassfit.display.report_examples import choose_examples
from glassfit.display.summary_plots import block_html
from glassfit.errors import GlassfitWarning, warn
from glassfit.evaluation.findings import Findings, investigate
from glassfit.evaluation.held_out import overlap_cautions, share_trained_on
from glassfit.evaluation.outcomes import Choices
from glassfit.io.atomic import check_writable, replacing
from glassfit.tables.formatting import format_number, format_together

# With the rest of the page, this keeps the file under 1 MB.
_MOST_BYTES_OF_DETAIL = 600_000
_MEASURES = {
    "log-odds": "log-odds",
    "log": "a logarithmic scale",
    "probability": "probability",
    "score": "a score",
}


def report(
    model: Estimator[Any], X: Any, y: Any, path: str | os.PathLike[str], *, examples: bool = True
) -> None:
    """Write a report on a fitted model as one HTML file that needs no network.

    Parameters
    ----------
    model : a fitted glassfit model
    X, y
        Test rows, which the model was not fitted on. If they turn out to be mostly its training
        rows, the accuracy figures come from fitting it again without each fold, with a warning.
    path : str or path
        Where to write the page.
    examples : bool
        Whether to explain a few single rows, which shows their values.
    """
    check_writable(path)
    table = model._code(X)
    seen = share_trained_on(model, table, y)
    if refit := seen > 0.5:
        warn("The model was fitted on these rows, so the report measures accuracy by refitting.")
    findings = investigate(model, table, y, refit)
    for caution in [] if refit else overlap_cautions(seen):
        findings.cautions.append(caution)
        warn(caution)
    write_report(model, findings, path, examples)


def write_report(
    model: Estimator[Any],
    findings: Findings,
    path: str | os.PathLike[str],
    examples: bool,
    remarks: Sequence[str] = (),
) -> None:
    """Lay the findings out, with `remarks` on how the table was read and the model chosen."""
    fitted, held_out, explanation = model._fitted, findings.held_out, findings.explanation
    learned = model._blocks()
    noted = [block for block in (*fitted.remarks, *learned) if isinstance(block, Note)]
    warned = [note.text for note in noted if note.caution]
    drivers = findings.drivers
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GlassfitWarning)  # each row's notes are on the page
        shown = choose_examples(model, findings) if examples else []
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("glassfit.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda number: format_number(number, 3)
    environment.filters["percent"] = lambda share: f"{share:.1%}"
    environment.filters["together"] = format_together
    environment.tests["finite"] = math.isfinite
    page = environment.get_template("report.html").render(
        target=fitted.target.name,
        title=model._title,
        training_rows=fitted.rows,
        findings=findings,
        held_out=held_out,
        classes=held_out.by_class() if isinstance(held_out, Choices) else [],
        measure=_MEASURES.get(explanation.scale),
        cautions=[
            *findings.cautions,
            *(check.answer for check in findings.checks if not check.passed),
            *warned,
        ],
        accuracy_picture=Markup(to_svg(plot_accuracy(held_out, fitted.target.name))),
        most_points=MOST_POINTS,
        leaders=[driver for driver in drivers[:3] if driver.size > drivers[0].size / 5],
        longest_bar=max((d.size + np.nan_to_num(d.margin) for d in drivers), default=1),
        other_columns=explanation.contributions.shape[1] - len(drivers),
        examples=shown,
        unexplained=[name for name in fitted.schema.used if name not in explanation.contributions],
        is_linear=model._traits.linear,
        data_notes=[*remarks, *(note.text for note in fitted.remarks if not note.caution)],
        data_blocks=_as_html(model._data_blocks()),
        model_blocks=_as_html([b for b in learned if not (isinstance(b, Note) and b.caution)]),
        version=__version__,
    )
    with replacing(path) as file:
        file.write(page.encode())


def _as_html(blocks: Sequence[Block]) -> list[Markup]:
    shown, room, skipped = [], _MOST_BYTES_OF_DETAIL, 0
    for block in blocks:
        html = block_html(block)
        if len(html.encode()) <= room:
            shown.append(Markup(html))
            room -= len(html.encode())
        else:
            skipped += 1
    if skipped:
        shown.append(
            Markup(
                Note(
                    f"The model's summary has {skipped} more parts, too large for this page."
                ).html_form()
            )
        )
    return shown

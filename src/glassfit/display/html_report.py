"""The report: one self-contained HTML page about a fitted model, for a business reader."""

import base64
import hashlib
import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from glassfit import __version__
from glassfit.core.estimator import Estimator
from glassfit.core.fitted_model import FittedModel
from glassfit.core.summary import Block, Note
from glassfit.display.accuracy_plots import MAX_POINTS
from glassfit.display.report_card import model_card
from glassfit.display.report_decisions import cut_off, segments
from glassfit.display.report_examples import Row, explain_rows
from glassfit.display.report_figures import accuracy_figure, curve_figure
from glassfit.display.report_notes import plain_note, without_rows
from glassfit.display.report_options import ReportOptions
from glassfit.display.summary_plots import block_html
from glassfit.errors import GlassfitWarning, counted, warn
from glassfit.evaluation.assessment import Assessment, assess
from glassfit.evaluation.held_out import overlap_warnings
from glassfit.evaluation.scored_rows import scored_rows
from glassfit.explanation.column_values import own_model
from glassfit.io.atomic import check_writable, replacing
from glassfit.tables.formatting import format_number, format_together, format_value, shorten
from glassfit.tables.row_groups import NOT_INDEPENDENT

# With the rest of the page, these keep the file under 2 MB. There are two parts with details.
_MAX_DETAIL_BYTES, _MAX_ROW_BYTES = 250_000, 750_000

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("glassfit.display"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = lambda number: format_number(number, 3)
_TEMPLATES.filters["percent"] = lambda share: f"{share:.1%}"
_TEMPLATES.filters["rounded_like"] = lambda number, others: format_together([number], others)[0]
_TEMPLATES.filters["counted"] = counted
_TEMPLATES.filters["short"] = lambda text, width=200: shorten(str(text), width)
_TEMPLATES.filters["value"] = lambda value: shorten(format_value(value, 4), 60)
_TEMPLATES.filters["figure"] = curve_figure
_TEMPLATES.tests["finite"] = math.isfinite


def report(
    model: Estimator[Any],
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    examples: bool = True,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    identifier: Any = None,
    by: Any = None,
    costs: Mapping[str, float] | None = None,
    threshold: float | None = None,
) -> None:
    """Write a report on a fitted model, as one HTML file that needs no network.

    The report is for a business reader. It says how accurate the model is, what drives its
    predictions, why a row got its prediction, and where the model does worse. It ends with a model
    card for a validator.

    Parameters
    ----------
    model : glassfit estimator
        A fitted model.
    X : DataFrame or array of shape (rows, columns)
        Test rows, which the model was not fitted on. If most of them turn out to be training rows,
        accuracy is measured by cross-validation instead, with a warning.
    y : array of shape (rows,)
        The actual target of those rows.
    path : str or path-like
        The file to write.
    examples : bool, default=True
        Whether the reader can look up and explain up to about 500 rows. That shows their values.
    sample_weight : array of shape (rows,), default=None
        Weights for the scores, and for any refits of a model that was fitted with weights. A model
        that has not been saved remembers its own, if it is given its training rows unchanged.
    groups : column name, or array of shape (rows,), default=None
        Each row's group. Wherever rows are held out, a group stays together, as in `compare`.
    time : column name, or array of shape (rows,), default=None
        Each row's date or period. Any refits of the model are tested on later rows only.
    identifier : column name, or array of shape (rows,), default=None
        The label by which a row is shown and searched for. The default is the index of `X` or,
        if that only numbers the rows, a column that clearly identifies them, such as `customer_id`.
    by : column name, list of names, or array of shape (rows,), default=None
        The segments to score, as in `evaluate`.
    costs : dict, default=None
        For two classes, such as `{"false_positive": 5, "false_negative": 1}`. The report shows the
        cut-off that costs least on the held-out rows.
    threshold : float, default=None
        For two classes, a cut-off that is already chosen.

    Returns
    -------
    None
        The report is written to `path`.

    See Also
    --------
    evaluate : The accuracy and the explanation scores as numbers.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = gf.LinearRegression().fit(X[:300], y[:300])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "report.html")
    ...     gf.report(model, X[300:], y[300:], path)
    ...     print("How accurate is the model?" in path.read_text("utf-8"))
    True
    """
    check_writable(path)
    fitted = own_model(model, "report")
    per_row = scored_rows([model], X, y, sample_weight, groups, time, identifier, by)
    X, y, sample_weight, groups, time, identifier, by = per_row
    table = fitted.code(X)
    options = ReportOptions.read(fitted, table.frame, examples, identifier, by, costs, threshold)
    overlap = fitted.share_trained_on(table, y)
    if refit := overlap > 0.5:
        warn("The model was fitted on these rows, so the report cross-validates it instead.")
    assessment = assess(fitted, table, y, refit, sample_weight, groups, time)
    for text in [] if refit else overlap_warnings(overlap):
        assessment.warnings.append(text)
        warn(text)
    write_report(fitted, assessment, path, options)


def write_report(
    model: FittedModel,
    assessment: Assessment,
    path: str | os.PathLike[str],
    options: ReportOptions,
    remarks: Sequence[str] = (),
) -> None:
    """Write the page. `remarks` say how the table was read and how the model was chosen."""
    learned, noted = model.learned_blocks(), list(model.remarks)
    if not options.examples:
        noted = list(map(without_rows, noted))
    cautions = [b for b in (*noted, *learned) if isinstance(b, Note) and b.caution]
    notes = [*map(Note, remarks), *(note for note in noted if not note.caution)]
    shortened = [note for note in (*cautions, *notes) if plain_note(note) != note.text]
    details = [*shortened, *(b for b in learned if not (isinstance(b, Note) and b.caution))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GlassfitWarning)  # the page shows each row's notes
        explained = (
            explain_rows(model, assessment, options.identifiers) if options.examples else None
        )
    held_out, decision = assessment.held_out, cut_off(assessment.held_out, options)
    script = _TEMPLATES.get_template("report.js").render()
    page = _TEMPLATES.get_template("report.html").render(
        vars(assessment),
        model=model,
        fit_warnings=[plain_note(note) for note in cautions if not _repeats(note, assessment)],
        data_notes=list(map(plain_note, notes)),
        accuracy_plot=accuracy_figure(held_out, model.target.name, options.examples),
        max_points=MAX_POINTS,
        options=options,
        examples=explained.examples if explained else {},
        row_data=_as_json(explained.rows if explained else []),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        cut_off=decision,
        segments=segments(model, assessment, options, decision.chosen if decision else None),
        card=model_card(model, held_out),
        data_blocks=_as_html(model.data_blocks()),
        model_blocks=_as_html([*details, *(explained.evidence if explained else [])]),
        version=__version__,
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _repeats(note: Note, assessment: Assessment) -> bool:
    """Return whether the fit's warning of groups of rows is among the assessment's own."""
    return all(
        any(text.startswith(NOT_INDEPENDENT) for text in texts)
        for texts in ([note.text], assessment.warnings)
    )


def _as_json(rows: list[Row]) -> list[Markup]:
    """Return each row as JSON that is safe in a script. Long labels leave room for fewer."""
    texts = [htmlsafe_json_dumps(row, ensure_ascii=False, separators=(",", ":")) for row in rows]
    size = sum(len(text.encode(errors="replace")) for text in texts)
    step = max(1, size / _MAX_ROW_BYTES)
    return [texts[int(i * step)] for i in range(int(len(texts) / step))]


def _as_html(blocks: Iterable[Block]) -> list[Markup]:
    """Render as many blocks as fit the size limit, and say how many did not."""
    shown, room, skipped = [], _MAX_DETAIL_BYTES, 0
    for html in map(block_html, blocks):
        if len(html.encode()) <= room:
            shown.append(html)
            room -= len(html.encode())
        else:
            skipped += 1
    if skipped:
        text = f"The model's summary has {counted(skipped, 'more part')}, too large for this page."
        shown.append(Note(text).html_form())
    return list(map(Markup, shown))

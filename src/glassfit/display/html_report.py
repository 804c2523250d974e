"""The report: one self-contained HTML page about a fitted model, for a business reader."""

import math
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from glassfit import __version__
from glassfit.core.estimator import Estimator
from glassfit.core.fitted_model import FittedModel
from glassfit.core.summary import Block, Note
from glassfit.display.accuracy_plots import MAX_POINTS, plot_accuracy
from glassfit.display.figures import to_svg
from glassfit.display.report_examples import choose_examples
from glassfit.display.report_notes import plain_note
from glassfit.display.summary_plots import block_html
from glassfit.errors import GlassfitWarning, counted, warn
from glassfit.evaluation.assessment import Assessment, assess
from glassfit.evaluation.held_out import overlap_warnings
from glassfit.io.atomic import check_writable, replacing
from glassfit.tables.formatting import format_number, format_together
from glassfit.tables.row_groups import NOT_INDEPENDENT

# With the rest of the page, this keeps the file under 1 MB.
_MAX_DETAIL_BYTES = 600_000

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
) -> None:
    """Write a report on a fitted model, as one HTML file that needs no network.

    The report is for a business reader. It says how accurate the model is, which columns matter,
    how some example rows are explained, and whether a linear model would do as well.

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
        Whether to explain a few example rows. That shows their values to the reader.
    sample_weight : array of shape (rows,), default=None
        Weights for the scores, and for any refits of a model that was fitted with weights. A model
        that has not been saved remembers its own, if it is given its training rows unchanged.
    groups : column name, or array of shape (rows,), default=None
        Each row's group. Wherever rows are held out, a group stays together, as in `compare`.
    time : column name, or array of shape (rows,), default=None
        Each row's date or period. Any refits of the model are tested on later rows only.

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
    fitted = FittedModel(model)
    table = fitted.code(X)
    overlap = fitted.share_trained_on(table, y)
    if refit := overlap > 0.5:
        warn("The model was fitted on these rows, so the report cross-validates it instead.")
    assessment = assess(fitted, table, y, refit, sample_weight, groups, time)
    for text in [] if refit else overlap_warnings(overlap):
        assessment.warnings.append(text)
        warn(text)
    write_report(fitted, assessment, path, examples)


def write_report(
    model: FittedModel,
    assessment: Assessment,
    path: str | os.PathLike[str],
    examples: bool,
    remarks: Sequence[str] = (),
) -> None:
    """Write the page. `remarks` say how the table was read and how the model was chosen."""
    learned = model.learned_blocks()
    cautions = [b for b in (*model.remarks, *learned) if isinstance(b, Note) and b.caution]
    notes = [*map(Note, remarks), *(note for note in model.remarks if not note.caution)]
    shortened = [note for note in (*cautions, *notes) if plain_note(note) != note.text]
    details = [*shortened, *(b for b in learned if not (isinstance(b, Note) and b.caution))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GlassfitWarning)  # the page shows each row's notes
        example_rows = choose_examples(model, assessment) if examples else []
    page = _TEMPLATES.get_template("report.html").render(
        vars(assessment),
        model=model,
        fit_warnings=[plain_note(note) for note in cautions if not _repeats(note, assessment)],
        data_notes=list(map(plain_note, notes)),
        accuracy_plot=Markup(to_svg(plot_accuracy(assessment.held_out, model.target.name))),
        max_points=MAX_POINTS,
        examples=example_rows,
        data_blocks=_as_html(model.data_blocks()),
        model_blocks=_as_html(details),
        version=__version__,
    )
    with replacing(path) as file:
        file.write(page.encode())


def _repeats(note: Note, assessment: Assessment) -> bool:
    """Return whether the fit's warning of groups of rows is among the assessment's own."""
    return all(
        any(text.startswith(NOT_INDEPENDENT) for text in texts)
        for texts in ([note.text], assessment.warnings)
    )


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

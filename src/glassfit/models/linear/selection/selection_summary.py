"""The tables, plots and notes that the summaries of these models share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from glassfit.core.summary import Block, Curve, Grid, Intervals, Line, Note
from glassfit.errors import counted, listing
from glassfit.models.linear.selection.cross_validation import FOLDS, Rule
from glassfit.models.linear.selection.fit_assessment import Assessment
from glassfit.models.linear.selection.lasso_path import LassoFit
from glassfit.models.linear.selection.ridge_path import RidgeFit
from glassfit.models.linear.shown_terms import shown_terms
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical
from glassfit.tables.formatting import blank_missing

CV_TITLE = "Cross-validated error, plus or minus one standard error"
_MAX_LISTED = 40
_MAX_PLOTTED = 20


def fit_blocks(tuning: str, statistics: dict[str, float], model_df: float) -> list[Block]:
    """Return the sentence on the tuning, and a table of how well the model fits."""
    rows = (
        ("RMSE on held-out rows, including tuning", statistics["cv_rmse"]),
        ("R² on the training rows", statistics["r2"]),
        ("Effective number of coefficients", model_df),
    )
    return [Note(tuning), Grid("Fit", (), tuple(row for row in rows if not np.isnan(row[1])))]


def coefficient_blocks(
    assessment: Assessment, coefficients: pd.DataFrame, selects: bool, target: str
) -> list[Block]:
    """Return a table of the coefficients in the user's units, and a plot on a common scale."""
    names, refits = assessment.terms.names, assessment.uncertainty
    cells = coefficients[["estimate", "lower", "upper"]]
    # A number changes by one standard deviation, and an indicator changes from 0 to 1.
    numeric = np.isin(np.arange(len(names)), assessment.terms.slopes)
    effects = cells.to_numpy()[1:] * np.where(numeric, assessment.deviations, 1.0)[:, None]
    stability = refits.frequency[assessment.terms.groups] if selects else refits.agreement
    ranked = np.lexsort((-stability, -np.abs(effects[:, 0])))
    listed = np.arange(len(names))
    if len(names) > _MAX_LISTED:
        ever_used = (effects[:, 0] != 0) | (selects and stability > 0)
        ranked = ranked[ever_used[ranked]]
        listed = _with_room(assessment, ranked, _MAX_LISTED)
    plotted = _with_room(assessment, ranked[assessment.estimated[ranked]], _MAX_PLOTTED, fill=False)

    shares = pd.Series(np.append(np.nan, assessment.mask_redundant(stability)))
    cells = cells.set_axis(["coefficient", "95% from", "to"], axis=1)
    heading = "selected" if selects else "same sign"
    cells[heading] = shares.map("{:.0%}".format, na_action="ignore").to_numpy()
    cells = cells.iloc[np.append(0, listed + 1)].dropna(axis=1, how="all")
    rows = tuple(blank_missing(cells).itertuples(name=None))
    title = f"Coefficients, in {target} per unit{_top(len(listed), len(names))}"
    blocks: list[Block] = [Grid(title, ("term", *cells.columns), rows)]
    first_levels = [
        f"{column.name}[{column.labels[0]}]"
        for column in assessment.terms.columns
        if isinstance(column, Categorical) and not column.constant
    ]
    if first_levels:
        blocks.append(Note(f"Each level is compared with the first: {listing(first_levels)}."))
    if len(plotted):
        title = "Effect of a level, or of one standard deviation of a numeric column"
        title += _top(len(plotted), int(assessment.estimated.sum()))
        labels, unit = tuple(names[term] for term in plotted), f"change in {target}"
        blocks.append(Intervals("weights", title, unit, labels, *effects[plotted].T))
    return blocks


def _with_room(assessment: Assessment, ranked: Ints, most: int, fill: bool = True) -> Ints:
    """Return those of the `ranked` terms that there is room for, in the same order."""
    ranks = np.argsort(ranked)
    groups = assessment.terms.groups[ranked[ranks]]
    return ranked[np.sort(ranks[shown_terms(groups, len(ranks) - ranks * 1.0, most, fill=fill)])]


def _top(shown: int, count: int) -> str:
    return f" (top {shown} of {count:,})" if shown < count else ""


def method_notes(assessment: Assessment, selects: bool) -> list[Block]:
    """Return notes on the source of the intervals and frequencies, and on the lack of p-values."""
    intervals = (
        "Prediction intervals come from the errors on held-out rows. The whole fit, including its "
        f"tuning, was repeated without each of {FOLDS} folds (cross-conformal prediction)."
    )
    if assessment.uncertainty.df:
        intervals += (
            " The interval for a coefficient or for the mean is that of least squares on all "
            "columns, which tuning has not biased, extended to contain this model's estimate. It "
            "assumes a linear relationship and a constant residual variance."
        )
    cause = "columns are selected for their fit" if selects else "coefficients are shrunk"
    stability = f"There are no p-values, because the usual ones are not valid after {cause}."
    if assessment.resamples:
        refits = f"{counted(assessment.resamples, 'refit')} on random two-thirds of the rows"
        stability += (
            f" 'selected' is the share of {refits} that used the column. A coefficient of 0 means "
            "that the term was left out, not that it has no effect."
            if selects
            else f" 'same sign' is the share of {refits} in which the coefficient kept its sign."
        )
    return [Note(intervals), Note(stability)]


def describe_rule(rule: Rule, simplest: str) -> str:
    """Return the words that complete 'The tuned value is …'.

    `simplest` is "largest" or "smallest", whichever gives the simpler model.
    """
    if rule == "min":
        return f"the one with the least error in {FOLDS}-fold cross-validation"
    return (
        f"the {simplest} whose error in {FOLDS}-fold cross-validation is within one standard error "
        "of the least"
    )


def rmse_line(mse: Floats, std_error: Floats | None = None) -> tuple[Line, ...]:
    """Return mean squared errors as a line of RMSE, with a band of one standard error if given."""
    band = () if std_error is None else (np.maximum(mse - std_error, 0), mse + std_error)
    return (Line("RMSE", *np.sqrt([mse, *band])),)


def penalty_curves(
    assessment: Assessment,
    fit: LassoFit | RidgeFit,
    penalties: Floats,
    path: Floats,
    error: tuple[Line, ...],
    error_title: str,
) -> list[Block]:
    """Return plots of the `path` (g, p) and of the `error` against positive penalties (g,).

    The coefficients are standardised, and the largest at the chosen penalty come first.
    """
    path = path * assessment.deviations
    ranked = np.lexsort((-np.abs(path).sum(axis=0), -np.abs(fit.coef * assessment.deviations)))
    ranked = ranked[np.count_nonzero(path, axis=0)[ranked] > 0]
    ranked = _with_room(assessment, ranked, _MAX_LISTED, fill=False)
    lines = tuple(Line(assessment.terms.names[term], path[:, term]) for term in ranked)
    # A logarithmic axis cannot show zero.
    chosen = fit.penalty or None
    x_label = "penalty λ" if chosen else "penalty λ (the chosen value, 0, is not shown)"
    title, y_label = "Coefficients as the penalty grows", "coefficient per standard deviation"
    paths = Curve("path", title, x_label, y_label, penalties, lines, chosen, log_x=True)
    errors = replace(paths, name="error", title=error_title, y_label="RMSE", lines=error)
    return [curve for curve in (paths, errors) if curve.lines]


def path_frame(assessment: Assessment, columns: Mapping[str, object], coef: Floats) -> pd.DataFrame:
    """Return `path_`. The terms go under `coef`, so their names cannot clash with `columns`."""
    parts = {name: pd.DataFrame({"": column}) for name, column in columns.items()}
    parts["coef"] = pd.DataFrame(assessment.mask_redundant(coef), columns=assessment.terms.names)
    return pd.concat(parts, axis=1)

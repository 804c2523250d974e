"""The summary blocks that selection and shrinkage models share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from glassfit.core.summary import Block, Curve, Grid, Intervals, Line, Note
from glassfit.errors import counted, listing
from glassfit.models.linear.selection.cross_validation import FOLDS, Rule
from glassfit.models.linear.selection.selection_fit import Assessment
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical
from glassfit.tables.formatting import blank_gaps

_MOST_LISTED = 40
_MOST_DRAWN = 20


def fit_blocks(how: str, statistics: dict[str, float], complexity: float) -> list[Block]:
    """Say how the model was tuned and how well it fits."""
    facts = (
        ("RMSE on rows left out, tuning included", statistics["cv_rmse"]),
        ("R² on the training rows", statistics["r2"]),
        ("Effective number of weights", complexity),
    )
    return [Note(how), Grid("Fit", (), tuple(fact for fact in facts if not np.isnan(fact[1])))]


def weight_blocks(
    assessment: Assessment, coefficients: pd.DataFrame, frequency: Floats | None, target: str
) -> list[Block]:
    """List the weights in the user's units, and draw them on a common scale."""
    names, slopes = assessment.terms.names, assessment.terms.slopes
    cells = coefficients[["estimate", "lower", "upper"]]
    # A level or a gap flag goes from 0 to 1.
    steps = np.where(np.isin(np.arange(len(names)), slopes), assessment.deviations, 1.0)
    effects = cells.to_numpy()[1:] * steps[:, None]
    stable = assessment.uncertainty.agreement if frequency is None else frequency
    ranked = np.lexsort((-stable, -np.abs(effects[:, 0])))
    listed = np.arange(len(names))
    if len(names) > _MOST_LISTED:
        ever_used = (effects[:, 0] != 0) | (frequency is not None and frequency > 0)
        ranked = ranked[ever_used[ranked]]
        listed = ranked[:_MOST_LISTED]
    drawn = ranked[assessment.estimated[ranked]][:_MOST_DRAWN]

    shares = pd.Series(np.append(np.nan, np.where(assessment.estimated, stable, np.nan)))
    cells = cells.set_axis(["weight", "95% from", "to"], axis=1)
    heading = "same sign" if frequency is None else "selected"
    cells[heading] = shares.map("{:.0%}".format, na_action="ignore").to_numpy()
    cells = cells.iloc[np.append(0, listed + 1)].dropna(axis=1, how="all")
    rows = tuple(blank_gaps(cells).itertuples(name=None))
    title = f"Weights, in {target} per unit{_of_all(len(listed), len(names))}"
    blocks: list[Block] = [Grid(title, ("term", *cells.columns), rows)]
    bases = [
        f"{column.name}[{column.labels[0]}]"
        for column in assessment.terms.columns
        if isinstance(column, Categorical) and not column.constant
    ]
    if bases:
        blocks.append(Note(f"A level's weight is measured from the first level: {listing(bases)}."))
    if len(drawn):
        title = "Effect of a level, or of one standard deviation of a number"
        title += _of_all(len(drawn), int(assessment.estimated.sum()))
        labels = tuple(names[term] for term in drawn)
        blocks.append(Intervals("weights", title, f"change in {target}", labels, *effects[drawn].T))
    return blocks


def _of_all(shown: int, count: int) -> str:
    return f" (top {shown} of {count:,})" if shown < count else ""


def method_notes(assessment: Assessment, selects: bool) -> list[Block]:
    """Say where the intervals and the frequencies come from, and why there are no p-values."""
    text = (
        "An interval for a new row comes from the errors on rows left out: the whole fit, tuning "
        f"included, was repeated without each of {FOLDS} folds (cross-conformal prediction)."
    )
    if assessment.uncertainty.df:
        text += (
            " An interval for a weight or for the mean is that of least squares on every column, "
            "which no tuning has biased, stretched to hold this model's estimate. It assumes a "
            "linear relation and even noise."
        )
    why = "columns chosen because they fit well" if selects else "weights shrunk on purpose"
    stability = f"There are no p-values, because the usual ones are wrong for {why}."
    if assessment.resamples:
        refits = f"{counted(assessment.resamples, 'refit')} on random two-thirds of the rows"
        stability += (
            f" 'selected' is the share of {refits} that used the column. A weight of 0 means "
            "that a term was left out, not that it has no effect."
            if selects
            else f" 'same sign' is the share of {refits} in which the weight kept its sign."
        )
    return [Note(text), Note(stability)]


def by_cross_validation(rule: Rule, simplest: str) -> str:
    """Finish the sentence 'It is …' about a tuned value; `simplest` names the cautious end."""
    if rule == "min":
        return f"the one with the least error in {FOLDS}-fold cross-validation"
    return (
        f"the {simplest} whose error in {FOLDS}-fold cross-validation is within one standard error "
        "of the least"
    )


def error_line(squares: Floats, std_error: Floats | None = None) -> tuple[Line, ...]:
    """Turn mean squared errors into a line of RMSE, with a band of one standard error."""
    if std_error is None:
        return (Line("RMSE", np.sqrt(squares)),)
    band = np.sqrt(np.maximum(squares - std_error, 0)), np.sqrt(squares + std_error)
    return (Line("RMSE", np.sqrt(squares), *band),)


def path_lines(assessment: Assessment, path: Floats, coef: Floats) -> tuple[Line, ...]:
    """Standardise a path (points, terms). The terms that weigh most in `coef` come first."""
    path = path * assessment.deviations
    ranked = np.lexsort((-np.abs(path).sum(axis=0), -np.abs(coef * assessment.deviations)))
    ranked = ranked[np.count_nonzero(path, axis=0)[ranked] > 0][:_MOST_LISTED]
    return tuple(Line(assessment.terms.names[term], path[:, term]) for term in ranked)


def penalty_curves(
    penalties: Floats, chosen: float, path: tuple[Line, ...], error: tuple[Line, ...], how: str
) -> list[Grid | Curve]:
    """Draw the `path`, and the `error` that was measured `how`, against positive penalties."""
    # A logarithmic axis has no place for zero.
    label = "penalty λ" if chosen else "penalty λ (the chosen one, 0, lies off the left end)"
    title, height = "Weights as the penalty grows", "weight per standard deviation"
    weights = Curve("path", title, label, height, penalties, path, chosen or None, log_x=True)
    errors = replace(weights, name="error", title=how, y_label="RMSE", lines=error)
    return [curve for curve in (weights, errors) if curve.lines]


def path_frame(assessment: Assessment, facts: Mapping[str, object], coef: Floats) -> pd.DataFrame:
    """Put the terms under the heading `coef`, where their names cannot clash with the `facts`."""
    coef = np.where(assessment.estimated, coef + 0.0, np.nan)
    parts = {name: pd.DataFrame({"": column}) for name, column in facts.items()}
    return pd.concat(parts | {"coef": pd.DataFrame(coef, columns=assessment.terms.names)}, axis=1)

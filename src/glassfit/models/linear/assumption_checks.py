"""Verdicts on the assumptions of a least-squares fit, with a remedy for each.

With enough rows every test rejects, so a "problem" needs a large effect as well as a small p-value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from glassfit.core.summary import Block, Grid, Note
from glassfit.errors import counted, listing
from glassfit.models.linear import assumption_tests
from glassfit.models.linear.assumption_tests import Outcome
from glassfit.models.linear.coefficient_summary import group_name, number_cell, p_value_cell
from glassfit.models.linear.influence import Influence
from glassfit.numerics.least_squares.qr import Source
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.design import Design

Verdict: TypeAlias = Literal["no sign", "slight", "problem", "not tested"]

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Check:
    """The test of one assumption. `effect` names the measure whose value is `effect_size`."""

    saved_name = "Check"

    assumption: str
    test: str
    statistic: float
    p_value: float
    effect: str
    effect_size: float
    verdict: Verdict
    remedy: str


_MEASUREMENT = Check(
    "measurement error",
    "none",
    np.nan,
    np.nan,
    "",
    np.nan,
    "not tested",
    "No test can tell whether the features were measured without error. Measurement error in a "
    "column biases its coefficient towards zero, and can bias the others in either direction.",
)


def run_checks(
    design: Design, fit: LeastSquares, source: Source, rows: Influence, covariance: str
) -> tuple[Check, ...]:
    """Check each assumption on the training rows, in three more passes over them."""
    reset = assumption_tests.reset_test(fit, source)
    normal = assumption_tests.normality_test(fit, rows)
    variance = assumption_tests.breusch_pagan_test(fit, source, rows)
    serial = assumption_tests.durbin_watson_test(fit, source, rows)
    robust = (
        "Set covariance='HC3' to get valid standard errors for the coefficients."
        if covariance == "classical"
        else "The coefficients' standard errors already allow for unequal variances."
    )
    grouped = {
        "cluster": "Clustered standard errors allow for this only within a cluster.",
        "HAC": "The HAC standard errors allow for this, up to the chosen number of lags.",
    }.get(
        covariance,
        "If the rows belong to groups or periods, pass that column as cluster. For a time series, "
        "set covariance='HAC'.",
    )
    return (
        _tested(
            ("linearity", "RESET", reset),
            ("partial R²", 0.02),
            "The residuals follow a curve. Add log(), poly() or an interaction with formula, "
            "transform the target, or fit GPXRegressor.",
        ),
        _tested(
            ("normality", normal.method, normal),
            ("QQ misfit", 0.02),
            f"The residuals have skewness {format_number(normal.skewness, 2)} and excess kurtosis "
            f"{format_number(normal.excess_kurtosis, 2)}. Prediction intervals may be "
            "inaccurate, and with few rows so may p-values. Look for outliers, or transform the "
            "target.",
        ),
        _tested(
            ("constant variance", "Breusch-Pagan", variance),
            ("variance spread", 0.3),
            f"{robust} Prediction intervals assume a constant variance, so pass sample_weight "
            "or transform the target.",
        ),
        _tested(
            ("independence", "Durbin-Watson", serial),
            ("autocorrelation", 0.1),
            f"Neighbouring rows have correlated residuals. {grouped} If the table is just "
            "sorted by the target, ignore this test.",
        ),
        _collinearity(design, fit),
        _influence(rows),
        _MEASUREMENT,
    )


def _tested(test: tuple[str, str, Outcome], effect: tuple[str, float], remedy: str) -> Check:
    """Judge a test, (assumption, name, outcome), by its effect, (name, threshold)."""
    (assumption, name, found), (measure, limit) = test, effect
    verdict: Verdict = "problem" if abs(found.effect_size) >= limit else "slight"
    if not found.p_value < SIGNIFICANCE:
        verdict, remedy = "not tested" if np.isnan(found.p_value) else "no sign", ""
    numbers = found.statistic, found.p_value, measure, found.effect_size
    return Check(assumption, name, *numbers, verdict, remedy)


def _graded(size: float, slight: float, problem: float) -> Verdict:
    if np.isnan(size):
        return "not tested"
    return "problem" if size >= problem else "slight" if size >= slight else "no sign"


def column_inflation(design: Design, fit: LeastSquares) -> pd.DataFrame:
    """Return the GVIF of each column's own terms and of each interaction's."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for term, owners in enumerate(design.owners, start=int(fit.intercept)):
        groups.setdefault(owners, []).append(term)
    found = [
        assumption_tests.generalised_inflation(fit, np.array(terms)) for terms in groups.values()
    ]
    names = pd.Index([group_name(design, owners) for owners in groups], name="column")
    return pd.DataFrame(
        [(gvif, df, gvif ** (1 / max(df, 1))) for gvif, df in found],
        index=names,
        columns=["gvif", "df", "per_term"],
    )


def _collinearity(design: Design, fit: LeastSquares) -> Check:
    inflation = column_inflation(design, fit)["per_term"].sort_values(ascending=False)
    largest, remedies = float(inflation.max()), []
    if aliased := len(fit.aliases.terms):
        remedies.append(f"Remove the cause of {counted(aliased, 'aliased term')}.")
    if inflated := inflation.index[inflation >= 5].tolist():
        remedies.append(
            f"The other terms nearly determine {listing(inflated, 4)}, so those coefficients are "
            "imprecise, although the predictions are not. Drop or merge columns, or fit "
            "RidgeRegression."
        )
        if not fit.intercept or any(len(owners) > 1 for owners in design.owners):
            remedies.append(
                "In an interaction, or without an intercept, a column can have a high VIF just "
                "because its mean is far from zero."
            )
    verdict = "problem" if aliased else _graded(largest, 5, 10)
    test = ("multicollinearity", "largest VIF", largest, np.nan)
    return Check(*test, "std error ×", largest**0.5, verdict, " ".join(remedies))


def _influence(rows: Influence) -> Check:
    largest = float(np.fmax.reduce(rows.cooks_distance))
    verdict, remedies = _graded(largest, 0.5, 1), []
    if strong := np.count_nonzero(rows.cooks_distance >= 0.5):
        remedies.append(
            f"The coefficients are strongly influenced by {counted(int(strong), 'row')} with a "
            "Cook's distance of 0.5 or more. Check for errors there, and compare with a fit that "
            "leaves such rows out."
        )
    if verdict != "not tested" and (alone := np.count_nonzero(rows.leverage == 1)):
        verdict = "problem" if verdict == "problem" else "slight"
        remedies.append(
            f"The fit passes through {counted(int(alone), 'row')} of leverage 1, as happens when a "
            "level occurs only once. Merge rare levels."
        )
    leverage = float(np.fmax.reduce(rows.leverage))
    test = ("influential rows", "largest Cook's D", largest, np.nan)
    return Check(*test, "top leverage", leverage, verdict, " ".join(remedies))


def check_blocks(checks: Sequence[Check], remedied: Sequence[Verdict]) -> Iterator[Block]:
    """Yield the table of verdicts, the remedies for the verdicts in `remedied`, and a caveat."""
    rows = tuple(
        (
            check.assumption,
            check.verdict,
            check.test,
            number_cell(check.statistic),
            p_value_cell(check.p_value),
            f"{check.effect} {format_number(check.effect_size, 2)}"
            if np.isfinite(check.effect_size)
            else "",
        )
        for check in checks
    )
    yield Grid("Assumptions", ("assumption", "verdict", "test", "statistic", "p", "effect"), rows)
    for check in checks:
        if check.verdict in remedied:
            yield Note(f"{check.assumption.capitalize()} ({check.verdict}). {check.remedy}")
    yield Note(
        "'Slight' means detectable but small. 'No sign' means that no violation was detected, "
        f"which is weak evidence when there are few rows. {_MEASUREMENT.remedy}"
    )

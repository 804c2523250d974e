"""The summary of a linear regression."""

from collections.abc import Iterator

import numpy as np

from glassfit.core.summary import Block, Grid, Note
from glassfit.models.linear import coefficient_summary
from glassfit.models.linear.assumption_checks import check_blocks
from glassfit.models.linear.linear_fit import MOST_CELLS_CHECKED, MOST_ROWS_CHECKED, LinearState
from glassfit.models.linear.robust_errors import describe_errors
from glassfit.tables.formatting import format_number


def linear_blocks(state: LinearState, target: str) -> Iterator[Block]:
    """Yield the fit statistics, the coefficients, the joint tests and the assumption checks."""
    design, table, level = state.design, state.table(), state.level
    yield Grid("Fit", (), tuple(_fit_rows(state)))
    yield from coefficient_summary.coefficient_blocks(design, table, "t", level)
    yield from coefficient_summary.sentence_blocks(design, table, target, level)
    yield from coefficient_summary.weight_blocks(design, table, state.moments.steps, target, level)
    if state.fit.exact:
        return
    groups = coefficient_summary.joint_terms(design)
    tests = state.joint_tests({name: terms for name, terms in groups.items() if len(terms) > 1})
    yield from coefficient_summary.joint_test_blocks(design, tests, "F")
    if state.checks:
        yield from check_blocks(state.checks, ["problem"])
    elif state.absorbed is not None:
        yield Note("The assumptions are not checked in a model with absorbed fixed effects.")
    else:
        yield Note(
            "The assumptions were not checked, because the table is in partitions or has over "
            f"{MOST_ROWS_CHECKED:,} rows or {MOST_CELLS_CHECKED:,} rows × terms. To check them, "
            "run diagnose. It needs the rows in memory; if they do not fit, use a model of a "
            "random sample."
        )


def _fit_rows(state: LinearState) -> Iterator[tuple[str, str]]:
    found = state.statistics()
    shown = {key: format_number(number) for key, number in found.items()}
    label = "R²" if state.fit.intercept or state.absorbed else "R², uncentred"
    yield label, f"{shown['r2']} (adjusted {shown['adj_r2']})"
    if state.absorbed is not None:
        yield "Within R²", shown["within_r2"]
        yield "Fixed effects", state.absorbed.describe(state.design.columns)
    if state.fit.exact:
        return
    label = "Residual standard error" + (" at weight 1" if state.uneven_weights else "")
    yield label, f"{shown['sigma']} on {shown['df_residual']} degrees of freedom"
    if not np.isnan(found["f"]):
        p_value = coefficient_summary.p_value_cell(found["f_p_value"])
        df = f"{state.fit.rank - state.fit.intercept:,} and {state.test_df:,} degrees of freedom"
        yield "F", f"{shown['f']} on {df}, p {'= ' * isinstance(p_value, float)}{p_value}"
    for name, key in (("Log likelihood", "log_likelihood"), ("AIC", "aic"), ("BIC", "bic")):
        yield name, format_number(found[key], 6)
    clusters = state.clusters or (state.test_df + 1,)  # a file of the first release has no counts
    yield "Standard errors", describe_errors(state.covariance_kind, clusters, state.lags)

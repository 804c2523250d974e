"""The blocks of a GLM's summary: statistics of the fit, and the coefficients in three forms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from glassfit.core.summary import Block, Grid, Intervals, Note
from glassfit.errors import counted
from glassfit.models.glm.glm_state import MEAN, GLMRegressorState, GLMState, LogisticState
from glassfit.models.linear.coefficient_summary import (
    coefficient_blocks,
    sentence_blocks,
    weight_blocks,
)
from glassfit.models.linear.robust_errors import describe_errors
from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import format_number, shown_label
from glassfit.tables.target import Classes

_MAX_CLASSES_DESCRIBED = 6


def regressor_blocks(state: GLMRegressorState, target: str) -> list[Block]:
    """Describe a `GLMRegressor`, given the name of its target."""
    known = state.likelihood.known_dispersion
    dispersion = "1, by assumption" if known else format_number(state.likelihood.dispersion)
    link = state.link or ("log" if state.power else "identity")
    facts = [("Family", f"{_family_name(state)}, {link} link"), ("Dispersion", dispersion)]
    if state.theta is not None:
        facts[1] = ("Theta", "infinite")
        if state.theta < np.inf:
            error = format_number(state.theta_std_error or np.nan)
            facts[1] = ("Theta", f"{format_number(state.theta)} (standard error {error})")
    if state.absorbed is not None:
        facts.append(("Fixed effects", state.absorbed.describe(state.design.columns)))
        facts.append(("Within R² (deviance)", format_number(state.statistics()["within_r2"])))
    blocks: list[Block] = [_fit_block(state, *facts)]
    if state.exposure is not None:
        name = state.design.columns[state.exposure].name
        blocks.append(Note(f"The mean is assumed to be proportional to the exposure, {name!r}."))
    output = target if state.scale == "target" else f"{state.scale} of {target}"
    multiplied = {"log": f"{target} is", "log-odds": f"The odds of {target} are"}.get(state.scale)
    return [*blocks, *_contrast_blocks(state, MEAN, output, multiplied)]


def _family_name(state: GLMRegressorState) -> str:
    quasi = "" if state.likelihood.known_dispersion else "quasi-"
    if state.link is not None:
        return f"{quasi}binomial"
    if state.theta is not None:
        return "negative binomial"
    if state.likelihood.shape_parameters:
        return f"Tweedie of estimated power {state.power:.4g}"
    names = {0.0: "Gaussian", 1.0: f"{quasi}Poisson", 2.0: "gamma"}
    return names.get(state.power, f"Tweedie of power {state.power:g}")


def logistic_blocks(state: LogisticState, target: Classes) -> list[Block]:
    """Describe a `LogisticRegression`, comparing each class with the first."""
    first, *others = target.labels if state.positive else target.labels[::-1]
    method = "Firth's penalised likelihood" if state.firth else "maximum likelihood"
    if state.link == "probit":
        output = f"probit of {target.name} = {shown_label(others[0])}"
        fit = _fit_block(state, ("Method", method), ("Link", "probit"))
        return [fit, *_contrast_blocks(state, state.reported()[0], output, None)]
    blocks: list[Block] = [_fit_block(state, ("Method", method))]
    described = zip(others[:_MAX_CLASSES_DESCRIBED], state.reported(), strict=False)
    for label, contrast in described:
        odds = f"odds of {target.name} = {shown_label(label)}"
        if len(others) > 1:
            odds += f" against {shown_label(first)}"
        for block in _contrast_blocks(state, contrast, f"log-{odds}", f"The {odds} are"):
            if isinstance(block, Intervals) and len(others) > 1:
                block = replace(block, name=f"{block.name} {label}")
            if not (isinstance(block, Note) and block in blocks):
                blocks.append(block)
    if (rest := len(others) - _MAX_CLASSES_DESCRIBED) > 0:
        blocks.append(Note(f"coefficients_ has {counted(rest, 'more table')} like these."))
    return blocks


def _fit_block(state: GLMState, *facts: tuple[str, str]) -> Grid:
    statistics = state.likelihood.statistics()
    shown = {key: format_number(number, 6) for key, number in statistics.items()}
    rows = [
        *facts,
        ("Deviance", f"{shown['deviance']} on {shown['df_residual']} degrees of freedom"),
        ("Null deviance", shown["null_deviance"]),
        ("Share of deviance explained", format_number(statistics["r2"])),
        ("Log likelihood", shown["log_likelihood"]),
        ("AIC", shown["aic"]),
        ("BIC", shown["bic"]),
    ]
    if (robust := state.robust) is not None:
        rows.append(("Standard errors", describe_errors(robust.kind, robust.clusters, robust.lags)))
    if state.profile is not None:
        rows.append(("Intervals of the coefficients", "profile likelihood"))
    return Grid("Fit", (), tuple(row for row in rows if row[1] != "NaN"))


def _contrast_blocks(
    state: GLMState, contrast: Floats, output: str, multiplied: str | None
) -> Iterator[Block]:
    """Show the coefficients of `output` as a table, as sentences and as a plot.

    If the output is a logarithm, `multiplied` opens each sentence, as in "The odds are".
    """
    table, level = state.table(contrast), state.level
    statistic = "z" if state.likelihood.known_dispersion else "t"
    yield from coefficient_blocks(state.design, table, statistic, level, f"Coefficients: {output}")
    table.loc[state.unbounded(contrast)] = np.nan
    yield from sentence_blocks(state.design, table, output, level, multiplied)
    yield from weight_blocks(state.design, table, state.steps, output, level)

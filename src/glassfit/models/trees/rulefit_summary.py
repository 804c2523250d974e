"""A fitted RuleFit model as tables: its terms, its summary, and the rules that hold for a row."""

from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Evidence
from glassfit.core.estimator import Fitted
from glassfit.core.summary import Block, Grid, Note
from glassfit.models.trees.rule_ensemble import Ensemble
from glassfit.models.trees.rule_text import describe_rule
from glassfit.models.trees.rulefit_fit import RuleFitState
from glassfit.models.trees.rules import rule_values
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Column
from glassfit.tables.formatting import format_value
from glassfit.tables.target import Classes, Target


def rule_table(fitted: Fitted[RuleFitState]) -> pd.DataFrame:
    """Return the estimators' `rules_`."""
    ensemble = fitted.state.ensemble
    names = {"rule": [describe_rule(rule, fitted.schema.columns) for rule in ensemble.rules]}
    facts = {"support": ensemble.supports}
    return _term_table(fitted.target, names, ensemble.effects, facts, ensemble.rule_stds)


def linear_table(fitted: Fitted[RuleFitState]) -> pd.DataFrame:
    """Return the estimators' `linear_terms_`."""
    terms, slopes = fitted.state.ensemble.lines, fitted.state.ensemble.slopes
    columns = [fitted.schema.columns[j] for j in terms.columns]
    limits = {
        name: [column.decode(cell) for column, cell in zip(columns, cells, strict=True)]
        for name, cells in (("low", terms.low), ("high", terms.high))
    }
    names = {"column": [column.name for column in columns]}
    return _term_table(fitted.target, names, slopes, limits, terms.spreads)


def _term_table(
    target: Target, names: dict[str, Any], coef: Floats, facts: dict[str, Any], stds: Floats
) -> pd.DataFrame:
    """Tabulate the terms with non-zero `coef` (outputs × terms), the most important first."""
    if isinstance(target, Classes) and not target.positive:
        coef = -coef  # The ensemble gives the log-odds of the second class.
    table = pd.concat(
        pd.DataFrame({**names, "coefficient": c, **facts, "importance": np.abs(c) * stds})
        for c in coef
    )
    if isinstance(target, Classes) and len(coef) > 1:
        table.insert(0, "class", target.array.repeat(len(stds)))
    table = table[coef.ravel() != 0]
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def rule_evidence(
    ensemble: Ensemble, columns: tuple[Column, ...], values: Floats
) -> list[Evidence]:
    """List the rules of a one-output ensemble that hold for each row, the largest effect first.

    A rule holds only partly for an unseen level, and its effect is reduced in proportion.
    """
    effects, supports = ensemble.effects[0], ensemble.supports.tolist()
    texts = [describe_rule(rule, columns) for rule in ensemble.rules]
    sizes = (np.abs(effects) * ensemble.rule_stds).tolist()
    order = np.argsort(-np.abs(effects), kind="stable").tolist()
    return [
        tuple(
            {"effect": row[i], "support": supports[i], "importance": sizes[i], "rule": texts[i]}
            for i in order
            if row[i]
        )
        for row in (rule_values(ensemble.rules, values, ensemble.shares) * effects).tolist()
    ]


def rulefit_blocks(fitted: Fitted[RuleFitState], output_name: str) -> list[Block]:
    """Return the summary. `output_name` says what the terms add up to."""
    state, rules, linear = fitted.state, rule_table(fitted), linear_table(fitted)
    if rules.empty and linear.empty:
        text = "No term helps on held-out rows, so all rows get the same prediction."
        return [Note(text, caution=True)]
    rules["rule"] = rules.pop("rule")  # A grid shortens long text in every column but the last.
    linear[["low", "high"]] = linear[["low", "high"]].map(format_value)
    tables = {
        f"Rules: {len(state.ensemble.rules)} of {state.rules_tried:,} tried": rules,
        "Linear terms, which are constant below low and above high": linear,
    }
    note = Note(
        f"A rule adds its coefficient to {output_name} where it holds. Support is the proportion "
        "of training rows where it holds, and importance is the standard deviation of a term's "
        "effect. The terms were selected and shrunk, so they have no p-values. Another sample of "
        "rows may give different rules that predict equally well."
    )
    return [*(_grid(title, table) for title, table in tables.items() if len(table)), note]


def _grid(title: str, table: pd.DataFrame) -> Grid:
    cells = table.astype({name: str for name in ("class", "column") if name in table})
    return Grid(title, tuple(table.columns), tuple(map(tuple, cells.to_numpy(object))))

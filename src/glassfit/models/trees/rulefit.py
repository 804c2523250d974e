"""RuleFit: a few rules and linear terms, added up (Friedman and Popescu, 2008)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Evidence, Request, by_class
from glassfit.core.classifier import Classifier
from glassfit.core.estimator import Estimator, Traits
from glassfit.core.explanation import Scale
from glassfit.core.options import check_choice, check_count
from glassfit.core.regressor import ConformalRegressor
from glassfit.core.summary import Block, Grid, Note
from glassfit.models.trees.rule_ensemble import Ensemble, EnsemblePath
from glassfit.models.trees.rule_text import describe_rule, filled
from glassfit.models.trees.rules import fired
from glassfit.models.trees.sparse_lasso import PENALTIES
from glassfit.models.trees.tree_training import Rows, best_step, prepare_rows, steps_without_each
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.conformal import Errors
from glassfit.numerics.probability_calibration import fit_softmax
from glassfit.numerics.progress import report_progress
from glassfit.tables.formatting import format_value
from glassfit.tables.training import Training

_USUAL_CANDIDATES = 700
_ROWS_A_RULE = 6


@dataclass(frozen=True)
class RuleFitState:
    """The ensemble, how many rules it was chosen from, and a regressor's held-out errors."""

    saved_name = "RuleFitState"

    ensemble: Ensemble
    rules_tried: int
    errors: Errors | None


class _RuleFit(Estimator[RuleFitState]):
    """What the regressor and the classifier share."""

    _title = "RuleFit"
    _traits = Traits(False, False, True, "a short list of if-then rules that add up")
    _method = (
        "The output is a sum of rules and linear terms, so the breakdown is the model itself. A "
        "rule counts where it fires for this row and not for the reference row, or the other way "
        "round, and its effect is shared equally among its columns, even one that equals the "
        "reference's. The terms were selected and shrunk, so there are no error bars."
    )
    _state_type = RuleFitState
    _takes_any_reference = True

    def __init__(
        self, *, max_rules: int = 30, max_conditions: int = 3, linear: bool = True
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.linear = linear

    @property
    def rules_(self) -> pd.DataFrame:
        """The rules, most important first, with their coefficient, support and importance."""
        ensemble, columns = self._state.ensemble, self._fitted.schema.columns
        supports = ensemble.supports
        return self._terms(
            {"rule": [describe_rule(rule, columns) for rule in ensemble.rules]},
            ensemble.effects,
            {"support": supports},
            np.sqrt(supports * (1 - supports)),
        )

    @property
    def linear_terms_(self) -> pd.DataFrame:
        """The linear terms: a coefficient per unit, or day, between `low` and `high`."""
        lines = self._state.ensemble.lines
        columns = [self._fitted.schema.columns[j] for j in lines.columns]
        ends = {
            end: [column.decode(cell) for column, cell in zip(columns, cells, strict=True)]
            for end, cells in (("low", lines.low), ("high", lines.high))
        }
        names = {"column": [column.name for column in columns]}
        return self._terms(names, self._state.ensemble.slopes, ends, lines.spreads)

    def _terms(
        self, names: dict[str, Any], coef: Floats, facts: dict[str, Any], spreads: Floats
    ) -> pd.DataFrame:
        """Tabulate the terms in use. Importance is the standard deviation of a term's effect."""
        table = pd.concat(
            pd.DataFrame({**names, "coefficient": c, **facts, "importance": np.abs(c) * spreads})
            for c in coef
        )
        if len(coef) > 1:
            assert isinstance(self, Classifier)
            table.insert(0, "class", self.classes_.repeat(len(spreads)))
        table = table[coef.ravel() != 0]
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def _tune(self, training: Training) -> tuple[Rows, Ensemble, int, list[Floats]]:
        """Return the rows, the ensemble, the number of candidates and each fold's held-out scores.

        Each fold mines its own rules. Rules mined from all rows would have seen the held-out ones.
        """
        check_count("max_rules", self.max_rules)
        check_count("max_conditions", self.max_conditions)
        check_choice("linear", self.linear, (True, False))
        logistic = self._task == "classification"
        # Each row has a cell for every candidate rule, and a held-out score at every penalty.
        outputs = int(training.y.max()) + 1 if logistic else 1
        rows = prepare_rows(training, extra_width=_USUAL_CANDIDATES + len(PENALTIES) * outputs)
        targets = rows.targets[:, 1:] if len(rows.order) == 2 else rows.targets

        def path(chosen: Bools | slice) -> EnsemblePath:
            return EnsemblePath(
                rows.values[chosen],
                targets[chosen],
                rows.shares,
                rows.useful,
                logistic=logistic,
                max_rules=min(self.max_rules, 1 + len(targets) // _ROWS_A_RULE),
                max_conditions=min(self.max_conditions, len(targets)),
                linear=self.linear,
            )

        losses, held_out = [], []
        for train, test in rows.splits():
            scores, y = path(train).scores(rows.values[test]), targets[test]
            scores = scores[np.arange(len(PENALTIES)).clip(max=len(scores) - 1)]
            loss = np.logaddexp(0, scores) - y * scores if logistic else (y - scores) ** 2
            losses.append(loss.sum(axis=(1, 2)))
            held_out.append(scores)
        report_progress("fitting on all rows")
        whole = path(slice(None))
        ensemble = whole.ensemble(best_step(np.array(losses)))
        steps = steps_without_each(np.array(losses))
        return (
            rows,
            ensemble,
            len(whole.rules),
            [s[k] for s, k in zip(held_out, steps, strict=True)],
        )

    def _scores(self, values: Floats) -> Floats:
        return self._state.ensemble.scores(filled(values, self._fitted.schema.columns))

    def _explain(self, values: Floats, output: int, sign: float, request: Request) -> Breakdown:
        ensemble, columns = self._state.ensemble, self._fitted.schema.columns
        values, reference = filled(values, columns), filled(request.reference[None], columns)
        return Breakdown(
            ensemble.scores(values)[:, output],
            np.full(len(values), ensemble.scores(reference)[0, output]),
            ensemble.contributions(values, reference[0], output),
            evidence=self._evidence(values, sign * ensemble.effects[output]),
        ).times(sign)

    def _evidence(self, values: Floats, effects: Floats) -> list[Evidence]:
        """List the rules that fired, largest effect first. An unseen level fires one in part."""
        ensemble, columns = self._state.ensemble, self._fitted.schema.columns
        texts = [describe_rule(rule, columns) for rule in ensemble.rules]
        supports = ensemble.supports.tolist()
        sizes = (np.abs(effects) * np.sqrt(ensemble.supports * (1 - ensemble.supports))).tolist()
        order = np.argsort(-np.abs(effects), kind="stable").tolist()
        return [
            tuple(
                {"effect": row[i], "support": supports[i], "importance": sizes[i], "rule": texts[i]}
                for i in order
                if row[i]
            )
            for row in (fired(ensemble.rules, values, ensemble.shares) * effects).tolist()
        ]

    def _blocks(self) -> list[Block]:
        rules, lines = self.rules_, self.linear_terms_
        if rules.empty and lines.empty:
            text = "No term helps on rows left out, so all rows get the same prediction."
            return [Note(text, caution=True)]
        # Last, where a grid does not shorten it.
        rules = rules[[*rules.columns.drop("rule"), "rule"]]
        lines[["low", "high"]] = lines[["low", "high"]].map(format_value)
        tables = (
            (
                f"Rules: {len(self._state.ensemble.rules)} of {self._state.rules_tried:,} tried",
                rules,
            ),
            ("Linear terms, which are flat below low and above high", lines),
        )
        blocks: list[Block] = []
        for title, table in tables:
            cells = table.astype({name: str for name in ("class", "column") if name in table})
            if len(cells):
                blocks.append(
                    Grid(title, tuple(table.columns), tuple(map(tuple, cells.to_numpy(object))))
                )
        unit = self._fitted.target.name if self._scale() == "target" else f"the {self._scale()}"
        note = (
            f"A rule adds its coefficient to {unit} where it holds. Support is the share of the "
            "training rows where it does, and importance is the standard deviation of a term's "
            "effect. The terms were selected and shrunk, so they have no p-values, and other rows "
            "may give other rules that predict as well."
        )
        return [*blocks, Note(note)]


class RuleFitRegressor(_RuleFit, ConformalRegressor[RuleFitState]):
    """Rules from boosted trees and linear terms, under a lasso tuned by cross-validation.

    Parameters
    ----------
    max_rules : int
        The most rules to keep; a small table gets at most one for every six rows. Linear
        terms do not count.
    max_conditions : int
        The most conditions in a rule. With 1 the model has no interactions.
    linear : bool
        Whether each numeric column also offers a winsorised linear term.

    Attributes
    ----------
    rules_ : DataFrame
        With rule, coefficient, support and importance.
    linear_terms_ : DataFrame
        With column, coefficient, low, high and importance.
    """

    def _fit(self, training: Training) -> RuleFitState:
        rows, ensemble, candidates, held_out = self._tune(training)
        ensemble = ensemble.mapped(rows.spread, rows.offset, rows.order)
        return RuleFitState(ensemble, candidates, rows.errors(held_out))

    def _output(self, values: Floats) -> Floats:
        return self._scores(values)[:, 0]

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return self._explain(values, 0, 1.0, request)

    def _errors(self) -> Errors:
        assert self._state.errors is not None
        return self._state.errors


class RuleFitClassifier(_RuleFit, Classifier[RuleFitState]):
    """Rules and linear terms under an L1 logistic regression, tuned by cross-validation.

    Beyond two classes it fits each against the rest, from one set of rules, and scales the scores
    so that their softmax is calibrated on rows left out.

    Parameters
    ----------
    max_rules, max_conditions, linear
        As for `RuleFitRegressor`. A rule that serves several classes counts once.

    Attributes
    ----------
    classes_ : ndarray
    rules_, linear_terms_ : DataFrame
        As for `RuleFitRegressor`, in log-odds of the positive class. Beyond two classes they are
        in scores, and start with a column `class`.
    """

    def _fit(self, training: Training) -> RuleFitState:
        rows, ensemble, candidates, held_out = self._tune(training)
        if len(rows.order) == 2:
            ensemble = ensemble.mapped(2.0 * rows.order[1] - 1, 0.0, np.array([0]))
        else:
            classes = rows.targets.argmax(axis=1)[np.argsort(rows.folds, kind="stable")]
            ensemble = ensemble.mapped(*fit_softmax(np.vstack(held_out), classes), rows.order)
        return RuleFitState(ensemble, candidates, None)

    def _probabilities(self, values: Floats) -> Floats:
        scores = self._scores(values)
        if scores.shape[1] == 1:
            return special.expit(scores * [-1, 1])
        return special.softmax(scores, axis=1)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        def explain(position: int, rows: Floats) -> Breakdown:
            return self._explain(rows, *self._output_of(position), request)

        return by_class(explain, values, classes)

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        assert request.target_class is not None
        output, sign = self._output_of(request.target_class)
        return sign * self._scores(values)[:, output]

    def _output_of(self, position: int) -> tuple[int, float]:
        """Return a class's output and sign: of two classes, the first is the second negated."""
        return (0, 2.0 * position - 1) if self._scale() == "log-odds" else (position, 1.0)

    def _scale(self) -> Scale:
        return "log-odds" if len(self._classes.labels) == 2 else "score"

"""Logistic regression for two or more classes, with odds ratios and Firth's correction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request, by_class
from glassfit.core.classifier import Classifier
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale
from glassfit.core.options import check_choice, check_level
from glassfit.core.summary import Block, Intervals, Note
from glassfit.errors import counted
from glassfit.models.glm import glm_fit as glm_fitting
from glassfit.models.glm.glm_base import GeneralisedModel, GLMState, Likelihood
from glassfit.models.glm.separation import Marker
from glassfit.models.glm.separation_messages import describe_separation
from glassfit.models.linear import ols_fit as linear_fitting
from glassfit.models.linear.coefficients import Coefficients
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.likelihoods import Multinomial
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.target import Classes

_MOST_CLASSES_DESCRIBED = 6


@dataclass(frozen=True)
class LogisticState(GLMState):
    """A fit with one score for each class, and whether Firth's penalty was used."""

    saved_name = "LogisticState"

    firth: bool

    def against_first(self) -> Floats:
        """Return the contrasts that give each later class's log-odds against the first."""
        each = np.eye(len(self.predictors.solution))
        return each[1:] - each[0]

    def explained(self, position: int) -> Floats:
        """Return the contrast for a class's log-odds if there are two, or else for its score."""
        each = np.eye(len(self.predictors.solution))
        return each[position] - each[1 - position] if len(each) == 2 else each[position]


class LogisticRegression(GeneralisedModel, Classifier[LogisticState]):
    """Unpenalised logistic regression, multinomial for more than two classes.

    Parameters
    ----------
    fit_intercept : bool
        Without one, the first category keeps all its levels.
    firth : bool
        Penalise the likelihood as Firth does. The estimates are then finite even where the classes
        are separated, and less biased with few rows.
    formula : str, optional
        The terms in R's notation. By default every column enters once.
    level : float
        Of the intervals in `coefficients_`, `odds_ratios_` and the summary.

    Attributes
    ----------
    classes_ : ndarray
    coef_, intercept_
        For two classes, the (terms,) weights and the constant in the log-odds of the second. For
        more, those of each class's score: (classes, terms) and (classes,), summing to zero.
    coefficients_ : DataFrame
        By term: estimate, std_error, statistic, p_value, lower, upper, for the log-odds against
        the first class. For more than two classes it is indexed by (class, term).
    odds_ratios_ : DataFrame
        With the same index: odds_ratio, lower, upper. NaN for an aliased or separated term.
    statistics_ : dict
        deviance, null_deviance, log_likelihood, aic, bic, df_residual and more.
    """

    _title = "Logistic regression"
    _traits = Traits(True, True, False, "odds ratios with tests and intervals")
    _method = (
        "Logistic regression adds up a weight times each term to give the log-odds, or with more "
        "classes a score for each, measured from the classes' average. A contribution is how far a "
        "column's terms move that from the reference row's, so the breakdown is the model itself "
        "and is not computed after the fact. A weight is an association, and need not be a cause."
    )
    _state_type = LogisticState

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        firth: bool = False,
        formula: str | None = None,
        level: float = 0.95,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.firth = firth
        self.formula = formula
        self.level = level

    @property
    def coef_(self) -> Any:
        each = [np.nan_to_num(model.estimates) for model in self._each_class()]
        return each[1] if len(each) == 2 else np.array(each)

    @property
    def intercept_(self) -> Any:
        each = [model.intercept for model in self._each_class()]
        return each[1] if len(each) == 2 else np.array(each)

    @property
    def coefficients_(self) -> pd.DataFrame:
        tables = [self._state.table(contrast) for contrast in self._state.against_first()]
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, keys=self._classes.labels[1:], names=["class"])

    @property
    def odds_ratios_(self) -> pd.DataFrame:
        table = self.coefficients_
        table.loc[table["std_error"].isna()] = np.nan
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "lower", "upper"]].to_numpy())
        return pd.DataFrame(ratios, table.index, ["odds_ratio", "lower", "upper"])

    # ---- Fitting

    def _fit_parts(self, training: TrainingParts) -> LogisticState:
        check_level(self.level)
        check_choice("firth", self.firth, (True, False))
        assert isinstance(training.target, Classes)
        family = Multinomial(classes := len(training.target.labels))
        design, total = self._compile(training), training.weighting.total
        glm_fitting.check_size(design, classes - 1)
        glm_fitting.state_weights(training, firth=self.firth)
        blank = training.parts.map(lambda part: replace(part, y=np.zeros(len(part.y))))
        fit, moments = linear_fitting.solve(design, blank)
        basis = fit.without_target()
        linear_fitting.caution_of_aliases(training, design, basis)
        expansion, start = glm_fitting.Expansion(design, basis), np.zeros((classes - 1) * fit.rank)
        sources = expansion.sources(training)
        solution = glm_fitting.solve(training, family, sources, start, self.firth)
        null = special.entr(training.target.shares).sum() if design.intercept else np.log(classes)
        likelihood = Likelihood(
            count=total,
            parameters=len(start),
            null_parameters=(classes - 1) * design.intercept,
            deviance=solution.deviance,
            null_deviance=float(2 * total * null),
            log_likelihood=-solution.deviance / 2,
        )
        predictors = solution.predictors(family.contrasts, basis.root)
        state = LogisticState(
            design, basis, moments.steps, predictors, likelihood, float(self.level), self.firth
        )
        if solution.ruled_out is not None:
            _caution_of_separation(training, state, expansion, solution.ruled_out)
        return state

    # ---- Predicting and explaining

    def _each_class(self) -> Iterator[Coefficients]:
        state = self._state
        for position in range(len(self._classes.labels)):
            yield state.coefficients(state.predictors.along(state.explained(position)))

    def _coefficients(self) -> Coefficients:
        return next(self._each_class())

    def _output(self, values: Floats) -> Floats:
        """Give rows × classes of scores."""
        return self._state.terms(values) @ self._state.predictors.solution.T

    def _probabilities(self, values: Floats) -> Floats:
        return special.softmax(self._output(values), axis=1)

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return Classifier._breakdown(self, values, request)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        state = self._state
        return by_class(
            lambda k, rows: state.breakdown(state.explained(k), rows, request), values, classes
        )

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        return self._output(values) @ self._state.explained(request.target_class)

    def _scale(self) -> Scale:
        return "log-odds" if len(self._classes.labels) == 2 else "score"

    # ---- The summary

    def _blocks(self) -> list[Block]:
        state, (first, *others) = self._state, self._classes.labels
        method = "Firth's penalised likelihood" if state.firth else "maximum likelihood"
        blocks: list[Block] = [self._fit_block(("Method", method))]
        described = zip(others[:_MOST_CLASSES_DESCRIBED], state.against_first(), strict=False)
        for label, contrast in described:
            odds = f"odds of {label} against {first}"
            if len(others) == 1:
                odds = f"odds of {self._fitted.target.name} = {label}"
            for block in self._weight_blocks(contrast, f"log-{odds}", f"The {odds} are"):
                if isinstance(block, Intervals) and len(others) > 1:
                    block = replace(block, name=f"{block.name} {label}")
                if not (isinstance(block, Note) and block in blocks):
                    blocks.append(block)
        if (rest := len(others) - _MOST_CLASSES_DESCRIBED) > 0:
            blocks.append(Note(f"coefficients_ has {counted(rest, 'more table')} like these."))
        return blocks


def _caution_of_separation(
    training: TrainingParts,
    state: LogisticState,
    expansion: glm_fitting.Expansion,
    ruled_out: Marker,
) -> None:
    assert isinstance(training.target, Classes)
    classes = np.arange(len(training.target.labels))[:, None]
    text, complete = describe_separation(
        training,
        expansion,
        ruled_out,
        lambda y: y == classes,
        [f"{training.target.name!r} is never {label!r}" for label in training.target.labels],
        np.any([state.unbounded(contrast) for contrast in state.against_first()], axis=0),
    )
    kind = "Complete" if complete else "Quasi-complete"
    remedy = "Use firth=True for finite estimates with intervals."
    if state.basis.rank == training.weighting.rows:
        remedy += " With as many terms as rows, any classes can be separated: use fewer columns."
    training.caution(f"{kind} separation: {text} {remedy}")

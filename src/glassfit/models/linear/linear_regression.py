"""Least squares with R's inference, robust covariances and checks of its assumptions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.estimator import Traits
from glassfit.core.options import check_choice, check_level
from glassfit.core.regressor import Kind, Regressor
from glassfit.core.summary import Block, Grid, Note
from glassfit.errors import GlassfitError, counted, warn
from glassfit.models.linear import coefficient_summary, ols_fit
from glassfit.models.linear.assumption_checks import Check, check_blocks, run_checks
from glassfit.models.linear.clustered_errors import check_clusters, covariance_by_cluster
from glassfit.models.linear.coefficients import Coefficients, linear_breakdown
from glassfit.models.linear.covariance import (
    Covariance,
    classical_covariance,
    robust_covariance,
)
from glassfit.models.linear.diagnosis import Diagnosis, diagnose_fit
from glassfit.models.linear.formula_options import FormulaOptions, column_option
from glassfit.models.linear.inference import coefficient_table, fit_statistics, wald_test
from glassfit.models.linear.influence import influence
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.parts import Whole
from glassfit.tables.conversion import Name, as_target, as_weights
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.row_notes import RowNote

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")
# The checks cost several fits, so past these sizes they wait for `diagnose`.
MOST_ROWS_CHECKED = 100_000
MOST_CELLS_CHECKED = 2_000_000


@dataclass(frozen=True)
class LinearState:
    """The fit, and the checks of its assumptions if the table was small enough.

    `meat` and `test_df` are those of its `Covariance`.
    """

    saved_name = "LinearState"

    design: Design
    fit: LeastSquares
    moments: ols_fit.Moments
    covariance_kind: str
    meat: Floats
    test_df: int
    uneven_weights: bool
    level: float
    checks: tuple[Check, ...]

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(self.fit.root @ self.meat, self.meat, self.test_df)


class LinearRegression(Regressor[LinearState]):
    """Least squares, with the standard errors, tests and intervals of R's `lm`.

    Parameters
    ----------
    fit_intercept : bool
        Without one, the first category keeps all its levels, and R² is measured about zero.
    covariance : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster"}
        The HC forms allow each row its own variance; "HC3" is the safest with few rows.
    cluster : name or position of a column, optional
        Labels of groups whose rows may be correlated. Naming it is enough to get clustered errors.
        It is not a feature, and a frame does not need it at prediction.
    formula : str, optional
        The terms in R's notation, such as ``"a * b + log(c) + poly(d, 2) + C(e)"``. By default
        every column enters once.
    level : float
        Of the intervals in `coefficients_` and the summary.

    Attributes
    ----------
    coef_, intercept_
        The estimates, with zero for an aliased term.
    coefficients_ : DataFrame
        By term: estimate, std_error, statistic, p_value, lower, upper. NaN for an aliased term.
    statistics_ : dict
        sigma, r2, adj_r2, f, f_p_value, log_likelihood, aic, bic, df_model and df_residual.
    importance_ : Series
        Each term's |t|, largest first.
    column_tests_ : DataFrame
        By column and interaction, the F test that all the terms which involve it are zero:
        statistic, df, df_residual, p_value.
    """

    _title = "Linear model"
    _traits = Traits(True, True, False, "tests, intervals and checks, as in R")
    _method = (
        "A linear model adds up a weight times each term. A contribution is how far a column's "
        "terms move the prediction from the reference row's, so the breakdown is the model itself "
        "and is not computed after the fact. What columns do only together is shared equally "
        "among them. A weight is an association, and need not be a cause."
    )
    _state_type = LinearState
    _takes_weights = True
    _takes_any_reference = True
    _fits_partitions = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        covariance: Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"] = "classical",
        cluster: Name | None = None,
        formula: str | None = None,
        level: float = 0.95,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.covariance = covariance
        self.cluster = cluster
        self.formula = formula
        self.level = level

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails, an earlier fit is kept whole.

        Parameters
        ----------
        X, y
            As for every model; or a Dask DataFrame or a Parquet folder, with a Dask Series or the
            name of a column for `y` and for `sample_weight`.
        sample_weight : array of shape (rows,), optional
            Precisions, as in R: a row of weight w has variance σ²/w. They are not counts of rows.
        """
        return self._fit_rows(X, y, sample_weight)

    def diagnose(self, X: Any, y: Any, sample_weight: Any = None) -> Diagnosis:
        """Check the model's assumptions, and measure each row's influence.

        Parameters
        ----------
        X, y, sample_weight
            What was given to `fit`; other rows are refused. Their order may differ, which matters
            only to the test of independence.
        """
        state, table = self._state, self._fitted.schema.code(X, type(self).__name__)
        index = table.frame.index
        target, weights = as_target(y, index)[1], as_weights(sample_weight, index)
        if state.uneven_weights and weights is None:
            raise GlassfitError(
                "The model was fitted with sample_weight, so diagnose needs it too."
            )
        part = Part(table, target, weights)
        if len(table) >= state.fit.n_rows and not any(state.design.undefined(table)):
            fit, moments = ols_fit.solve(state.design, Whole(part))
            if state.moments.match(moments):
                labelled = pd.Series(target, index, name=self._fitted.target.name)
                source = ols_fit.chunks_of(state.design, part)
                return diagnose_fit(state.design, fit, source, state.covariance_kind, labelled)
        raise GlassfitError(
            f"diagnose needs the {counted(self._fitted.rows, 'row')} that the model was fitted on, "
            f"with the same target and weights, and these {len(table):,} differ. New rows can "
            "measure its accuracy instead."
        )

    @property
    def coef_(self) -> Floats:
        return self._coefficients().coef

    @property
    def intercept_(self) -> float:
        return self._coefficients().intercept

    @property
    def coefficients_(self) -> pd.DataFrame:
        state = self._state
        table = coefficient_table(state.fit, state.covariance, state.level)
        return pd.DataFrame(asdict(table), pd.Index(ols_fit.term_names(state.design), name="term"))

    @property
    def statistics_(self) -> dict[str, float]:
        return asdict(fit_statistics(self._state.fit, self._state.covariance))

    @property
    def importance_(self) -> "pd.Series[float]":
        statistic = self.coefficients_["statistic"].iloc[int(self._state.design.intercept) :]
        return statistic.abs().sort_values(ascending=False, kind="stable").rename("importance")

    @property
    def column_tests_(self) -> pd.DataFrame:
        return self._joint_tests(coefficient_summary.joint_terms(self._state.design))

    # ---- Fitting

    def _formula_options(self, names: Sequence[Name]) -> FormulaOptions:
        cluster = column_option("cluster", self.cluster, names)
        return FormulaOptions(self.formula, self.fit_intercept, cluster)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        return self._formula_options(names).columns(names)

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        return self._formula_options(names).categories(names, y)

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        name = column_option("cluster", self.cluster, self._fitted.schema.names)
        return pd.factorize(frame[name])[0].astype(np.int64) if name in frame.columns else None

    def _covariance_kind(self) -> str:
        check_choice("covariance", self.covariance, COVARIANCES)
        if self.cluster is None and self.covariance == "cluster":
            raise GlassfitError("Clustered errors need cluster, a column of labels.", "cluster")
        if self.cluster is not None and self.covariance.startswith("HC"):
            raise GlassfitError(
                f"Choose cluster or covariance={self.covariance!r}. Clustered errors already allow "
                "for unequal variances."
            )
        return self.covariance if self.cluster is None else "cluster"

    def _fit_parts(self, training: TrainingParts) -> LinearState:
        check_level(self.level)
        kind, options = self._covariance_kind(), self._formula_options(training.schema.names)
        design, cluster = options.compile(training), options.set_aside
        check = None if cluster is None else check_clusters(training, cluster)
        fit, moments = ols_fit.solve(design, training.parts)
        if check:
            check()
        ols_fit.caution_of_fit(training, design, fit)
        sources = training.parts.map(partial(ols_fit.chunks_of, design))
        if cluster is not None:
            covariance = covariance_by_cluster(training, design, fit, cluster)
        elif kind == "classical":
            covariance = classical_covariance(fit)
        else:
            covariance = robust_covariance(fit, sources, kind)
        ols_fit.caution_of_covariance(training, design, fit, covariance)

        rows, weighted = training.rows, training.weighting.uneven
        if weighted:
            training.remark(
                "The weights of the rows are precisions: a row of weight w has variance σ²/w. "
                f"The degrees of freedom count the {counted(fit.n_rows, 'row')} of positive weight."
            )
        checks: tuple[Check, ...] = ()
        small = rows <= min(MOST_ROWS_CHECKED, MOST_CELLS_CHECKED / (fit.rank or 1))
        if small and isinstance(sources, Whole) and not fit.exact:
            checks = run_checks(design, fit, sources.part, influence(fit, sources.part), kind)
        meat, level = covariance.meat, float(self.level)
        return LinearState(design, fit, moments, kind, meat, covariance.df, weighted, level, checks)

    # ---- Predicting and explaining

    def _design_terms(self) -> Design:
        return self._state.design

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        base = self._output(request.reference[None, :])[0]
        return linear_breakdown(self._coefficients(), base, values, request)

    def _coefficients(self) -> Coefficients:
        fit, first = self._state.fit, int(self._state.design.intercept)
        root = None if fit.exact else self._state.covariance.root[first:]
        intercept = float(fit.coefficients[0]) if first else 0.0
        return Coefficients(self._state.design, intercept, fit.coefficients[first:], root)

    def _degrees_of_freedom(self) -> float:
        return self._state.covariance.df

    def _output(self, values: Floats) -> Floats:
        return self._state.fit.predict(self._state.design.design(values.copy(order="F")))

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        state = self._state
        std = state.covariance.std(state.fit.centred(state.design.design(values.copy(order="F"))))
        if kind == "mean":
            return std
        if weights is None and state.uneven_weights:
            mean = format_number(state.moments.weight / state.moments.rows)
            warn(
                "The model was fitted with weights, and a new row is taken to have weight 1 (the "
                f"training rows' mean is {mean}). Give predict_interval the rows' sample_weight."
            )
        with np.errstate(divide="ignore"):  # a weight of zero is an infinite variance
            return np.hypot(std, state.fit.sigma / np.sqrt(1.0 if weights is None else weights))

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        yield from ols_fit.alias_notes(self._state.design, self._state.fit, values)

    # ---- The summary

    def _joint_tests(self, groups: dict[str, Ints]) -> pd.DataFrame:
        state, first = self._state, int(self._state.design.intercept)
        return pd.DataFrame(
            [astuple(wald_test(state.fit, state.covariance, t + first)) for t in groups.values()],
            index=pd.Index(list(groups), name="column"),
            columns=["statistic", "df", "df_residual", "p_value"],
        )

    def _blocks(self) -> list[Block]:
        state, table, target = self._state, self.coefficients_, self._fitted.target.name
        blocks = [
            Grid("Fit", (), tuple(self._facts())),
            *coefficient_summary.coefficient_blocks(table, "t", state.level),
            *coefficient_summary.sentence_blocks(state.design, table, target, state.level),
            *coefficient_summary.weight_blocks(
                state.design, table, state.moments.steps, target, state.level
            ),
        ]
        if state.fit.exact:
            return blocks
        groups = coefficient_summary.joint_terms(state.design)
        tests = self._joint_tests({name: t for name, t in groups.items() if len(t) > 1})
        blocks += coefficient_summary.joint_test_blocks(state.design, tests, "F")
        if state.checks:
            return [*blocks, *check_blocks(state.checks, ["problem"])]
        size = f"{MOST_ROWS_CHECKED:,} rows or {MOST_CELLS_CHECKED:,} rows × terms"
        text = (
            f"With over {size}, or with a table in partitions, run diagnose to check the "
            "assumptions. It needs the rows in memory; failing that, fit a random sample."
        )
        return [*blocks, Note(text)]

    def _facts(self) -> Iterable[tuple[str, str]]:
        state, found = self._state, self.statistics_
        shown = {key: format_number(number) for key, number in found.items()}
        about = "" if state.fit.intercept else ", about zero"
        yield f"R²{about}", f"{shown['r2']} (adjusted {shown['adj_r2']})"
        if state.fit.exact:
            return
        noise = (
            "Noise deviation at weight 1" if state.uneven_weights else "Noise standard deviation"
        )
        yield noise, f"{shown['sigma']} on {shown['df_residual']} degrees of freedom"
        if not np.isnan(found["f"]):
            p_value = coefficient_summary.p_value_cell(found["f_p_value"])
            df = f"{shown['df_model']} and {state.covariance.df:,} degrees of freedom"
            yield "F", f"{shown['f']} on {df}, p {'= ' * isinstance(p_value, float)}{p_value}"
        for name, key in (("Log likelihood", "log_likelihood"), ("AIC", "aic"), ("BIC", "bic")):
            yield name, format_number(found[key], 6)
        kind = state.covariance_kind
        yield "Standard errors", f"{state.test_df + 1:,} clusters" if kind == "cluster" else kind

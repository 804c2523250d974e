"""Least squares with R's inference, robust covariances and checks of its assumptions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.equation import Equation
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.options import check_level
from glassfit.core.regressor import Kind, Regressor
from glassfit.core.summary import Block, Note
from glassfit.core.surface import Surface
from glassfit.errors import warn
from glassfit.models.linear import fitted_side
from glassfit.models.linear.coefficient_summary import joint_terms
from glassfit.models.linear.diagnosis import Diagnosis, diagnose_fit
from glassfit.models.linear.formula_options import FormulaOptions, MissingOption
from glassfit.models.linear.linear_equation import fitted_sum
from glassfit.models.linear.linear_fit import LinearState, fit_linear
from glassfit.models.linear.linear_summary import linear_blocks
from glassfit.models.linear.post_estimation import shared_methods
from glassfit.models.linear.robust_errors import ErrorOptions, cluster_columns, cluster_groups
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name, as_target, as_weights
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.row_rules import RowRules
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.row_notes import RowNote

CovarianceKind: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]


class LinearRegression(Regressor[LinearState]):
    """Least-squares regression, with the standard errors, tests and intervals of R's `lm`.

    It takes a raw table. A category gets an indicator for each level except the first. A missing
    number is replaced by its column's mean, and the column gets a missing-value indicator.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept. Without one, the first category keeps all its levels, and R² is
        uncentred.
    covariance : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, default="classical"
        How to compute standard errors. The heteroscedasticity-consistent (HC) forms allow each row
        its own variance, and "HC3" is the safest of them when there are few rows. "HAC"
        (Newey-West) also allows nearby rows of a time series to be correlated.
    cluster : str, int or list of them, default=None
        The name or position of a column that labels groups of rows which may be correlated. Setting
        it is enough to get clustered standard errors. The column is not a feature, and a data frame
        does not need it for prediction. A list, such as `["firm", "year"]`, clusters in both ways.
    formula : str, default=None
        The terms in R's notation, such as `"a * b + log(c) + poly(d, 2) + C(e)"`. By default, every
        column enters once. Columns after a bar, as in `"x | firm + year"`, are absorbed as fixed
        effects. With a left side such as `log(y)`, the coefficients are on that scale, and the
        predictions are transformed back to the units of `y`.
    level : float, default=0.95
        The confidence level of the intervals in `coefficients_` and in the summary.
    lags : int, default=None
        With `covariance="HAC"`, how many rows apart the errors may still be correlated. The rows
        must be in time order. For n rows, the default is 4 (n / 100)^(2/9), rounded down.
    missing : {"indicator", "drop"}, default="indicator"
        What to do with missing values in the training rows. "indicator" keeps every row. "drop"
        leaves out each row that lacks its target, its weight or a column in use, as R does.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
        The coefficients, without the intercept.
    intercept_ : float
        The intercept.
    coefficients_ : DataFrame
        Each term's estimate, standard error, t test and confidence interval.
    covariance_ : DataFrame
        The covariance of the coefficients.
    statistics_ : dict
        R², the overall F test, AIC and other statistics of the whole fit.
    fixed_effects_ : dict of Series
        The effect of each level of each absorbed column.
    importance_ : Series
        The absolute t statistic of each term.
    column_tests_ : DataFrame
        An F test for each column and each interaction.
    n_features_in_ : int
        The number of columns passed to `fit`.
    feature_names_in_ : ndarray of str
        The names of those columns. It is defined only if they were all strings.

    See Also
    --------
    GLMRegressor : Linear models for counts and for positive, skewed targets.
    RidgeRegression : A linear model for many or strongly correlated columns.
    LassoRegression : A linear model that also selects columns.
    GAMRegressor : An additive model that learns non-linear effects.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = gf.LinearRegression(formula="bmi + bp + C(sex)").fit(X, y)
    >>> model.coefficients_[["estimate", "std_error"]].round(2)
                 estimate  std_error
    term
    (Intercept)   -206.98      22.28
    bmi              8.51       0.70
    bp               1.47       0.23
    sex[2]          -9.81       5.89
    >>> round(model.statistics_["r2"], 2)
    0.4
    """

    _title = "Linear model"
    _traits = Traits(True, True, False, "tests, intervals and checks, as in R")
    _method = (
        "A linear model multiplies each term by a coefficient and adds up the results. A column's "
        "contribution is how far its terms move the prediction from that of the reference row. The "
        "explanation is therefore the model itself, not an approximation made after fitting. The "
        "effect of an interaction is shared equally among its columns. A coefficient shows an "
        "association, which need not be a cause."
    )
    _state_type = LinearState
    _takes_weights = True
    _explains_in_target_units = True
    _takes_any_reference = True
    _fits_partitions = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        covariance: CovarianceKind = "classical",
        cluster: Name | Sequence[Name] | None = None,
        formula: str | None = None,
        level: float = 0.95,
        lags: int | None = None,
        missing: MissingOption = "indicator",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.covariance = covariance
        self.cluster = cluster
        self.formula = formula
        self.level = level
        self.lags = lags
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If the fit fails, any earlier fit is left unchanged.

        Parameters
        ----------
        X : DataFrame, array of shape (rows, columns), Dask DataFrame or path
            The features: numbers, categories, booleans and dates, which may have missing values. A
            Dask DataFrame or a folder of Parquet files is read one partition at a time.
        y : array of shape (rows,), Dask Series or str
            The numeric target, without missing values. If `X` is in partitions, pass a Dask Series
            or the name of a column.
        sample_weight : array of shape (rows,), Dask Series or str, default=None
            Precision weights, as in R: a row of weight w has variance σ²/w. They are not counts of
            rows. If `X` is in partitions, pass a Dask Series or the name of a column.

        Returns
        -------
        LinearRegression
            This model, fitted.

        See Also
        --------
        LinearRegression.diagnose : Check the assumptions of the fit.

        Examples
        --------
        >>> import glassfit as gf
        >>> X, y = [[1], [2], [3], [4]], [3, 5, 7, 13]
        >>> gf.LinearRegression().fit(X, y).coef_.round(2)
        array([3.2])
        >>> gf.LinearRegression().fit(X, y, sample_weight=[1, 1, 1, 0.1]).coef_.round(2)
        array([2.32])
        """
        return self._fit_rows(X, y, sample_weight)

    def diagnose(self, X: Any, y: Any, sample_weight: Any = None) -> Diagnosis:
        """Check the model's assumptions, and measure each row's influence.

        Pass the rows that the model was fitted on; any others raise an error. They may be in a
        different order, which affects only the test of independence.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            The training rows, in memory.
        y : array of shape (rows,)
            Their target.
        sample_weight : array of shape (rows,), default=None
            Their weights, if the model was fitted with weights.

        Returns
        -------
        Diagnosis
            The verdicts, the influence measures and the variance inflation factors.

        See Also
        --------
        Diagnosis.plot : Draw the four residual plots.
        evaluate : Measure a model's accuracy on new rows.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> diagnosis = gf.LinearRegression().fit(X, y).diagnose(X, y)
        >>> diagnosis.checks.loc["multicollinearity", "verdict"]
        'problem'
        """
        schema, name = self._fitted.schema, type(self).__name__
        table = schema.code(X, name)
        if self.missing == "drop":
            rules = self._row_rules(schema.names)
            frame, y, sample_weight = rules.in_memory(table.frame, y, sample_weight)[0]
            table = replace(schema, named=True).code(frame, name)
        index = table.frame.index
        part = Part(table, as_target(y, index)[1], as_weights(sample_weight, index))
        design = self._state.design
        target = fitted_side.fitted_name(design, self._fitted.target.name)
        part = fitted_side.fitted_part(design, part)
        return diagnose_fit(self._state, part, target, self._fitted.rows)

    @property
    def coef_(self) -> Floats:
        """The coefficient of each term, in the user's units. An aliased term has zero."""
        return self._state.coefficients().coef

    @property
    def intercept_(self) -> float:
        """The prediction where every term is zero. It is 0 if the model has no intercept.

        With fixed effects, it is the prediction for their average.
        """
        return self._state.coefficients().intercept

    @property
    def coefficients_(self) -> pd.DataFrame:
        """A row for each term: `estimate`, `std_error`, `statistic`, `p_value`, `lower`, `upper`.

        The row of an aliased term is NaN.
        """
        return self._state.table()

    @property
    def statistics_(self) -> dict[str, float]:
        """The statistics of the whole fit, as R reports them.

        The keys are `sigma`, `r2`, `adj_r2`, `f`, `f_p_value`, `log_likelihood`, `aic`, `bic`,
        `df_model` and `df_residual`. Fixed effects add `within_r2`, and the number of `rows` that
        are not singletons.
        """
        return self._state.statistics()

    @property
    def fixed_effects_(self) -> "dict[Name, pd.Series[float]]":
        """For each absorbed column, the effects of its levels. Their mean over the rows is zero."""
        state = self._state
        return {} if state.absorbed is None else state.absorbed.tables(state.design.columns)

    @property
    def importance_(self) -> "pd.Series[float]":
        """The absolute t statistic of each term except the intercept, largest first."""
        statistic = self.coefficients_["statistic"].iloc[int(self._state.design.intercept) :]
        return statistic.abs().sort_values(ascending=False, kind="stable").rename("importance")

    @property
    def column_tests_(self) -> pd.DataFrame:
        """For each column and interaction, the F test that all the terms involving it are zero.

        The columns are `statistic`, `df`, `df_residual` and `p_value`.
        """
        return self._state.joint_tests(joint_terms(self._state.design))

    covariance_ = property(shared_methods.covariance)
    test = shared_methods.wald_test
    contrasts = shared_methods.contrasts

    # ---- Fitting

    def _formula_options(self, names: Sequence[Name]) -> FormulaOptions:
        clusters = cluster_columns(self.cluster, names)
        return FormulaOptions(
            self.formula,
            self.fit_intercept,
            clusters=clusters,
            accepts=("absorbed", "offset", "transform"),
            missing=self.missing,
        )

    def _row_rules(self, names: Sequence[Name]) -> RowRules:
        return self._formula_options(names).row_rules(names)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        return self._formula_options(names).columns(names)

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        return self._formula_options(names).categories(names, y)

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        return cluster_groups(self.cluster, frame, self._fitted.schema.names)

    def _fit_parts(self, training: TrainingParts) -> LinearState:
        check_level(self.level)
        kinds = get_args(CovarianceKind)
        errors = ErrorOptions.read(training, self.covariance, self.cluster, self.lags, kinds)
        options = self._formula_options(training.schema.names)
        absorbed = options.absorbed_positions(training.schema)
        design = options.compile(training)
        training = fitted_side.fitted_training(design, training)
        return fit_linear(training, design, errors, float(self.level), absorbed)

    # ---- Predicting and explaining

    def _design_terms(self) -> Design:
        return self._state.design

    def _reference(self) -> Floats:
        absorbed, centre = self._state.absorbed, super()._reference()
        return centre if absorbed is None else absorbed.reference(centre)

    def _degrees_of_freedom(self) -> float:
        return self._state.test_df

    def _scale(self) -> Scale:
        transform = self._state.design.transform
        return "log" if transform and transform.is_log else "target"

    def _predictor(self, values: Floats) -> Floats:
        """Return the linear predictor, which estimates the left side of the formula."""
        return self._state.output(values) + self._state.design.offsets(values)

    def _output(self, values: Floats) -> Floats:
        return self._predictor(values) if self._scale() == "log" else self._prediction(values)

    def _prediction(self, values: Floats) -> Floats:
        predictor, transform = self._predictor(values), self._state.design.transform
        return transform.undo(predictor) if transform else predictor

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        std, transform = self._left_side_std(values, kind, weights), self._state.design.transform
        return transform.std(self._predictor(values), std) if transform else std

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        if (transform := self._state.design.transform) is None:
            return super()._bounds(values, level, kind, weights)
        if kind == "mean" and not transform.is_linear:
            warn(
                f"The model is fitted to {transform.text}, so this is an interval for the median "
                f"of {transform.target}, not for its mean."
            )
        std = self._left_side_std(values, kind, weights)
        half_width = interval_factor(level, self._degrees_of_freedom()) * std
        return transform.bounds(self._predictor(values), half_width)

    def _left_side_std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        state = self._state
        std = state.mean_std(values)
        if kind == "mean":
            return std
        if weights is None and state.uneven_weights:
            mean = format_number(state.moments.weight / state.moments.rows)
            warn(
                "The model was fitted with weights, and a new row is taken to have weight 1 (the "
                f"training rows' mean is {mean}). Pass the rows' sample_weight to predict_interval."
            )
        with np.errstate(divide="ignore"):  # a weight of zero means an infinite variance
            return np.hypot(std, state.fit.sigma / np.sqrt(1.0 if weights is None else weights))

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        base, transform = (
            self._predictor(request.reference[None, :])[0],
            self._state.design.transform,
        )
        part = self._state.breakdown(base, values, request)
        if transform is None or transform.is_log:
            return part
        return fitted_side.in_target_units(part, transform)

    def _surface(self) -> Surface:
        surface = self._state.surface(
            lambda rows: self._predictor(rows)[:, None], self._batch_rows()
        )
        if (transform := self._state.design.transform) is None or transform.is_log:
            return surface
        return fitted_side.TransformedSurface(surface, transform)

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        yield from self._state.row_notes(values)
        if transform := self._state.design.transform:
            yield from fitted_side.range_notes(transform, self._predictor(values))

    def _equation(self) -> Equation:
        design, fit, absorbed = self._state.design, self._state.fit, self._state.absorbed
        score = fitted_sum(design, fit, fit.solution, absorbed, fit.target_origin)
        return Equation(self._scale(), [score], design.transform)

    def _blocks(self) -> list[Block]:
        design = self._state.design
        target = fitted_side.left_side_name(design, self._fitted.target.name)
        notes = [Note(design.transform.note)] if design.transform else []
        return [*notes, *linear_blocks(self._state, target)]

"""Generalised linear models of a numeric target, such as a count, a cost or a proportion."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.equation import Equation
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale
from glassfit.core.options import column_option
from glassfit.core.regressor import Kind, Regressor
from glassfit.core.response import with_exposure
from glassfit.core.scales import ScaleOption
from glassfit.core.summary import Block
from glassfit.core.surface import Surface
from glassfit.errors import GlassfitError
from glassfit.models.glm.absorbed_poisson import fit_absorbed_poisson
from glassfit.models.glm.family_options import FamilyName, FamilyOptions
from glassfit.models.glm.glm_equation import regressor_equation
from glassfit.models.glm.glm_fit import fit_binomial, fit_identity_link, fit_log_link
from glassfit.models.glm.glm_inference import CovarianceOption, Inference, IntervalOption
from glassfit.models.glm.glm_state import MEAN, GLMRegressorState
from glassfit.models.glm.glm_summary import regressor_blocks
from glassfit.models.glm.new_rows import prediction_bounds, prediction_std
from glassfit.models.linear.formula_options import FormulaOptions, MissingOption
from glassfit.models.linear.post_estimation import shared_methods
from glassfit.models.linear.robust_errors import cluster_columns, cluster_groups
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name, as_frame
from glassfit.tables.formulas.binding import Feature
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.row_rules import RowRules
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.row_notes import RowNote
from glassfit.tables.target import NumericTarget
from glassfit.tables.target_checks import check_inputs, check_proportions


class GLMRegressor(Regressor[GLMRegressorState]):
    """A generalised linear model (GLM), with the standard errors and tests of R's `glm`.

    Use it for counts, rates, proportions and positive, skewed targets such as costs. The Gaussian
    family has the identity link, and the binomial has the logit or the probit link. The others have
    the log link, so the exponential of a coefficient is the factor by which one more unit of its
    term multiplies the prediction.

    Parameters
    ----------
    family : str, default="gaussian"
        The distribution of the target. Use "gaussian" for any numbers, "poisson" for counts,
        "negative_binomial" for counts that vary more than Poisson counts, "gamma" for positive
        numbers, "tweedie" for positive numbers mixed with zeros, and "binomial" for proportions.
    power : float or "estimate", default=1.5
        The Tweedie family's variance is proportional to the mean raised to this power, which must
        be strictly between 1 and 2. "estimate" finds it by maximum likelihood. The other families
        ignore it.
    exposure : str or int, default=None
        The name or position of a column to which the mean is proportional, such as years at risk.
        Its logarithm is the model's offset. It needs the log link, and new rows must have it too.
    dispersion : {"auto", "estimate"}, default="auto"
        With "auto", the dispersion is estimated for the Gaussian, gamma and Tweedie families, and
        is 1 for the others. "estimate" gives quasi-Poisson or quasi-binomial, which allow for
        overdispersion.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Without one, the first categorical column keeps all its levels.
    formula : str, default=None
        The terms in R's notation, such as `"a * b + offset(log(c))"`. By default, every column
        except the exposure and the clusters enters once. The binomial family also takes
        `"cbind(successes, failures) ~ a"`, with those two columns in `y`.
        The Poisson family can absorb fixed effects, as in `"x | firm + year"`.
    level : float, default=0.95
        The confidence level of the intervals in `coefficients_` and in the summary.
    link : {"auto", "logit", "probit"}, default="auto"
        The link of the binomial family, where "auto" means "logit". Each other family has one link.
    covariance : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, default="classical"
        How to compute standard errors. The HC forms stay valid if the model's variance is wrong.
        "HAC" (Newey-West) also allows for correlation between nearby rows of a time series.
    cluster : str, int or list, default=None
        The name or position of a column that labels groups of rows which may be correlated, or a
        list of such columns. Setting it is enough to get clustered standard errors. The columns
        are not features, and a data frame does not need them for prediction.
    lags : int, default=None
        With `covariance="HAC"`, how many rows apart the errors may be correlated. By default it
        grows slowly with the number of rows, and is 4 for 100 rows.
    intervals : {"wald", "profile"}, default="wald"
        The confidence intervals of the coefficients. "profile" gives the profile-likelihood
        intervals of R's `confint`, which take longer but are more accurate with few rows.
    missing : {"indicator", "drop"}, default="indicator"
        What to do with missing values in the training rows. "indicator" keeps every row. "drop"
        leaves out each row that lacks its target, its weight or a column in use, as R does.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
        The coefficients on the link scale. An aliased term has zero.
    intercept_ : float
        The intercept on the link scale.
    coefficients_ : DataFrame
        Each term's estimate, standard error, Wald test and confidence interval.
    fixed_effects_ : dict of Series
        The effect of each level of each absorbed column.
    covariance_ : DataFrame
        The covariance of the coefficients.
    statistics_ : dict
        The deviance, the dispersion, AIC and other statistics of the whole fit.
    n_features_in_ : int
        The number of columns given to `fit`.
    feature_names_in_ : ndarray of str
        The names of those columns, if they are all strings.

    See Also
    --------
    LogisticRegression : The GLM for a target with two or more classes.
    LinearRegression : Least squares, with robust standard errors and checks of its assumptions.
    GAMRegressor : A smooth curve for each column.

    Examples
    --------
    Region b has 12 claims in 4 years and region a has 6 in 4 years, so b's rate is twice a's.

    >>> import numpy as np
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"region": ["a", "a", "b", "b"], "years": [1, 3, 2, 2]})
    >>> model = gf.GLMRegressor(family="poisson", exposure="years").fit(X, [2, 4, 5, 7])
    >>> np.exp(model.coefficients_[["estimate", "lower", "upper"]]).round(2)
                 estimate  lower  upper
    term
    (Intercept)       1.5   0.67   3.34
    region[b]         2.0   0.75   5.33
    >>> model.predict(X).round(1)
    array([1.5, 4.5, 6. , 6. ])
    """

    _title = "Generalised linear model"
    _traits = Traits(True, True, False, "counts, rates and skewed targets, as multipliers")
    _method = (
        "A generalised linear model multiplies each term by a weight and adds the results, to give "
        "the mean or its logarithm. A column's contribution is how much its terms change that sum, "
        "compared with the reference row. So the explanation is the model's own calculation, not "
        "an approximation. A weight shows an association, which need not be a cause."
    )
    _state_type = GLMRegressorState
    _takes_weights = True
    _takes_any_reference = True
    _fits_partitions = True

    def __init__(
        self,
        *,
        family: FamilyName = "gaussian",
        power: float | Literal["estimate"] = 1.5,
        exposure: Name | None = None,
        dispersion: Literal["auto", "estimate"] = "auto",
        fit_intercept: bool = True,
        formula: str | None = None,
        level: float = 0.95,
        link: Literal["auto", "identity", "log", "logit", "probit"] = "auto",
        covariance: CovarianceOption = "classical",
        cluster: Name | Sequence[Name] | None = None,
        lags: int | None = None,
        intervals: IntervalOption = "wald",
        missing: MissingOption = "indicator",
    ) -> None:
        self.family = family
        self.power = power
        self.exposure = exposure
        self.dispersion = dispersion
        self.fit_intercept = fit_intercept
        self.formula = formula
        self.level = level
        self.link = link
        self.covariance = covariance
        self.cluster = cluster
        self.lags = lags
        self.intervals = intervals
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If the fit fails, any earlier fit is kept unchanged.

        Parameters
        ----------
        X : DataFrame, array, Dask DataFrame or path of a Parquet folder
            The columns as they are: numbers, categories, booleans, dates and missing values.
        y : array of shape (rows,)
            The target, without missing values. With a Dask DataFrame or a Parquet folder, pass a
            Dask Series or the name of a column, both for `y` and for `sample_weight`.
        sample_weight : array of shape (rows,), default=None
            Frequency weights. A row of weight w stands for w identical rows in the estimates, the
            likelihood and the degrees of freedom. For the binomial family, a row's weight is its
            number of trials.

        Returns
        -------
        GLMRegressor
            This estimator, fitted.

        See Also
        --------
        LinearRegression.fit : Treats sample weights as precisions, as R does.

        Examples
        --------
        >>> import glassfit as gf
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 4, 6]
        >>> model = gf.GLMRegressor(family="poisson").fit(X, y, sample_weight=[3, 1, 1, 1])
        >>> model.predict([[0], [1]]).round(2)
        array([1.5, 5. ])
        """
        return self._fit_rows(X, y, sample_weight)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the target's variance that the predictions explain.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            The rows to predict.
        y : array of shape (rows,)
            Their target. After a fit with `cbind`, pass the proportions or a frame of the counts.
        sample_weight : array of shape (rows,), default=None
            The weight of each row in the score.

        Returns
        -------
        float
            At most 1, and 0 for a model that always predicts the mean.

        See Also
        --------
        glassfit.evaluate : More measures of accuracy.

        Examples
        --------
        >>> import glassfit as gf
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 4, 6]
        >>> round(gf.GLMRegressor(family="poisson").fit(X, y).score(X, y), 2)
        0.69
        """
        target = self._fitted.target
        if isinstance(target, NumericTarget) and target.counts:
            y = target.code(y, as_frame(X)[0].index)
        return float(super().score(X, y, sample_weight))

    @property
    def coef_(self) -> Floats:
        """The coefficients on the link scale, in the columns' units. An aliased term has zero."""
        return self._state.coefficients(MEAN).coef

    @property
    def intercept_(self) -> float:
        """The intercept on the link scale, or zero if the model has none."""
        return self._state.coefficients(MEAN).intercept

    @property
    def coefficients_(self) -> pd.DataFrame:
        """Each term's `estimate`, `std_error`, `statistic`, `p_value`, `lower` and `upper`.

        These are on the link scale, and the tests are Wald tests. An aliased term has NaN.
        """
        return self._state.table(MEAN)

    @property
    def fixed_effects_(self) -> "dict[Name, pd.Series[float]]":
        """For each absorbed column, the effects of its levels on the log scale, with a mean of 0.

        A level whose target is always zero has −∞.
        """
        state = self._state
        return {} if state.absorbed is None else state.absorbed.tables(state.design.columns)

    @property
    def statistics_(self) -> dict[str, float]:
        """Statistics of the whole fit.

        The keys are `deviance`, `null_deviance`, `dispersion`, `sigma`, `r2`, `adj_r2`, `f`,
        `f_p_value`, `log_likelihood`, `aic`, `bic`, `df_model` and `df_residual`. The negative
        binomial adds `theta` and `theta_std_error`, and an estimated Tweedie power adds `power`.
        Fixed effects add `within_r2`, and the number of `rows` that they do not fit perfectly.
        """
        return self._state.statistics()

    covariance_ = property(shared_methods.covariance)
    test = shared_methods.wald_test
    contrasts = shared_methods.contrasts

    # ---- Fitting

    def _formula_options(self, names: Sequence[Name]) -> FormulaOptions:
        exposure = column_option("exposure", self.exposure, names)
        if exposure is not None and len(names) == 1:
            raise GlassfitError("The table needs a column besides the exposure.", "exposure")
        clusters = cluster_columns(self.cluster, names)
        accepts: tuple[Feature, ...] = ("offset",)
        if self.family == "binomial":
            accepts += ("counts",)
        if self.family == "poisson":
            accepts += ("absorbed",)
        return FormulaOptions(
            self.formula, self.fit_intercept, exposure, clusters, accepts, self.missing
        )

    def _row_rules(self, names: Sequence[Name]) -> RowRules:
        return self._formula_options(names).row_rules(names)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        options = self._formula_options(names)
        wanted = {*options.columns(names), options.set_aside}
        return [name for name in names if name in wanted]

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        return self._formula_options(names).categories(names, y)

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        return cluster_groups(self.cluster, frame, self._fitted.schema.names)

    def _fit_parts(self, training: TrainingParts) -> GLMRegressorState:
        chosen = FamilyOptions(self.family, self.link, self.power, self.dispersion, self.exposure)
        inference = Inference.read(
            training, self.level, self.covariance, self.cluster, self.lags, self.intervals
        )
        options = self._formula_options(training.schema.names)
        if self.family == "gaussian":
            return fit_identity_link(training, options.compile(training), inference)
        estimate = chosen.estimates_dispersion
        if self.family == "binomial":
            check_proportions(training)
            link = chosen.binomial_link
            return fit_binomial(training, options.compile(training), link, estimate, inference)
        exposure = check_inputs(training, self.family, estimate, options.set_aside)
        design = options.compile(training)
        if absorbed := options.absorbed_positions(training.schema):
            return fit_absorbed_poisson(training, design, absorbed, exposure, estimate, inference)
        return fit_log_link(training, design, chosen.variance, exposure, estimate, inference)

    # ---- Predicting and explaining

    def _design_terms(self) -> Design:
        return self._state.design

    def _reference(self) -> Floats:
        absorbed, centre = self._state.absorbed, super()._reference()
        return centre if absorbed is None else absorbed.reference(centre)

    def _degrees_of_freedom(self) -> float:
        return self._state.test_df

    def _scale(self) -> Scale:
        return self._state.scale

    def _fitted_method(self) -> str:
        if self._state.link is None:
            return self._method
        output = f"the {self._scale()} of the proportion"
        return self._method.replace("the mean or its logarithm", output)

    def _chosen_scale(self, option: ScaleOption | None = None) -> Scale:
        # A proportion is both a probability and the target.
        return "target" if option == "target" else super()._chosen_scale(option)

    def _family(self) -> Any:
        return self._state.family

    def _exposure(self) -> int | None:
        return self._state.exposure

    def _output(self, values: Floats) -> Floats:
        return self._state.linear_predictor(values)

    def _prediction(self, values: Floats) -> Floats:
        return self._state.family.mean(self._output(values))

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        return prediction_std(self._state, values, kind, weights)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        return prediction_bounds(self._state, values, level, kind, weights)

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        result, j = self._state.breakdown(MEAN, values, request), self._state.exposure
        if j is None:
            return result
        result = with_exposure(result, values[:, j], request.reference[j], j)
        for weights in (result.weights, result.weights_std):
            if weights is not None:
                weights[:, j] = np.nan
        return result

    def _surface(self) -> Surface:
        return self._state.surface(self._scores, self._batch_rows(), [MEAN])

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        return self._state.row_notes(values)

    def _equation(self) -> Equation:
        return regressor_equation(self._state)

    def _blocks(self) -> list[Block]:
        return regressor_blocks(self._state, self._fitted.target.name)

"""Generalised linear models of a numeric target: Gaussian, Poisson, gamma and Tweedie."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.options import check_choice, check_level, column_option
from glassfit.core.regressor import Kind, Regressor
from glassfit.core.response import with_exposure
from glassfit.core.summary import Block
from glassfit.errors import GlassfitError
from glassfit.models.glm.glm_fit import fit_identity_link, fit_log_link
from glassfit.models.glm.glm_state import MEAN, GLMRegressorState
from glassfit.models.glm.glm_summary import regressor_blocks
from glassfit.models.glm.predictive_quantiles import new_row_quantile
from glassfit.models.linear.formula_options import FormulaOptions
from glassfit.numerics.arrays import Floats
from glassfit.numerics.likelihoods import Tweedie
from glassfit.tables.conversion import Name
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.row_notes import RowNote
from glassfit.tables.target_checks import check_inputs

FamilyName: TypeAlias = Literal["gaussian", "poisson", "gamma", "tweedie"]

_POWERS = {"poisson": 1.0, "gamma": 2.0}


class GLMRegressor(Regressor[GLMRegressorState]):
    """A generalised linear model (GLM), with the standard errors and tests of R's `glm`.

    Use it for counts, rates and positive, skewed targets such as costs. The Gaussian family has the
    identity link. The others have the log link, so the exponential of a coefficient is the factor
    by which one more unit of its term multiplies the prediction.

    Parameters
    ----------
    family : {"gaussian", "poisson", "gamma", "tweedie"}, default="gaussian"
        The distribution of the target. Use "gaussian" for any numbers, "poisson" for counts,
        "gamma" for positive numbers, and "tweedie" for positive numbers mixed with zeros.
    power : float, default=1.5
        The Tweedie family's variance is proportional to the mean raised to this power, which must
        be strictly between 1 and 2. The other families ignore it.
    exposure : str or int, default=None
        The name or position of a column to which the mean is proportional, such as years at risk.
        Its logarithm is the model's offset. It needs the log link, and new rows must have it too.
    dispersion : {"auto", "estimate"}, default="auto"
        With "auto", the dispersion is 1 for the Poisson family and is estimated for the others.
        "estimate" turns Poisson into quasi-Poisson, which allows for overdispersion.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Without one, the first categorical column keeps all its levels.
    formula : str, default=None
        The terms in R's notation, such as `"a * b + log(c)"`. By default, every column except the
        exposure enters once.
    level : float, default=0.95
        The confidence level of the intervals in `coefficients_` and in the summary.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
        The coefficients on the link scale. An aliased term has zero.
    intercept_ : float
        The intercept on the link scale.
    coefficients_ : DataFrame
        Each term's estimate, standard error, Wald test and confidence interval.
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
        power: float = 1.5,
        exposure: Name | None = None,
        dispersion: Literal["auto", "estimate"] = "auto",
        fit_intercept: bool = True,
        formula: str | None = None,
        level: float = 0.95,
    ) -> None:
        self.family = family
        self.power = power
        self.exposure = exposure
        self.dispersion = dispersion
        self.fit_intercept = fit_intercept
        self.formula = formula
        self.level = level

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
            likelihood and the degrees of freedom.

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

        These are Wald tests and confidence intervals on the link scale. An aliased term has NaN.
        """
        return self._state.table(MEAN)

    @property
    def statistics_(self) -> dict[str, float]:
        """Statistics of the whole fit.

        The keys are `deviance`, `null_deviance`, `dispersion`, `sigma`, `r2`, `adj_r2`, `f`,
        `f_p_value`, `log_likelihood`, `aic`, `bic`, `df_model` and `df_residual`.
        """
        return self._state.likelihood.statistics()

    # ---- Fitting

    def _formula_options(self, names: Sequence[Name]) -> FormulaOptions:
        exposure = column_option("exposure", self.exposure, names)
        if exposure is not None and len(names) == 1:
            raise GlassfitError("The table needs a column besides the exposure.", "exposure")
        return FormulaOptions(self.formula, self.fit_intercept, exposure)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        options = self._formula_options(names)
        wanted = {*options.columns(names), options.set_aside}
        return [name for name in names if name in wanted]

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        return self._formula_options(names).categories(names, y)

    def _check_options(self) -> None:
        check_level(self.level)
        check_choice("family", self.family, get_args(FamilyName))
        check_choice("dispersion", self.dispersion, ("auto", "estimate"))
        if self.family == "tweedie" and not (isinstance(self.power, Real) and 1 < self.power < 2):
            raise GlassfitError(
                f"power must be strictly between 1 and 2, not {self.power!r}. For a power of 1 use "
                "family='poisson', and for 2 use family='gamma'.",
                "power",
            )
        if self.family == "gaussian" and self.exposure is not None:
            raise GlassfitError(
                "An exposure needs the log link: use the family 'poisson', 'gamma' or 'tweedie'.",
                "family",
            )

    def _fit_parts(self, training: TrainingParts) -> GLMRegressorState:
        self._check_options()
        options, level = self._formula_options(training.schema.names), float(self.level)
        if self.family == "gaussian":
            return fit_identity_link(training, options.compile(training), level)
        likelihood = Tweedie(float(_POWERS.get(self.family, self.power)))
        estimate = self.family != "poisson" or self.dispersion == "estimate"
        exposure = check_inputs(training, self.family, estimate, options.set_aside)
        design = options.compile(training)
        return fit_log_link(training, design, likelihood, exposure, estimate, level)

    # ---- Predicting and explaining

    def _design_terms(self) -> Design:
        return self._state.design

    def _degrees_of_freedom(self) -> float:
        return self._state.likelihood.df

    def _scale(self) -> Scale:
        return "log" if self._state.power else "target"

    def _exposure(self) -> int | None:
        return self._state.exposure

    def _output(self, values: Floats) -> Floats:
        state = self._state
        output = state.terms(values) @ state.predictors.solution[0]
        return output if state.exposure is None else output + np.log(values[:, state.exposure])

    def _prediction(self, values: Floats) -> Floats:
        return self._state.family.mean(self._output(values))

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        state = self._state
        # The delta method: with the log link, the mean's derivative is the mean itself.
        slope = self._prediction(values) if state.power else 1.0
        dispersion = state.dispersions(len(values), weights)
        noise = 0.0 if kind == "mean" else np.sqrt(dispersion) * slope ** (state.power / 2)
        with np.errstate(over="ignore"):
            return np.hypot(slope * state.link_std(values), noise)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        state = self._state
        if not state.power:
            return super()._bounds(values, level, kind, weights)
        eta, std, inverse_link = self._output(values), state.link_std(values), state.family.mean
        mean, factor = inverse_link(eta), interval_factor(level, state.likelihood.df)
        if kind == "mean":
            return mean, inverse_link(eta - factor * std), inverse_link(eta + factor * std)
        # To allow for the error in the dispersion, go as far into the tails as Student's t does.
        tail = float(np.fmax(special.ndtr(-factor), 1e-12))
        dispersion = state.dispersions(len(values), weights)
        lower = new_row_quantile(tail, state.power, mean, dispersion, std)
        return mean, lower, new_row_quantile(1 - tail, state.power, mean, dispersion, std)

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        result, j = self._state.breakdown(MEAN, values, request), self._state.exposure
        if j is None:
            return result
        result = with_exposure(result, values[:, j], request.reference[j], j)
        for weights in (result.weights, result.weights_std):
            if weights is not None:
                weights[:, j] = np.nan
        return result

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        return self._state.row_notes(values)

    def _blocks(self) -> list[Block]:
        return regressor_blocks(self._state, self._fitted.target.name)

"""Logistic regression for two or more classes, with odds ratios and Firth's correction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Breakdown, Request, by_class
from glassfit.core.classifier import Classifier
from glassfit.core.equation import Equation
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale
from glassfit.core.options import check_choice
from glassfit.core.summary import Block
from glassfit.core.surface import Surface
from glassfit.errors import GlassfitError
from glassfit.models.glm.glm_equation import logistic_equation
from glassfit.models.glm.glm_fit import fit_logistic
from glassfit.models.glm.glm_inference import CovarianceOption, Inference, IntervalOption
from glassfit.models.glm.glm_state import LogisticState
from glassfit.models.glm.glm_summary import logistic_blocks
from glassfit.models.linear.coefficients import Coefficients
from glassfit.models.linear.formula_options import FormulaOptions, MissingOption
from glassfit.models.linear.post_estimation import shared_methods
from glassfit.models.linear.robust_errors import cluster_columns, cluster_groups
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.likelihoods import BinomialLink
from glassfit.tables.conversion import Name
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.row_rules import RowRules
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.row_notes import RowNote
from glassfit.tables.target import Classes

_PROBIT_METHOD = (
    "Probit regression multiplies each term by a weight and adds the results, to give the probit: "
    "the point of the normal distribution below which the probability lies. A column's "
    "contribution is how much its terms change that sum, compared with the reference row. So the "
    "explanation is the model's own calculation, not an approximation. A weight shows an "
    "association, which need not be a cause."
)


class _NoOddsRatios(GlassfitError, AttributeError):
    """It is also an `AttributeError`, so that `hasattr` and the tools that list attributes work."""


class LogisticRegression(Classifier[LogisticState]):
    """Logistic regression, with odds ratios and the standard errors and tests of R's `glm`.

    With more than two classes, it is multinomial logistic regression. Unlike scikit-learn's class
    of the same name, it has no penalty by default. It warns if the classes are separated, and names
    the level or threshold that separates them.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept. Without one, the first categorical column keeps all its levels.
    firth : bool, default=False
        Whether to use Firth's penalised likelihood. The estimates are then finite even if the
        classes are separated, and less biased when there are few rows.
    formula : str, default=None
        The terms in R's notation, such as `"a * b + log(c)"`. By default, every column enters once.
    level : float, default=0.95
        The confidence level of the intervals in `coefficients_`, `odds_ratios_` and the summary.
    link : {"logit", "probit"}, default="logit"
        "probit" gives probit regression, for two classes. The coefficients and explanations are
        then on the probit scale in place of the log-odds, and there are no odds ratios.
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
    positive_class : class label, default=None
        Which of two classes the coefficients, the odds ratios and the explanations are about. The
        default is the second of `classes_`. It changes neither `classes_` nor `predict_proba`,
        except that an offset in the formula is added to this class's log-odds.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, sorted. Of two classes, the second is the positive one by default.
    coef_ : ndarray of shape (terms,) or (classes, terms)
        The coefficients of the positive class's log-odds or, with more than two classes, of each
        class's score.
    intercept_ : float or ndarray of shape (classes,)
        The intercept of the same log-odds or scores.
    coefficients_ : DataFrame
        Each term's estimate, standard error, Wald test and confidence interval.
    odds_ratios_ : DataFrame
        Each term's odds ratio, with its confidence interval.
    covariance_ : DataFrame
        The covariance of the coefficients.
    statistics_ : dict
        The deviance, the log likelihood, AIC and other statistics of the whole fit.
    n_features_in_ : int
        The number of columns given to `fit`.
    feature_names_in_ : ndarray of str
        The names of those columns, if they are all strings.

    See Also
    --------
    GAMClassifier : Lets each column's effect on the log-odds be a smooth curve.
    GLMRegressor : GLMs for counts and other numeric targets.

    Examples
    --------
    The odds of illness are 10 to 30 for non-smokers and 20 to 20 for smokers.

    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"smoker": ["no"] * 40 + ["yes"] * 40})
    >>> ill = [1] * 10 + [0] * 30 + [1] * 20 + [0] * 20
    >>> model = gf.LogisticRegression().fit(X, ill)
    >>> model.odds_ratios_.round(2)
                 odds_ratio  lower  upper
    term
    (Intercept)        0.33   0.16   0.68
    smoker[yes]        3.00   1.16   7.73
    >>> model.predict_proba(X.head(1)).round(2)
    array([[0.75, 0.25]])
    """

    _title = "Logistic regression"
    _traits = Traits(True, True, False, "odds ratios with tests and intervals")
    _method = (
        "Logistic regression multiplies each term by a weight and adds the results, to give the "
        "log-odds. With more than two classes it gives a score for each class, relative to the "
        "average over the classes. A column's contribution is how much its terms change that sum, "
        "compared with the reference row. So the explanation is the model's own calculation, not "
        "an approximation. A weight shows an association, which need not be a cause."
    )
    _state_type = LogisticState
    _knows_class_covariance = True
    _takes_any_reference = True
    _fits_partitions = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        firth: bool = False,
        formula: str | None = None,
        level: float = 0.95,
        link: BinomialLink = "logit",
        covariance: CovarianceOption = "classical",
        cluster: Name | Sequence[Name] | None = None,
        lags: int | None = None,
        intervals: IntervalOption = "wald",
        missing: MissingOption = "indicator",
        positive_class: Any = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.firth = firth
        self.formula = formula
        self.level = level
        self.link = link
        self.covariance = covariance
        self.cluster = cluster
        self.lags = lags
        self.intervals = intervals
        self.missing = missing
        self.positive_class = positive_class

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If the fit fails, any earlier fit is kept unchanged.

        Parameters
        ----------
        X : DataFrame, array, Dask DataFrame or path of a Parquet folder
            The columns as they are: numbers, categories, booleans, dates and missing values.
        y : array of shape (rows,)
            Each row's class, without missing values. With a Dask DataFrame or a Parquet folder,
            pass a Dask Series or the name of a column, both for `y` and for `sample_weight`.
        sample_weight : array of shape (rows,), default=None
            Frequency weights. A row of weight w stands for w identical rows in the estimates, the
            likelihood and the degrees of freedom.

        Returns
        -------
        LogisticRegression
            This estimator, fitted.

        See Also
        --------
        LogisticRegression.predict_proba : The fitted probability of each class.

        Examples
        --------
        With weights, the model can be fitted to a table of counts.

        >>> import glassfit as gf
        >>> X, y = [[0], [0], [1], [1]], ["no", "yes", "no", "yes"]
        >>> model = gf.LogisticRegression().fit(X, y, sample_weight=[30, 10, 20, 20])
        >>> model.predict_proba([[0], [1]]).round(2)
        array([[0.75, 0.25],
               [0.5 , 0.5 ]])
        """
        return self._fit_rows(X, y, sample_weight)

    @property
    def coef_(self) -> Any:
        """The coefficients of the positive class's log-odds. An aliased term has zero.

        With more than two classes, there is a row for each class's score, and the rows sum to zero.
        """
        each = [model.coef for model in self._class_coefficients()]
        return each[self._state.positive] if len(each) == 2 else np.array(each)

    @property
    def intercept_(self) -> Any:
        """The intercept of the log-odds or, with more than two classes, of each class's score."""
        each = [model.intercept for model in self._class_coefficients()]
        return each[self._state.positive] if len(each) == 2 else np.array(each)

    @property
    def coefficients_(self) -> pd.DataFrame:
        """Each term's `estimate`, `std_error`, `statistic`, `p_value`, `lower` and `upper`.

        These are for the log-odds (or the probit) against the first class, with Wald tests. With
        more than two classes, the index is (class, term). An aliased term has NaN.
        """
        tables = [self._state.table(contrast) for contrast in self._state.reported()]
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, keys=self._classes.labels[1:], names=["class"])

    @property
    def odds_ratios_(self) -> pd.DataFrame:
        """Each term's `odds_ratio`, `lower` and `upper`, with the index of `coefficients_`.

        A term that is aliased, or has no finite estimate because of separation, has NaN. A probit
        model has no odds ratios, and raises an error.
        """
        if self._state.link != "logit":
            raise _NoOddsRatios(
                "A probit model has no odds ratios, because its coefficients are not log-odds. Use "
                "coefficients_, or fit with link='logit'."
            )
        table = self.coefficients_
        table.loc[table["std_error"].isna()] = np.nan
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "lower", "upper"]].to_numpy())
        return pd.DataFrame(ratios, table.index, ["odds_ratio", "lower", "upper"])

    @property
    def statistics_(self) -> dict[str, float]:
        """Statistics of the whole fit, with the same keys as for `GLMRegressor`.

        For a Firth fit, the deviance and the log likelihood do not include the penalty.
        """
        return self._state.statistics()

    covariance_ = property(shared_methods.covariance)
    test = shared_methods.wald_test
    contrasts = shared_methods.contrasts

    # ---- Fitting

    def _formula_options(self, names: Sequence[Name]) -> FormulaOptions:
        clusters = cluster_columns(self.cluster, names)
        return FormulaOptions(
            self.formula, self.fit_intercept, None, clusters, ("offset",), self.missing
        )

    def _row_rules(self, names: Sequence[Name]) -> RowRules:
        return self._formula_options(names).row_rules(names)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        return self._formula_options(names).columns(names)

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        return self._formula_options(names).categories(names, y)

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        return cluster_groups(self.cluster, frame, self._fitted.schema.names)

    def _fit_parts(self, training: TrainingParts) -> LogisticState:
        check_choice("firth", self.firth, (True, False))
        check_choice("link", self.link, get_args(BinomialLink))
        inference = Inference.read(
            training, self.level, self.covariance, self.cluster, self.lags, self.intervals
        )
        design = self._formula_options(training.schema.names).compile(training)
        assert isinstance(training.target, Classes)
        self._check_combination(len(training.target.labels), design, inference)
        training = replace(training, target=training.target.with_positive(self.positive_class))
        return fit_logistic(training, design, self.link, self.firth, inference)

    def _check_combination(self, classes: int, design: Design, inference: Inference) -> None:
        for_two = {
            "The probit link": self.link == "probit",
            "An offset": design.offset is not None,
            f"covariance={self.covariance!r}": self.covariance in ("HC2", "HC3"),
        }
        for option, chosen in for_two.items():
            if chosen and classes > 2:
                raise GlassfitError(f"{option} needs two classes, and the target has {classes}.")
        if self.firth and self.link != "logit":
            raise GlassfitError("Firth's correction needs the logit link.", "link")
        if self.firth and inference.robust:
            raise GlassfitError(
                "Firth's estimates have no robust or clustered standard errors. Choose one or the "
                "other.",
                "firth",
            )

    # ---- Predicting and explaining

    def _class_coefficients(self) -> list[Coefficients]:
        state = self._state
        return [state.coefficients(state.explained(k)) for k in range(len(self._classes.labels))]

    def _design_terms(self) -> Design:
        return self._state.design

    def _scale(self) -> Scale:
        return self._state.scale

    def _fitted_title(self) -> str:
        return "Probit regression" if self._state.link == "probit" else self._title

    def _fitted_method(self) -> str:
        return _PROBIT_METHOD if self._state.link == "probit" else self._method

    def _probabilities(self, values: Floats) -> Floats:
        return self._state.probabilities(values)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        state = self._state
        return by_class(
            lambda k, rows: state.breakdown(state.explained(k), rows, request), values, classes
        )

    def _difference_breakdown(self, values: Floats, request: Request, i: int, j: int) -> Breakdown:
        state = self._state
        return state.breakdown(state.explained(i) - state.explained(j), values, request)

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        assert request.target_class is not None
        return self._state.scores(values) @ self._state.explained(request.target_class)

    def _surface(self) -> Surface:
        count = len(self._classes.labels)
        contrasts = [self._state.explained(k) for k in range(int(count == 2), count)]
        return self._state.surface(self._scores, self._batch_rows(), contrasts)

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        return self._state.row_notes(values)

    def _equation(self) -> Equation:
        return logistic_equation(self._state)

    def _blocks(self) -> list[Block]:
        return logistic_blocks(self._state, self._classes)

"""The generalised additive model of a numeric target: one smooth curve for each column."""

from typing import Any, Self

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.equation import Equation
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.monotone import Monotone
from glassfit.core.regressor import Kind, Regressor
from glassfit.core.response import Family, FamilyOption, ResponseOptions
from glassfit.core.summary import Block, Picture
from glassfit.core.surface import Surface
from glassfit.models.gam.gam_equation import gam_sums
from glassfit.models.gam.gam_fit import fit_regressor
from glassfit.models.gam.gam_state import GAMState
from glassfit.models.gam.gam_summary import METHOD, TITLE, TRAITS, Curves, fit_facts
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name
from glassfit.tables.training import Training


class GAMRegressor(Regressor[GAMState]):
    """A generalised additive model (GAM) for a numeric target, such as a count or a cost.

    The prediction, or its logarithm, is a sum of smooth curves, one for each column, with no
    interactions. A numeric column gets a penalised cubic spline. Restricted maximum likelihood
    (REML) chooses how smooth it is, and may make it a straight line. Each level of a categorical
    column gets an effect that is shrunk slightly towards zero.

    Parameters
    ----------
    n_knots : int, default=20
        The largest number of knots in one curve. It limits how much detail a curve can show, but
        does not set its smoothness. With 2, every curve is a straight line.
    family : {"gaussian", "student_t", "poisson", "gamma", "tweedie", "auto"}, default="gaussian"
        The distribution of the target. Use "student_t" for numbers with outliers, "poisson" for
        counts, "gamma" for positive numbers, and "tweedie" for positive numbers mixed with zeros.
        The last three have the log link. "auto" fits every family that the target allows, and
        chooses one by its errors on held-out rows.
    exposure : str or int, default=None
        The name or position of a column to which the mean is proportional, such as years at risk.
        Its logarithm is the model's offset. It needs the log link, and new rows must have it too.
    cluster : str or int, default=None
        The name or position of a column that labels groups of related rows, such as the visits of
        one patient. Each group gets a random intercept. Predictions are always for a new group, so
        a data frame does not need the column for prediction.
    monotone : dict, default=None
        Numeric columns with a sign, such as `{"income": 1, "debt": -1}`. As a column with 1 rises,
        the prediction of any row never falls, and with -1 it never rises.

    Attributes
    ----------
    family_ : str
        The family that was fitted, which is never "auto".
    n_features_in_ : int
        The number of columns given to `fit`.
    feature_names_in_ : ndarray of str
        The names of those columns, if they are all strings.

    See Also
    --------
    GAMClassifier : The same model for a target with two or more classes.
    LinearRegression : A straight line for each column, with tests of the coefficients.
    GPXRegressor : Also fits interactions between columns.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"x": np.linspace(-3, 3, 201)})
    >>> y = X["x"] ** 2 + rng.normal(0, 0.1, 201)
    >>> model = gf.GAMRegressor().fit(X, y)
    >>> model.predict(pd.DataFrame({"x": [-2, 1, 2]})).round()
    array([4., 1., 4.])
    """

    _title = TITLE
    _traits = TRAITS
    _method = METHOD
    _state_type = GAMState
    _takes_any_reference = True
    _relative_weights = True
    _explains_in_target_units = True

    def __init__(
        self,
        *,
        n_knots: int = 20,
        family: FamilyOption = "gaussian",
        exposure: Name | None = None,
        cluster: Name | None = None,
        monotone: Monotone = None,
    ) -> None:
        self.n_knots = n_knots
        self.family = family
        self.exposure = exposure
        self.cluster = cluster
        self.monotone = monotone

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If the fit fails, any earlier fit is kept unchanged.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            The columns as they are: numbers, categories, booleans, dates and missing values.
        y : array of shape (rows,)
            The target, without missing values.
        sample_weight : array of shape (rows,), default=None
            Relative weights. They are rescaled to a mean of 1, and each multiplies its row's log
            likelihood. A row of weight zero is left out.

        Returns
        -------
        GAMRegressor
            This estimator, fitted.

        See Also
        --------
        GAMRegressor.curve : One column's fitted effect.

        Examples
        --------
        >>> import numpy as np
        >>> import glassfit as gf
        >>> X, y = np.repeat([[0], [1]], 40, axis=0), np.tile([1, 3], 40) + np.repeat([0, 4], 40)
        >>> model = gf.GAMRegressor(family="poisson").fit(X, y, sample_weight=np.tile([3, 1], 40))
        >>> model.predict([[0], [1]]).round(1)
        array([1.5, 5.5])
        """
        return self._fit_rows(X, y, sample_weight)

    @property
    def family_(self) -> Family:
        """The family that was fitted. With `family="auto"`, it is the one that was chosen."""
        return self._state.family

    def _own_curve(self, column: Name, values: Any, level: float, k: int | None) -> pd.DataFrame:
        return self._curves().frame(self._state.scores[0], column, values, level)

    def _options(self) -> ResponseOptions:
        return ResponseOptions(self.family, self.exposure, self.cluster)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        return self._options().columns(names)

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        return self._options().row_groups(frame, self._fitted.schema.names)

    def _fit(self, training: Training) -> GAMState:
        return fit_regressor(training, self.n_knots, self._options())

    def _exposure(self) -> int | None:
        return self._state.exposure

    def _scale(self) -> Scale:
        return "log" if self._state.log_link else "target"

    def _reference(self) -> Floats:
        return self._state.layout.centre

    def _batch_rows(self) -> int:
        return self._state.layout.batch_rows

    def _degrees_of_freedom(self) -> float:
        return self._state.residual_freedom

    def _output(self, values: Floats) -> Floats:
        return self._state.outputs(values)[:, 0]

    def _prediction(self, values: Floats) -> Floats:
        return self._state.mean(self._output(values))

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        state, mean = self._state, self._prediction(values)
        if kind == "mean":
            variance = state.variance_of_mean(state.scores[0], values)
            return np.sqrt(variance) * (mean if state.log_link else 1)
        std = state.new_row_std(mean, state.variance(state.scores[0], values))
        return std if state.intervals is None else state.intervals.std(values, mean, std)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        state = self._state
        if kind == "prediction" and state.intervals is None:
            return super()._bounds(values, level, kind, weights)
        output = self._output(values)
        mean = state.mean(output)
        if kind == "prediction" and state.intervals is not None:
            std = state.new_row_std(mean, state.variance(state.scores[0], values))
            lower, upper = state.intervals.bounds(values, mean, std, level)
            return mean, np.maximum(lower, 0) if state.log_link else lower, upper
        variance = state.variance_of_mean(state.scores[0], values)
        half_width = interval_factor(level, state.residual_freedom) * np.sqrt(variance)
        return mean, state.mean(output - half_width), state.mean(output + half_width)

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return self._state.breakdown(self._state.scores[0], values, request)

    def _surface(self) -> Surface:
        return self._state.surface()

    def _equation(self) -> Equation:
        return Equation(self._scale(), gam_sums(self._state))

    def _curves(self) -> Curves:
        name = self._fitted.target.name
        quantity = f"log({name})" if self._state.log_link else name
        return Curves(self._state, self._fitted.schema.columns, quantity, (name,), self._scale())

    def _picture(self, name: Name | None) -> Picture:
        return super()._picture(name) if name is None else self._curves().picture_of(name)

    def _blocks(self) -> list[Block]:
        return [fit_facts(self._state), *self._curves().blocks()]

    def _target_blocks(self) -> list[Block]:
        return [] if self._state.intervals is None else [self._state.intervals.note()]

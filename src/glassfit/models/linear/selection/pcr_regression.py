"""Principal component regression, with its coefficients converted back to the user's columns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from glassfit.core.estimator import Traits
from glassfit.core.options import check_choice, check_count
from glassfit.core.summary import Block, Curve, Line
from glassfit.errors import counted
from glassfit.models.linear.selection import selection_base as base
from glassfit.models.linear.selection import selection_summary as summary
from glassfit.models.linear.selection.fit_assessment import assess
from glassfit.models.linear.selection.preparation import prepare
from glassfit.models.linear.selection.principal_components import ComponentFit, fit_components
from glassfit.numerics.arrays import Floats
from glassfit.tables.training import Training


@dataclass(frozen=True)
class ComponentState(base.RegularisedState):
    """A fitted principal component regression, and the rule that its summary describes."""

    saved_name = "ComponentState"

    fit: ComponentFit
    rule: Literal["min", "1se"]


class PrincipalComponentRegression(base.RegularisedRegressor[ComponentState]):
    """Linear regression on the leading principal components of the columns (PCR).

    Choose it when many columns measure a few underlying quantities, as with spectra or the
    questions of a survey.

    The components are those of the z-scored terms. A *term* is a numeric column, a missing-value
    indicator, or a level of a category other than the first. The coefficients are converted back
    to the table's own columns and units.

    Parameters
    ----------
    components : int or None, default=None
        The number of components to use. `None` chooses it by 5-fold cross-validation. With a
        warning, the number is lowered to the rank of the table, or raised so that components of
        equal variance stay together.
    rule : {"min", "1se"}, default="min"
        How cross-validation chooses the number. `"min"` takes the number with the least error.
        `"1se"` takes the smallest number whose error is within one standard error of the least.
    resamples : int, default=30
        The number of refits on random two-thirds of the rows, for `sign_agreement_`. With 0, that
        is NaN. The intervals do not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
        The coefficient of each term, in the table's units.
    intercept_ : float
        The prediction when every term is zero.
    coefficients_ : DataFrame
        Each term's estimate, standard error and 95% interval. There are no p-values.
    statistics_ : dict
        R², AIC and other statistics on the training rows, and the cross-validated RMSE.
    sign_agreement_ : Series
        For each term, the share of refits in which the coefficient had the estimate's sign.
    n_components_ : int
        The number of components that were used.
    components_ : DataFrame
        The loadings of those components on the z-scored terms.
    explained_variance_ : DataFrame
        Each component's share of the variance of the columns and of the target.

    See Also
    --------
    RidgeRegression : Shrinks the components of low variance instead of dropping them.
    LassoRegression : Selects columns instead of components.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = gf.PrincipalComponentRegression(components=4).fit(X, y)
    >>> model.explained_variance_.head(4).round(2)
               columns  target
    component
    1             0.40    0.31
    2             0.15    0.04
    3             0.12    0.03
    4             0.10    0.13
    """

    _title = "Principal component model"
    _traits = Traits(True, True, False, "many columns that measure a few things")
    _state_type = ComponentState

    def __init__(
        self,
        *,
        components: int | None = None,
        rule: Literal["min", "1se"] = "min",
        resamples: int = 30,
    ) -> None:
        self.components = components
        self.rule = rule
        self.resamples = resamples

    @property
    def n_components_(self) -> int:
        """The number of components that were used."""
        return self._state.fit.components

    @property
    def components_(self) -> pd.DataFrame:
        """The loadings on the z-scored terms, with one row for each component that was used."""
        return _by_component(self._state.fit.loadings, self._state.assessment.terms.names)

    @property
    def explained_variance_(self) -> pd.DataFrame:
        """Every component's share of the variance of the `columns` and of the `target`."""
        fit = self._state.fit
        shares = np.column_stack([fit.explained_variance, fit.explained_target])
        return _by_component(shares, ["columns", "target"])

    def _fit(self, training: Training) -> ComponentState:
        if self.components is not None:
            check_count("components", self.components, 0)
        check_choice("rule", self.rule, ("min", "1se"))
        check_count("resamples", self.resamples, 0)
        table = prepare(training)
        procedure = partial(fit_components, components=self.components, rule=self.rule)
        fit = procedure(table.sample)
        if self.components is not None and fit.components != self.components:
            reason = (
                "that is the rank of the table (its number of linearly independent terms)"
                if fit.components < self.components
                else "some components have equal variance and must be kept together"
            )
            used = counted(fit.components, "component")
            training.caution(f"The model uses {used}, not {self.components:,}, because {reason}.")
        refit = partial(fit_components, components=fit.components)
        return ComponentState(fit, assess(table, fit, self.resamples, procedure, refit), self.rule)

    def _model_df(self) -> float:
        return self._state.fit.components

    def _tuning_summary(self) -> tuple[str, list[Block]]:
        fit, rank = self._state.fit, len(self._state.fit.explained_variance)
        source = summary.describe_rule(self._state.rule, "smallest")
        text = (
            f"The model uses {fit.components:,} of the {counted(rank, 'principal component')} of "
            "the standardised columns, which explain "
            f"{fit.explained_variance[: fit.components].sum():.1%} of the columns' variance. That "
            f"number is {source if len(fit.cv_error) else 'the one that was given'}."
        )
        lines = tuple(
            Line(f"of the {name}", 100 * np.append(0, np.cumsum(share)))
            for name, share in self.explained_variance_.items()
        )
        title, x, chosen = "Variance explained", np.arange(rank + 1.0), fit.components
        shares = Curve("variance", title, "components", "per cent", x, lines, chosen, discrete=True)
        if not len(fit.cv_error):
            return text, [shares]
        lines = summary.rmse_line(fit.cv_error, fit.cv_std_error)
        error = replace(shares, name="error", title=summary.CV_TITLE, y_label="RMSE", lines=lines)
        return text, [error, shares]


def _by_component(values: Floats, columns: list[str]) -> pd.DataFrame:
    """Return a frame with one row for each component, numbered from 1."""
    return pd.DataFrame(values, pd.RangeIndex(1, len(values) + 1, name="component"), columns)

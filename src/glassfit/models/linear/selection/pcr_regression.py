"""Principal component regression, mapped back to the user's columns."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from glassfit.core.estimator import Traits
from glassfit.core.options import check_choice, check_count
from glassfit.core.summary import Curve, Grid, Line
from glassfit.errors import counted
from glassfit.models.linear.selection import selection_summary as resampled_blocks
from glassfit.models.linear.selection.principal_components import ComponentFit, fit_components
from glassfit.models.linear.selection.selection_base import (
    RESAMPLES,
    ResampledModel,
    ResampledState,
)
from glassfit.models.linear.selection.selection_fit import Preparation
from glassfit.tables.training import Training


@dataclass(frozen=True)
class ComponentState(ResampledState):
    saved_name = "ComponentState"

    fit: ComponentFit
    rule: Literal["min", "1se"]


class PrincipalComponentRegression(ResampledModel[ComponentState]):
    """Linear regression on the leading principal components of the z-scored terms.

    The weights are mapped back to the user's columns and units.

    Parameters
    ----------
    components : int, optional
        How many to use. By default the number is chosen by cross-validation.
    rule : {"min", "1se"}
        Take the number with the least cross-validated error, or the smallest within one standard
        error.
    resamples : int
        The number of refits behind `sign_agreement_`.

    Attributes
    ----------
    coefficients_, statistics_, sign_agreement_, n_components_, components_, explained_variance_
    """

    _title = "Principal component model"
    _traits = Traits(True, True, False, "many columns that measure a few things")
    _state_type = ComponentState

    def __init__(
        self,
        *,
        components: int | None = None,
        rule: Literal["min", "1se"] = "min",
        resamples: int = RESAMPLES,
    ) -> None:
        self.components = components
        self.rule = rule
        self.resamples = resamples

    @property
    def n_components_(self) -> int:
        """The number of components in use."""
        return self._state.fit.components

    @property
    def components_(self) -> pd.DataFrame:
        """The loadings of the components in use, numbered from 1, on the z-scored terms."""
        loadings = self._state.fit.loadings
        return pd.DataFrame(loadings, _numbered(len(loadings)), self._state.assessment.terms.names)

    @property
    def explained_variance_(self) -> pd.DataFrame:
        """Every component's share of the variance of the `columns` and of the `target`."""
        fit = self._state.fit
        shares = {"columns": fit.explained_variance, "target": fit.explained_target}
        return pd.DataFrame(shares, _numbered(len(fit.explained_variance)))

    def _fit(self, training: Training) -> ComponentState:
        if self.components is not None:
            check_count("components", self.components, 0)
        check_choice("rule", self.rule, ("min", "1se"))
        check_count("resamples", self.resamples, 0)
        prepared = Preparation(training)
        procedure = partial(fit_components, components=self.components, rule=self.rule)
        fit = procedure(prepared.sample)
        if self.components is not None and fit.components != self.components:
            why = (
                "the columns have no more"
                if fit.components < self.components
                else "some have equal variance, so that none of them comes first"
            )
            training.caution(
                f"The model uses {counted(fit.components, 'component')}, not {self.components:,}: "
                f"{why}."
            )
        refit = partial(fit_components, components=fit.components)
        return ComponentState(
            fit, prepared.assess(fit, self.resamples, procedure, refit), self.rule
        )

    def _complexity(self) -> float:
        return self._state.fit.components

    def _tuning(self) -> tuple[str, list[Grid | Curve]]:
        fit, rank = self._state.fit, len(self._state.fit.explained_variance)
        source = resampled_blocks.by_cross_validation(self._state.rule, "smallest")
        how = (
            f"The model uses {fit.components:,} of the standardised columns' "
            f"{counted(rank, 'principal component')}, with "
            f"{fit.explained_variance[: fit.components].sum():.1%} of their variance. That number "
            f"is {source if len(fit.cv_error) else 'the one that was given'}."
        )

        def curve(name: str, title: str, height: str, lines: tuple[Line, ...]) -> Curve:
            counts = np.arange(rank + 1.0)
            return Curve(
                name, title, "components", height, counts, lines, fit.components, discrete=True
            )

        shares = tuple(
            Line(f"of the {name}", 100 * np.append(0, np.cumsum(share)))
            for name, share in self.explained_variance_.items()
        )
        curves: list[Grid | Curve] = [curve("variance", "Variance explained", "per cent", shares)]
        if len(fit.cv_error):
            error = resampled_blocks.error_line(fit.cv_error, fit.cv_std_error)
            title = "Cross-validated error, give or take one standard error"
            curves.insert(0, curve("error", title, "RMSE", error))
        return how, curves


def _numbered(count: int) -> pd.RangeIndex:
    return pd.RangeIndex(1, count + 1, name="component")

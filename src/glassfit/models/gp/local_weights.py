"""What GPX is for any target: its options, its features and its weights."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from glassfit.core.breakdown import Breakdown, Uncertainty
from glassfit.core.estimator import State, Traits
from glassfit.core.options import check_choice
from glassfit.errors import GlassfitError
from glassfit.models.gp.features import FeatureMap, fit_features, published_features
from glassfit.models.gp.gp_base import GaussianProcess
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.queries import ask_weights
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.schema import find_columns
from glassfit.tables.target import Amount
from glassfit.tables.training import Training


class GPX(GaussianProcess[State]):
    """Gaussian processes in which every row has its own linear weights."""

    _title = "GPX model"
    _traits = Traits(False, False, True, "the most accurate, with error bars on every part")
    _method = (
        "GPX gives each row its own linear weights, and predicts with them. Each contribution is a "
        "weight times the column's distance from the reference row, so the breakdown is the model "
        "itself and is not computed after the fact. A weight is neither a cause nor the slope of "
        "the prediction. Where columns act together, the data cannot say how to share the effect "
        "between them, and the error bars allow for that."
    )

    def __init__(
        self,
        *,
        kernel: Literal["matern32", "matern52", "rbf"] = "matern32",
        lengthscales: Literal["auto", "per_column", "shared"] = "auto",
        kernel_columns: Sequence[Name] | None = None,
        explained_columns: Sequence[Name] | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
        max_iter: int = 100,
        solver: Literal["auto", "exact", "local"] = "auto",
        device: str = "cpu",
        published: bool = False,
    ) -> None:
        self.kernel = kernel
        self.lengthscales = lengthscales
        self.kernel_columns = kernel_columns
        self.explained_columns = explained_columns
        self.hyperparameters = hyperparameters
        self.max_iter = max_iter
        self.solver = solver
        self.device = device
        self.published = published

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return the published model: an RBF kernel with one lengthscale, and nothing else.

        It has no intercept and scales nothing, so standardise the columns and the target first.
        `overrides` are constructor parameters.
        """
        return cls(kernel="rbf", lengthscales="shared", published=True).set_params(**overrides)

    def _role(self, option: str, names: Sequence[Name]) -> list[Name]:
        wanted = getattr(self, option)
        return list(names) if wanted is None else find_columns(wanted, names, option)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        wanted = {*self._role("kernel_columns", names), *self._role("explained_columns", names)}
        return [name for name in names if name in wanted]

    def _as_given(self) -> bool:
        check_choice("published", self.published, (False, True))
        return self.published

    def _features(self, training: Training, values: Floats) -> tuple[FeatureMap, Ints]:
        schema = training.table.schema
        roles = (set(self._role(o, schema.names)) for o in ("kernel_columns", "explained_columns"))
        in_kernel, explained = (np.array([name in role for name in schema.used]) for role in roles)
        if self.published:
            _caution_if_raw(training, values)
            features = published_features(schema.columns, in_kernel, explained)
        else:
            useful = informative_columns(training, values, in_kernel + 2 * explained)
            features = fit_features(schema.columns, values, in_kernel & useful, explained & useful)
        if not features.weighted.any():
            raise GlassfitError("No column to be explained varies, so there is nothing to fit.")
        return features, np.flatnonzero(explained)


def weight_breakdown(state: GPState, values: Floats, uncertainty: Uncertainty) -> Breakdown:
    """Return the rows' weights and contributions under one process."""
    features = state.features
    answer = state.ask(partial(ask_weights, state.explained), values, uncertainty)
    means, multipliers = (
        state.spread * answer.means,
        features.multipliers(values)[:, state.explained],
    )
    intercept = state.global_weights[:1].sum()
    base = np.full(len(values), state.offset + state.spread * intercept)
    contributions = means * multipliers + 0.0  # no negative zeros
    # A gap has no weight, and a column that was set aside has no estimate to be unsure of.
    known = np.where(np.isnan(values[:, state.explained]), np.nan, 1)
    estimated = np.where(features.weighted[state.explained], known, np.nan)
    spreads: dict[str, Any] = {}
    std, covariance = answer.errors(state.error_unit)
    if covariance is not None:
        for name, factor in (
            ("contributions_covariance", multipliers),
            ("weights_covariance", estimated),
        ):
            spreads[name] = covariance * factor[:, :, None] * factor[:, None, :]
    if std is not None:
        spreads |= {
            "contributions_std": std * np.abs(multipliers),
            "weights_std": std * estimated,
        }
    return Breakdown(
        base + contributions.sum(axis=1), base, contributions, weights=means * known, **spreads
    )


def _caution_if_raw(training: Training, values: Floats) -> None:
    spreads = np.nanstd(values, axis=0)
    spreads = spreads[spreads > 0]
    uneven = len(spreads) and spreads.max() > 30 * np.median(spreads)
    off_centre = (
        isinstance(training.target, Amount) and abs(training.y.mean()) > 2 * training.y.std()
    )
    if uneven or off_centre:
        training.caution(
            "The published model has no intercept and scales nothing, and these data are far from "
            "standardised, so it may fit badly. Standardise them, or use the default model."
        )

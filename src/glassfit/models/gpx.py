"""GPX: a Gaussian process that gives every row its own linear weights."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np

from glassfit.core.breakdown import Breakdown, Uncertainty
from glassfit.core.errors import GlassfitError, listing
from glassfit.core.estimator import Training
from glassfit.core.intake import Name
from glassfit.core.options import check_choice
from glassfit.core.redundancy import informative_columns
from glassfit.core.schema import find_columns
from glassfit.core.summary import Block, Note
from glassfit.models.gp_base import GaussianProcess
from glassfit.models.gp_features import FeatureMap, fit_features, published_features
from glassfit.models.gpx_overview import overview
from glassfit.numerics.arrays import Floats, Ints


class GPXRegressor(GaussianProcess):
    """A Gaussian process in which every row has its own linear weights.

    The prediction is an intercept plus each column's weight times its distance from a reference
    row. The weights vary smoothly from row to row, so the model bends like a Gaussian process while
    each prediction is exactly a sum over columns, with error bars. The default takes raw data and
    answers in its units; `from_paper` is the model of Yoshikawa and Iwata (arXiv 2007.01669).

    Parameters
    ----------
    kernel : {"matern32", "matern52", "rbf"}
        How smoothly the weights vary, from least to most.
    lengthscales : {"auto", "per_column", "shared"}
        "auto" is one a column up to 64 columns, and one for all beyond that.
    kernel_columns : list of names or positions, optional
        The columns on which the weights depend. All by default.
    explained_columns : list of names or positions, optional
        The columns that get weights and contributions. All by default.
    hyperparameters : mapping, optional
        Any entries of `hyperparameters_`, to be held fixed while the others are fitted.
    max_iter : int
        The most Newton steps on the full table. A fit that needs more warns.
    published : bool
        Whether to leave out all preprocessing, global terms and priors; see `from_paper`.

    Attributes
    ----------
    hyperparameters_ : dict
        `signal_variance`, `lengthscales`, `noise_variance`, `weight_noise_variance` and
        `global_variance`, in the units that the solver saw. No jitter is added to them.
    log_marginal_likelihood_ : float
        The total over rows, of the target as the solver saw it.
    n_iter_ : int
        The Newton steps taken on the full table.
    converged_ : bool
    """

    _title = "GPX model"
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
        published: bool = False,
    ) -> None:
        self.kernel = kernel
        self.lengthscales = lengthscales
        self.kernel_columns = kernel_columns
        self.explained_columns = explained_columns
        self.hyperparameters = hyperparameters
        self.max_iter = max_iter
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

    def _breakdown(self, values: Floats, uncertainty: Uncertainty) -> Breakdown:
        state = self._state
        features, posterior = state.features, state.posterior
        forms, multipliers = features.forms(values)
        parts, multipliers = features.parts(state.explained), multipliers[:, state.explained]
        means = state.spread * posterior.part_means(forms, parts)
        intercept = posterior.global_weights[:1].sum()
        base = np.full(len(values), state.offset + state.spread * intercept)
        contributions = means * multipliers + 0.0  # no negative zeros
        # A gap has no weight, and a column that was set aside has no estimate to be unsure of.
        known = np.where(np.isnan(values[:, state.explained]), np.nan, 1)
        estimated = np.where(features.weighted[state.explained], known, np.nan)
        spreads = {}
        if uncertainty == "covariance":
            covariance = state.error_unit**2 * posterior.part_covariances(forms, parts)
            std = np.sqrt(np.einsum("rpp->rp", covariance))
            for name, factor in (
                ("contributions_covariance", multipliers),
                ("weights_covariance", estimated),
            ):
                spreads[name] = covariance * factor[:, :, None] * factor[:, None, :]
        elif uncertainty == "std":
            std = state.error_unit * np.sqrt(posterior.part_variances(forms, parts))
        if uncertainty != "none":
            spreads |= {
                "contributions_std": std * np.abs(multipliers),
                "weights_std": std * estimated,
            }
        return Breakdown(
            base + contributions.sum(axis=1), base, contributions, weights=means * known, **spreads
        )

    def _blocks(self) -> list[Block]:
        state = self._state
        blocks = overview(state)
        explained = set(state.explained.tolist())
        if silent := [n for j, n in enumerate(self._fitted.schema.used) if j not in explained]:
            blocks.append(Note(f"These columns only shape the others' weights: {listing(silent)}."))
        return blocks + super()._blocks()


def _caution_if_raw(training: Training, values: Floats) -> None:
    spreads = np.nanstd(values, axis=0)
    spreads = spreads[spreads > 0]
    uneven = len(spreads) and spreads.max() > 30 * np.median(spreads)
    if uneven or abs(training.y.mean()) > 2 * training.y.std():
        training.caution(
            "The published model has no intercept and scales nothing, and these data are far from "
            "standardised, so it may fit badly. Standardise them, or use the default model."
        )

"""GPX: a Gaussian process that gives every row its own linear weights."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import pandas as pd

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.monotone import Monotone
from glassfit.core.regressor import Kind
from glassfit.core.response import (
    Family,
    FamilyOption,
    ResponseOptions,
    has_log_link,
    with_exposure,
)
from glassfit.core.summary import Block, Note
from glassfit.errors import GlassfitError, listing
from glassfit.models.gp.feature_notes import feature_notes
from glassfit.models.gp.gp_base import GaussianProcessRegressor
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.gpx_summary import compare_with_linear_model, overview
from glassfit.models.gp.local_weights import METHOD, TRAITS, weight_breakdown
from glassfit.models.gp.regression_fit import fit_gpx
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.device_memory import uses_device
from glassfit.tables.column_statistics import MAX_LEVELS, MAX_SHRUNKEN_LEVELS
from glassfit.tables.conversion import Name
from glassfit.tables.training import Training


@uses_device
class GPXRegressor(GaussianProcessRegressor):
    """A Gaussian process in which every row has its own linear weights.

    A prediction is an intercept plus, for each column, a weight times the difference between the
    column's value and its value in a reference row. The weights vary smoothly from row to row. So
    the model is as flexible as a Gaussian process, while each prediction is an exact sum over the
    columns, with error bars. It takes raw data and answers in the data's own units.

    Parameters
    ----------
    kernel : {"matern32", "matern52", "rbf"}, default="matern32"
        How smoothly the weights vary from row to row, from the least smooth to the most.
    lengthscales : {"auto", "per_column", "shared"}, default="auto"
        "auto" fits a separate lengthscale for each column when there are at most 64, and otherwise
        one for all columns.
    kernel_columns : list of names or positions, default=None
        The columns on which the weights depend. None means all columns.
    explained_columns : list of names or positions, default=None
        The columns that get weights and contributions. None means all columns.
    hyperparameters : mapping, default=None
        Hyperparameters to hold fixed while the others are fitted. The keys are those of
        `GPXRegressor.hyperparameters_`. The fit then chooses no family, relevances or trees.
    max_iter : int, default=100
        The largest number of Newton steps on the full table. A fit that needs more gives a
        `ConvergenceWarning`.
    solver : {"auto", "exact", "local"}, default="auto"
        "auto" uses the exact solver for up to 10,000 distinct rows, and the local solver beyond
        that. The local solver blends overlapping local experts. Its time and memory are linear in
        the number of rows, and it runs on the current Dask client if there is one.
    device : str, default="cpu"
        "cuda" or "cuda:N" uses a GPU through PyTorch. "torch-cpu" runs the same code on the CPU.
    published : bool, default=False
        Whether to fit the published model, without preprocessing, global terms or priors. See
        `from_paper`.
    family : {"auto", "gaussian", "student_t", "poisson", "gamma", "tweedie"}, default="auto"
        The distribution of the target. "student_t" resists outliers. "poisson" (counts), "gamma"
        (positive numbers) and "tweedie" (positive numbers and zeros) have the log link. "auto"
        chooses between "gaussian" and those three by held-out loss. With `hyperparameters` or
        `published`, it means "gaussian".
    exposure : str or int, default=None
        A column to which the mean is proportional, such as years at risk. It needs the log link,
        and new rows must have it too.
    cluster : str or int, default=None
        A column of group labels, such as customers with several rows each. Each group gets a random
        intercept, so that the fit and its error bars are right for new groups. Predictions are
        always for a new group, and new rows do not need the column.
    monotone : dict, default=None
        Numeric columns with a sign, such as `{"income": 1, "debt": -1}`. As a column with 1 rises,
        the prediction of any row never falls, and with -1 it never rises.

    Attributes
    ----------
    family_ : str
        The family that was named or chosen.
    hyperparameters_ : dict
        `signal_variance`, `lengthscales`, `noise_variance`, `weight_noise_variance` and
        `global_variance`, for the standardised data that the solver works on. No jitter is added.
        A model that has them adds `relevance`, `group_variance`, `row_variance`, `tree_share` and
        `variance_power`.
    log_marginal_likelihood_ : float
        The log marginal likelihood of the standardised target, summed over the rows.
    n_iter_ : int
        The number of Newton steps on the full table.
    converged_ : bool
        Whether the search for the hyperparameters converged.
    solver_ : {"exact", "local"}
        The solver that was used.

    See Also
    --------
    GPXClassifier : The same model for classes.
    GAMRegressor : A simpler model, with one curve for each column and no interactions.
    GPRegressor : A plain Gaussian process, without weights.

    Examples
    --------
    Here each square metre adds 5 to the price in town, and 2 elsewhere.

    >>> import numpy as np, pandas as pd, glassfit as gf
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"area": rng.uniform(40, 160, 120), "town": rng.random(120) < 0.5})
    >>> y = X["area"] * np.where(X["town"], 5, 2) + rng.normal(0, 5, 120)
    >>> model = gf.GPXRegressor().fit(X, y)
    >>> new = pd.DataFrame({"area": [140, 140], "town": [True, False]})
    >>> model.predict(new).round(-1)
    array([700., 280.])
    >>> why = model.explain(new)
    >>> np.allclose(why.base + why.contributions.sum(axis=1), model.predict(new))
    True
    """

    _title = "GPX model"
    _traits = TRAITS
    _method = METHOD
    _takes_weights = _relative_weights = _explains_in_target_units = True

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
        family: FamilyOption = "auto",
        exposure: Name | None = None,
        cluster: Name | None = None,
        monotone: Monotone = None,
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
        self.family = family
        self.exposure = exposure
        self.cluster = cluster
        self.monotone = monotone

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return the published model of Yoshikawa and Iwata (arXiv 2007.01669).

        It has an RBF kernel with one lengthscale. It has no intercept and does not scale the data,
        so standardise the columns and the target first.

        Parameters
        ----------
        **overrides
            Constructor parameters to change.

        Returns
        -------
        GPXRegressor
            An unfitted model.

        See Also
        --------
        GPXRegressor : The default model, which takes raw data.

        Examples
        --------
        >>> import glassfit as gf
        >>> gf.GPXRegressor.from_paper(max_iter=50)
        GPXRegressor(kernel='rbf', lengthscales='shared', max_iter=50, published=True)
        """
        return cls(kernel="rbf", lengthscales="shared", published=True).set_params(**overrides)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If the fit fails, any earlier fit is kept unchanged.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The columns as they are: numbers, categories, booleans, dates and missing values.
        y : array-like of shape (n_rows,)
            The target, without missing values.
        sample_weight : array-like of shape (n_rows,), default=None
            Relative weights. They are rescaled to a mean of 1, and each multiplies its row's log
            likelihood. A row of weight zero is left out.

        Returns
        -------
        GPXRegressor
            This estimator, fitted.

        See Also
        --------
        explain : Split predictions into the contributions of the columns.

        Examples
        --------
        >>> import numpy as np, glassfit as gf
        >>> X = np.linspace(-1, 1, 60)[:, None]
        >>> y = np.where(X[:, 0] < 0.9, 3 * X[:, 0], 999)  # 999 marks an unknown target
        >>> model = gf.GPXRegressor().fit(X, y, sample_weight=y != 999)
        >>> model.predict([[0.5]]).round(1)
        array([1.5])
        """
        return self._fit_rows(X, y, sample_weight)

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        return ResponseOptions(cluster=self.cluster).row_groups(frame, self._fitted.schema.names)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        return GPOptions.of(self).used_columns(names)

    @property
    def family_(self) -> Family:
        """The family that was named or chosen."""
        distribution = self._state.distribution
        return "gaussian" if distribution is None else distribution.noise.family

    def _most_levels(self) -> int:
        return MAX_SHRUNKEN_LEVELS if GPOptions.of(self).learns_features else MAX_LEVELS

    def _fit(self, training: Training) -> GPState:
        return fit_gpx(GPOptions.of(self), training)

    def _scale(self) -> Scale:
        return "log" if has_log_link(self.family_) else "target"

    def _exposure(self) -> int | None:
        distribution = self._state.distribution
        return None if distribution is None else distribution.exposure

    def _output(self, values: Floats) -> Floats:
        output, distribution = self._state.predict(values), self._state.distribution
        return output if distribution is None else output + distribution.offset(values)

    def _prediction(self, values: Floats) -> Floats:
        output, distribution = self._output(values), self._state.distribution
        return output if distribution is None else distribution.noise.mean(output)

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        if (distribution := self._state.distribution) is None:
            return super()._std(values, kind, weights)
        row = self._state.new_rows(values, weights)
        return distribution.intervals.std(values, distribution.noise.mean(row.output), row.std)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        if (distribution := self._state.distribution) is None:
            if weights is not None:
                raise GlassfitError("This model's intervals do not take sample weights.")
            return super()._bounds(values, level, kind, weights)
        row, inverse_link = self._state.new_rows(values, weights), distribution.noise.mean
        mean, margin = inverse_link(row.output), interval_factor(level) * row.standard_error
        if kind == "mean":
            return mean, inverse_link(row.output - margin), inverse_link(row.output + margin)
        return mean, *distribution.intervals.bounds(values, mean, row.std, level)

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        state = self._state
        result = weight_breakdown(state, values, request.uncertainty)
        if (j := self._exposure()) is None:
            return result
        position = state.explained.tolist().index(j)
        return with_exposure(result, values[:, j], state.features.reference[j], position)

    def _blocks(self) -> list[Block]:
        state = self._state
        blocks: list[Block] = []
        if state.spread:
            output = "the logarithm of the prediction" if self._scale() == "log" else "the target"
            blocks += [Note(compare_with_linear_model(state)), *overview(state, output)]
        explained = set(state.explained.tolist())
        if others := [n for j, n in enumerate(self._fitted.schema.used) if j not in explained]:
            text = f"These columns only affect the weights of other columns: {listing(others)}."
            blocks.append(Note(text))
        intervals = [] if state.distribution is None else [state.distribution.intervals.note()]
        return [*blocks, *feature_notes([state]), *super()._blocks(), *intervals]

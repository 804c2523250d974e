"""A fitted Gaussian process, as it is kept and saved."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from glassfit.core.breakdown import Uncertainty
from glassfit.errors import counted
from glassfit.models.gp.capacity import MAX_EXACT_ROWS_ON_GPU
from glassfit.models.gp.experts import BATCH_ROWS, Experts
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.hyperparameter_search import Optimum
from glassfit.models.gp.oblivious_trees import Trees
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Structure
from glassfit.models.gp.queries import (
    Moments,
    Observations,
    Process,
    Query,
    output_moments,
    weight_moments,
)
from glassfit.models.gp.sites import Cavity, LatentTarget
from glassfit.models.gp.target_distribution import TargetDistribution
from glassfit.models.gp.tree_blend import blend, tree_outputs, tree_weights
from glassfit.models.gp.variance_calibration import Calibration, optimism, plausible_rows
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.backend import backend_or_numpy
from glassfit.tables.row_notes import RowNote

SAMPLE_ROWS = 2_000
_ROWS_FOR_REACH = 500
_LOCAL_BATCH_CELLS = 5_000_000


class NewRows(NamedTuple):
    """Outputs on the link scale, their standard errors, and the targets' standard deviations."""

    output: Floats
    standard_error: Floats
    std: Floats


@dataclass(frozen=True)
class GPState:
    """A fitted process: its training rows, their target as (y − offset) / spread, and the solution.

    The `solution` is α = C⁻¹y for the exact solver. For the local solver it is the experts, and the
    rows are in random order. `left_out` holds the leave-one-out residuals of all the rows, or of
    the first rows of a large table.

    If there are `trees`, the output is the average of the process and the trees, which get the
    `tree_share`. A default GPX regressor also has the `distribution` of its target. Under
    monotone constraints, the exact solver's β does not follow from α, and is in `signed_weights`.
    """

    saved_name = "GPState"

    features: FeatureMap
    explained: Ints
    structure: Structure
    optimum: Optimum
    calibration: Calibration
    values: Floats
    y: Floats
    solution: Floats | Experts
    left_out: Floats
    offset: float
    spread: float
    device: str
    relative_noise: Floats | None = None
    groups: Ints | None = None
    weight_noise_in_errors: bool = True
    trees: Trees | None = None
    tree_share: float = 0.0
    distribution: TargetDistribution | None = None
    signed_weights: Floats | None = None

    def __post_init__(self) -> None:
        rows = len(self.y)
        if isinstance(self.solution, Experts):
            valid = 0 <= self.solution.members.min() <= self.solution.members.max() < rows
        else:
            valid = self.solution.shape == (rows,) and rows <= MAX_EXACT_ROWS_ON_GPU
        extras = [each for each in (self.relative_noise, self.groups) if each is not None]
        valid &= all(each.shape == (rows,) for each in extras)
        if self.signed_weights is not None:
            valid &= self.signed_weights.shape == self.structure.global_of.shape
        if not (valid and self.y.shape == self.values.shape[:1] and len(self.left_out) <= rows):
            raise ValueError("the training rows do not match their targets")

    @property
    def is_local(self) -> bool:
        """Whether the local solver ran."""
        return isinstance(self.solution, Experts)

    @property
    def solver(self) -> str:
        """A description of the solver, for the summary."""
        if not isinstance(self.solution, Experts):
            return "exact"
        count, size = self.solution.members.shape
        return f"local, {counted(count, 'expert')} of {counted(size, 'row')}"

    @property
    def batch_rows(self) -> int:
        """How many new rows to query at a time."""
        if not self.is_local:
            return BATCH_ROWS
        # Each batch may have to rebuild every expert that it uses, so large batches are faster.
        return max(BATCH_ROWS, _LOCAL_BATCH_CELLS // len(self.features.columns))

    @property
    def process(self) -> Process:
        """Everything that a query needs apart from the rows."""
        return Process(self.features, self.structure, self.optimum.hyper, self.device)

    @property
    def observations(self) -> Observations:
        """The training rows."""
        return Observations(self.values, self.y, self.relative_noise, self.groups)

    @cached_property
    def posterior(self) -> Posterior:
        """The exact posterior. With local experts it is that of a sample, used only for variances.

        It is rebuilt after loading, since its n × n matrix is far larger than the rows.
        """
        if isinstance(self.solution, Experts):
            alpha = np.zeros(min(len(self.y), SAMPLE_ROWS))
        else:
            alpha = self.solution
        inputs = self.observations.take(slice(len(alpha))).inputs(self.features)
        backend = backend_or_numpy(self.device)
        posterior = Posterior(inputs, self.structure, self.optimum.hyper, alpha, None, backend)
        weights = self.signed_weights
        return posterior if weights is None else posterior.moved(alpha, weights, None)

    @property
    def global_weights(self) -> Floats:
        """The means of β, of which the first is the intercept."""
        if isinstance(self.solution, Experts):
            return self.solution.trend.weights
        return self.posterior.global_weights

    @property
    def error_scale(self) -> float:
        """The factor that turns the solver's standard errors into calibrated ones in user units."""
        return self.spread * self.calibration.overall

    def query(self, query: Query, values: Floats, uncertainty: Uncertainty = "none") -> Moments:
        """Return the posterior moments for some coded rows, in the solver's units."""
        if isinstance(self.solution, Experts):
            return self.solution.query(self.process, self.observations, query, values, uncertainty)
        return query(self.process, self.posterior, values, uncertainty)

    @property
    def base(self) -> float:
        """The output at the reference row of GPX."""
        intercept = np.sum(self.global_weights[:1])
        if self.trees is not None:
            intercept += self.tree_share * (self.trees.intercept - intercept)
        return float(self.offset + self.spread * intercept)

    def outputs(self, values: Floats, uncertainty: Uncertainty = "none") -> Moments:
        """Return the mean output and a new row's target, as two parts in the solver's units.

        The second variance leaves out the trees, as the held-out variances do.
        """
        own = self.query(output_moments, values, uncertainty)
        if self.trees is None:
            return own
        result = blend(
            own, tree_outputs(self.trees, self.features, values)[:, None], self.tree_share
        )
        if own.variances is not None and result.variances is not None:
            result.variances[:, 1] = own.variances[:, 1]
        return result

    def weights(self, columns: Ints, values: Floats, uncertainty: Uncertainty = "none") -> Moments:
        """Return the rows' weights for some columns, in the solver's units."""
        query = partial(weight_moments, columns, self.weight_noise_in_errors)
        own = self.query(query, values, uncertainty)
        if self.trees is None:
            return own
        return blend(
            own, tree_weights(self.trees, self.features, values)[:, columns], self.tree_share
        )

    def predict(self, values: Floats) -> Floats:
        """Return the output for coded rows, on the link scale and without any exposure."""
        return self.offset + self.spread * self.outputs(values).means[:, 0]

    def std(self, values: Floats, of_new_row: bool) -> Floats:
        """Return the calibrated standard deviation of the output, or of a new row's target."""
        means, variances = self.outputs(values, "std")
        assert variances is not None
        of_mean = self.error_scale * np.sqrt(variances[:, 0])
        if not of_new_row:
            return of_mean
        factor = self.spread * self.calibration.for_new_rows(means[:, 1])
        return np.maximum(of_mean, factor * np.sqrt(variances[:, 1]))

    def new_rows(self, values: Floats, weights: Floats | None) -> NewRows:
        """Return what the intervals of a model with a `distribution` are made from."""
        (means, variances), distribution = self.outputs(values, "std"), self.distribution
        assert variances is not None
        assert distribution is not None
        output = self.offset + self.spread * means[:, 0] + distribution.offset(values)
        latent = self.spread**2 * (variances[:, 1] - self.optimum.hyper.noise_variance)
        relative = 1.0 if weights is None else weights / distribution.mean_weight
        with np.errstate(divide="ignore"):
            std = distribution.noise.std(distribution.noise.mean(output), latent, relative)
        variance = self.error_scale**2 * variances[:, 0] + distribution.level_variance
        return NewRows(output, np.sqrt(variance), std)

    @property
    def switched_off(self) -> Bools:
        """Which columns the fit found to be of no help, and gave no weight."""
        relevance = self.optimum.hyper.relevance
        return relevance == 0 if len(relevance) else np.zeros(len(self.features.columns), bool)

    def cache_posterior(self, posterior: Posterior) -> None:
        """Store a posterior that has already been computed, so that it is not rebuilt."""
        vars(self)["posterior"] = posterior

    def changed(self, **changes: Any) -> Self:
        """Return a copy with changes that do not affect the posterior, which is kept."""
        copy = replace(self, **changes)
        if "posterior" in vars(self):
            copy.cache_posterior(self.posterior)
        return copy

    def with_extrapolation_limits(self) -> Self:
        """Decide how far each linear term is extrapolated, now that the weights are known."""
        features, numbers = self.features, self.features.numbers
        if features.scales is None or not len(numbers) or not features.weighted.any():
            return self
        values = self.values[:: len(self.y) // _ROWS_FOR_REACH + 1]
        weights = self.query(partial(weight_moments, numbers, False), values).means
        weights -= features.cycle_weights(values, self.global_weights)[:, numbers]
        whole = weights * features.multipliers(values)[:, numbers]
        line = features.lines(values, self.global_weights)
        scales = features.scales.with_reach(*np.linalg.norm([line, whole - line], axis=1))
        return self.changed(features=replace(features, scales=scales))

    def row_notes(self, values: Floats) -> Iterator[RowNote]:
        """Note impossible predictions, and values in a tail where the transformations level off."""
        features = self.features
        if self.distribution is not None and self.distribution.may_fall_below_zero:
            for row in np.flatnonzero(self.predict(values) < 0).tolist():
                yield row, "the prediction is below zero, which no training target is"
        if (scales := features.scales) is None:
            return
        t = values[:, features.numbers] - features.reference[features.numbers]
        length = scales.bulk_high - scales.bulk_low
        remote = (t < scales.bulk_low - length) | (t > scales.bulk_high + length)
        for row, j in np.argwhere(remote & (t >= scales.low) & (t <= scales.high)).tolist():
            name = features.columns[features.numbers[j]].name
            yield row, f"{name} is far from nearly all the training values"

    def held_out(self) -> tuple[Floats, Floats]:
        """Return the first rows' targets and their held-out squared errors, in the user's units.

        The errors are weighted and corrected for `optimism`. A row with an extreme cell gets NaN.
        """
        if self.distribution is not None:
            y, residuals = self.distribution.targets, self.distribution.residuals
            return y, self.distribution.weights * residuals**2 * optimism(
                len(self.y), self.optimum.determined
            )
        y = self.y[: len(self.left_out)]
        squares = (
            np.where(plausible_rows(y, self.left_out), self.spread * self.left_out, np.nan) ** 2
        )
        return self.spread * y, squares * optimism(len(self.y), self.optimum.determined)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Fitted(NamedTuple):
    """The processes of a target, and their blended held-out latent values for the first rows.

    `converged` is about the sites.
    """

    target: LatentTarget
    states: list[GPState]
    held_out: Cavity
    converged: bool

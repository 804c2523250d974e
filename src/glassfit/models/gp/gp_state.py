"""A fitted Gaussian process, as it is kept and saved."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from glassfit.core.breakdown import Uncertainty
from glassfit.errors import counted
from glassfit.models.gp.capacity import MAX_EXACT_ROWS_ON_GPU
from glassfit.models.gp.experts import BATCH_ROWS, Experts
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.hyperparameter_search import Optimum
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
from glassfit.models.gp.variance_calibration import Calibration, optimism, plausible_rows
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import backend_or_numpy
from glassfit.tables.row_notes import RowNote

SAMPLE_ROWS = 2_000
_ROWS_FOR_REACH = 500
_LOCAL_BATCH_CELLS = 5_000_000


@dataclass(frozen=True)
class GPState:
    """A fitted process: its training rows, their target as (y − offset) / spread, and the solution.

    The `solution` is α = C⁻¹y for the exact solver. For the local solver it is the experts, and the
    rows are in random order. `left_out` holds the leave-one-out residuals of all the rows, or of
    the first rows of a large table.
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

    def __post_init__(self) -> None:
        rows = len(self.y)
        if isinstance(self.solution, Experts):
            valid = 0 <= self.solution.members.min() <= self.solution.members.max() < rows
        else:
            valid = self.solution.shape == (rows,) and rows <= MAX_EXACT_ROWS_ON_GPU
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
        # Each batch rebuilds every expert that it uses, so large batches are much faster.
        return max(BATCH_ROWS, _LOCAL_BATCH_CELLS // len(self.features.columns))

    @property
    def process(self) -> Process:
        """Everything that a query needs apart from the rows."""
        return Process(self.features, self.structure, self.optimum.hyper, self.device)

    @property
    def observations(self) -> Observations:
        """The training rows."""
        return Observations(self.values, self.y, self.relative_noise)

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
        return Posterior(inputs, self.structure, self.optimum.hyper, alpha, None, backend)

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

    def predict(self, values: Floats) -> Floats:
        """Return the posterior mean for coded rows."""
        return self.offset + self.spread * self.query(output_moments, values).means[:, 0]

    def std(self, values: Floats, of_new_row: bool) -> Floats:
        """Return the calibrated standard deviation of the mean, or of a new row's target."""
        means, variances = self.query(output_moments, values, "std")
        assert variances is not None
        of_mean = self.error_scale * np.sqrt(variances[:, 0])
        if not of_new_row:
            return of_mean
        factor = self.spread * self.calibration.for_new_rows(means[:, 1])
        return np.maximum(of_mean, factor * np.sqrt(variances[:, 1]))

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
        weights = self.query(partial(weight_moments, numbers), values).means
        weights -= features.cycle_weights(values, self.global_weights)[:, numbers]
        whole = weights * features.multipliers(values)[:, numbers]
        line = features.lines(values, self.global_weights)
        scales = features.scales.with_reach(*np.linalg.norm([line, whole - line], axis=1))
        return self.changed(features=replace(features, scales=scales))

    def row_notes(self, values: Floats) -> Iterator[RowNote]:
        """Yield a note for each value in a long tail, where the transformations level off."""
        features = self.features
        if (scales := features.scales) is None:
            return
        t = values[:, features.numbers] - features.reference[features.numbers]
        length = scales.bulk_high - scales.bulk_low
        remote = (t < scales.bulk_low - length) | (t > scales.bulk_high + length)
        for row, j in np.argwhere(remote & (t >= scales.low) & (t <= scales.high)).tolist():
            name = features.columns[features.numbers[j]].name
            yield row, f"{name} is far from nearly all the training values"

    def leave_one_out_losses(self) -> Floats:
        """Return the squared leave-one-out errors, corrected for `optimism`. Outliers get NaN."""
        valid = plausible_rows(self.y[: len(self.left_out)], self.left_out)
        squares = np.where(valid, self.spread * self.left_out, np.nan) ** 2
        return squares * optimism(len(self.y), self.optimum.determined)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

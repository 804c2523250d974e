"""A fitted Gaussian process, as it is kept and saved."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from glassfit.core.breakdown import Uncertainty
from glassfit.errors import counted
from glassfit.models.gp.capacity import MAX_EXACT_ROWS_ON_GPU
from glassfit.models.gp.experts import Experts
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.hyperparameter_search import Optimum
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Structure
from glassfit.models.gp.queries import Answer, Process, Question, ask_output, ask_weights
from glassfit.models.gp.variance_calibration import Calibration, optimism, within_reach
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import backend_or_numpy
from glassfit.tables.row_notes import RowNote

SAMPLE_ROWS = 2_000
_ROWS_FOR_REACH = 500


@dataclass(frozen=True)
class GPState:
    """The training rows, their target as (y − offset) / spread, and what the solver made of it.

    That `solution` is α = C⁻¹y, or local experts; then the rows are in random order. `left_out`
    holds the leave-one-out residuals of the first rows, or of all.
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

    def __post_init__(self) -> None:
        rows = len(self.y)
        if isinstance(self.solution, Experts):
            sound = 0 <= self.solution.members.min() <= self.solution.members.max() < rows
        else:
            sound = self.solution.shape == (rows,) and rows <= MAX_EXACT_ROWS_ON_GPU
        if not (sound and self.y.shape == self.values.shape[:1] and len(self.left_out) <= rows):
            raise ValueError("the training rows do not match their targets")

    @property
    def is_local(self) -> bool:
        """Whether the local solver ran."""
        return isinstance(self.solution, Experts)

    @property
    def solver(self) -> str:
        """Say which solver ran, for the summary."""
        if not isinstance(self.solution, Experts):
            return "exact"
        count, size = self.solution.members.shape
        return f"local, {counted(count, 'expert')} of {counted(size, 'row')}"

    @property
    def process(self) -> Process:
        """All that a question needs beside the rows."""
        return Process(self.features, self.structure, self.optimum.hyper, self.device)

    @cached_property
    def posterior(self) -> Posterior:
        """The exact posterior; for local experts, that of a sample and for its variances only.

        It is rebuilt after loading, since its n × n matrix is far larger than the rows.
        """
        if isinstance(self.solution, Experts):
            alpha = np.zeros(min(len(self.y), SAMPLE_ROWS))
        else:
            alpha = self.solution
        inputs = self.features.inputs(self.values[: len(alpha)])
        backend = backend_or_numpy(self.device)
        return Posterior(inputs, self.structure, self.optimum.hyper, alpha, None, backend)

    @property
    def global_weights(self) -> Floats:
        """The means of β, of which the first is the intercept."""
        if isinstance(self.solution, Experts):
            return self.solution.trend.weights
        return self.posterior.global_weights

    @property
    def error_unit(self) -> float:
        """What turns the solver's deviation of a mean or a contribution into the user's."""
        return self.spread * self.calibration.overall

    def ask(self, question: Question, values: Floats, uncertainty: Uncertainty = "none") -> Answer:
        """Answer for some coded rows, in the solver's units."""
        if isinstance(self.solution, Experts):
            return self.solution.ask(self.process, self.values, question, values, uncertainty)
        return question(self.process, self.posterior, values, uncertainty)

    def predict(self, values: Floats) -> Floats:
        """Return the posterior mean for coded rows."""
        return self.offset + self.spread * self.ask(ask_output, values).means[:, 0]

    def keep(self, posterior: Posterior) -> None:
        """Fill the cache of `posterior` with one that is at hand."""
        vars(self)["posterior"] = posterior

    def changed(self, **changes: Any) -> Self:
        """Return a copy that keeps the posterior, for changes that leave that as it is."""
        copy = replace(self, **changes)
        if "posterior" in vars(self):
            copy.keep(self.posterior)
        return copy

    def with_reach(self) -> Self:
        """Settle how far each number's straight line goes on, now that the weights are known."""
        features, numbers = self.features, self.features.numbers
        if features.scales is None or not len(numbers) or not features.weighted.any():
            return self
        values = self.values[:: len(self.y) // _ROWS_FOR_REACH + 1]
        weights = self.ask(partial(ask_weights, numbers), values).means
        whole = weights * features.multipliers(values)[:, numbers]
        line = features.lines(values, self.global_weights)
        scales = features.scales.trusting(*np.linalg.norm([line, whole - line], axis=1))
        return self.changed(features=replace(features, scales=scales))

    def row_notes(self, values: Floats) -> Iterator[RowNote]:
        """Name the values that lie in a long tail, where the scales are flattened."""
        features = self.features
        if (scales := features.scales) is None:
            return
        t = values[:, features.numbers] - features.reference[features.numbers]
        length = scales.bulk_high - scales.bulk_low
        remote = (t < scales.bulk_low - length) | (t > scales.bulk_high + length)
        for row, j in np.argwhere(remote & (t >= scales.low) & (t <= scales.high)).tolist():
            name = features.columns[features.numbers[j]].name
            yield row, f"{name} is far from nearly all the training values"

    def left_out_losses(self) -> Floats:
        """Return the squares of `left_out`, corrected for `optimism`; NaN where wild."""
        sound = within_reach(self.y[: len(self.left_out)], self.left_out)
        squares = np.where(sound, self.spread * self.left_out, np.nan) ** 2
        return squares * optimism(len(self.y), self.optimum.determined)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

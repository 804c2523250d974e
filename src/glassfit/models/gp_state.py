"""A fitted Gaussian process, as it is kept and saved."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from glassfit.core.notes import RowNote
from glassfit.models.gp_features import FeatureMap
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.gp.calibration import Calibration, optimism, within_reach
from glassfit.numerics.gp.fitting import Optimum
from glassfit.numerics.gp.posterior import Posterior
from glassfit.numerics.gp.prior import Structure

# Threaded Cholesky in OpenBLAS crashes the process from about 16,000 rows.
MAX_ROWS = 12_000


@dataclass(frozen=True)
class GPState:
    """The training rows, their target as (y − offset) / spread, and α = C⁻¹y."""

    features: FeatureMap
    explained: Ints
    structure: Structure
    optimum: Optimum
    calibration: Calibration
    values: Floats
    y: Floats
    alpha: Floats
    offset: float
    spread: float

    def __post_init__(self) -> None:
        if not self.y.shape == self.alpha.shape == self.values.shape[:1] or len(self.y) > MAX_ROWS:
            raise ValueError("the training rows do not match their targets")

    @cached_property
    def posterior(self) -> Posterior:
        """Rebuilt after loading, since its n × n matrix is far larger than the rows."""
        inputs = self.features.inputs(self.values)
        return Posterior(inputs, self.structure, self.optimum.hyper, self.alpha)

    @property
    def error_unit(self) -> float:
        """What turns the solver's deviation of a mean or a contribution into the user's."""
        return self.spread * self.calibration.overall

    def predict(self, values: Floats) -> Floats:
        """Return the posterior mean for coded rows."""
        return self.offset + self.spread * self.posterior.mean(self.features.inputs(values))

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
        """Return each row's squared leave-one-out error, corrected for `optimism`; NaN if wild."""
        residuals = self.posterior.leave_one_out()[0]
        squares = np.where(within_reach(self.y, residuals), self.spread * residuals, np.nan) ** 2
        return squares * optimism(len(self.y), self.optimum.determined)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

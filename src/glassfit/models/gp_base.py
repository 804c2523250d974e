"""What GPX and the plain Gaussian process share: the fit, its limits, and predictions."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.core.columns import Numeric
from glassfit.core.errors import GlassfitError, counted
from glassfit.core.estimator import Kind, Regressor, Training
from glassfit.core.formatting import format_number
from glassfit.core.notes import RowNote
from glassfit.core.options import check_choice, check_count
from glassfit.core.progress import report_progress
from glassfit.core.rows import canonical_order, without_copies
from glassfit.core.summary import Block, Grid
from glassfit.models.gp_features import FeatureMap
from glassfit.models.gp_search import plan_search, straight_search, structure_of
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.gp.calibration import Calibration, calibrate, optimism
from glassfit.numerics.gp.fitting import Optimum, fit_hyperparameters
from glassfit.numerics.gp.kernels import KERNELS
from glassfit.numerics.gp.posterior import Posterior
from glassfit.numerics.gp.prior import Inputs, Structure

# Threaded Cholesky in OpenBLAS crashes the process from about 16,000 rows.
MAX_ROWS = 12_000
MAX_CELLS = 20_000_000
MAX_LENGTHSCALES = 256
_MOST_COLUMNS_FOR_OWN_LENGTHSCALES = 64
_FEWEST_ROWS_TO_TRUST = 30
# On a small table, bends fitted to chance cost a few per cent of error, so they must gain more in
# log likelihood than chance would give them. On a larger one they cost next to nothing.
_MOST_ROWS_TO_TRY_A_LINE, _GAIN_BY_CHANCE = 600, 3.0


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

    def left_out_losses(self) -> Floats:
        """Return each row's squared leave-one-out error, corrected for its `optimism`."""
        squares = (self.spread * self.posterior.leave_one_out()[0]) ** 2
        return squares * optimism(len(self.y), self.optimum.determined)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class GaussianProcess(Regressor[GPState]):
    """A model on the exact solver. A subclass chooses the features and explains the result."""

    _state_type = GPState
    _holds_training_rows = True

    kernel: str
    lengthscales: str
    hyperparameters: Mapping[str, Any] | None
    max_iter: int

    @property
    def hyperparameters_(self) -> dict[str, Any]:
        """The hyperparameters in the units that the solver saw. No jitter is added to them."""
        hyper = asdict(self._state.optimum.hyper)
        return hyper | {"signal_variance": hyper["signal_variance"].item()}

    @property
    def log_marginal_likelihood_(self) -> float:
        """The total over rows, of the target as the solver saw it."""
        return self._state.optimum.log_likelihood

    @property
    def n_iter_(self) -> int:
        """The Newton steps taken on the full table."""
        return self._state.optimum.steps

    @property
    def converged_(self) -> bool:
        """Whether the search for the hyperparameters reached an optimum."""
        return self._state.optimum.converged

    @abstractmethod
    def _features(self, training: Training, values: Floats) -> tuple[FeatureMap, Ints]:
        """Choose the features, and the columns that explanations cover."""

    def _as_given(self) -> bool:
        """Say whether to take the data with no preprocessing at all."""
        return False

    def _fit(self, training: Training) -> GPState:
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("lengthscales", self.lengthscales, ("auto", "per_column", "shared"))
        check_count("max_iter", self.max_iter)
        if not isinstance(self.hyperparameters, Mapping | None):
            raise GlassfitError("hyperparameters must map names to values, like hyperparameters_.")
        values, y = self._training_rows(training)
        features, explained = self._features(training, values)
        offset, spread = (0.0, 1.0) if self._as_given() else training.standardisation(y)
        y = (y - offset) / (spread or 1)

        inputs = features.inputs(values)
        structure = structure_of(features, self.kernel, self._per_column(features))
        optimum, posterior = self._solve(training, inputs, y, structure)
        # This also readies the posterior, so that the first error bars are as quick as the rest.
        left_out = posterior.leave_one_out()
        calibration = (
            Calibration() if self._as_given() else calibrate(y, *left_out, optimum.determined)
        )
        state = GPState(
            features.with_reach(posterior),
            explained,
            structure,
            optimum,
            calibration,
            values,
            y,
            posterior.alpha,
            offset,
            spread,
        )
        vars(state)["posterior"] = posterior
        return state

    def _solve(
        self, training: Training, inputs: Inputs, y: Floats, structure: Structure
    ) -> tuple[Optimum, Posterior]:
        search = plan_search(inputs, y, structure, self.hyperparameters or {}, self.max_iter)
        try:
            optimum, posterior = fit_hyperparameters(inputs, y, structure, search, report_progress)
        except np.linalg.LinAlgError as error:
            raise GlassfitError(
                "The covariance of the rows is singular to working precision. Raise a fixed "
                "noise_variance, or standardise the data."
            ) from error
        straight = None if self.hyperparameters else straight_search(search)
        if straight and optimum.converged and len(y) <= _MOST_ROWS_TO_TRY_A_LINE:
            line, of_line = fit_hyperparameters(inputs, y, structure, straight, report_progress)
            gain = optimum.log_likelihood - line.log_likelihood
            if line.converged and gain < _GAIN_BY_CHANCE:
                training.remark(
                    "The rows show no sign that the weights vary, so each column has one weight "
                    "for all rows, and the error bars take that as given."
                )
                return line, of_line
        if not optimum.converged:
            cure = "Raise max_iter" if optimum.steps == self.max_iter else "Try another kernel"
            training.caution(
                f"The fit did not converge in {counted(optimum.steps, 'step')}, so its "
                f"predictions and intervals may be off. {cure}.",
                ConvergenceWarning,
            )
        return optimum, posterior

    def _training_rows(self, training: Training) -> tuple[Floats, Floats]:
        """Return the rows in canonical order, refusing more than the exact solver can take."""
        table, y = training.table, training.y
        width = sum(1 if isinstance(c, Numeric) else len(c.levels) for c in table.schema.columns)
        most = min(MAX_ROWS, MAX_CELLS // width)
        wide = "" if most == MAX_ROWS else f" of {width:,} columns and levels"
        too_many = GlassfitError(
            f"The exact Gaussian process solver takes at most {most:,} rows{wide}, and the table "
            f"has {len(y):,}. Fit a random sample of the rows, or a linear model."
        )
        if len(y) > 10 * most:  # a smaller table may be over the limit only through its copies
            raise too_many
        values = table.values()
        rows = canonical_order(values, y) if self._as_given() else without_copies(values, y)
        if len(rows) > most:
            raise too_many
        if len(rows) < len(y):
            training.remark(
                f"{counted(len(y) - len(rows), 'exact repeat')} of other rows counted once."
            )
        if len(rows) < _FEWEST_ROWS_TO_TRUST:
            training.caution(
                f"With {counted(len(rows), 'different row')} a Gaussian process cannot tell signal "
                "from noise, and its intervals may be too narrow. A linear model suits so few."
            )
        return values[rows], y[rows]

    def _per_column(self, features: FeatureMap) -> bool:
        columns = int(features.in_kernel.sum())
        if self.lengthscales == "auto":
            return columns <= _MOST_COLUMNS_FOR_OWN_LENGTHSCALES
        if self.lengthscales == "per_column" and columns > MAX_LENGTHSCALES:
            raise GlassfitError(
                f"At most {MAX_LENGTHSCALES} columns can have their own lengthscales. Set "
                "lengthscales='shared', or put fewer columns in the kernel."
            )
        return self.lengthscales == "per_column"

    def _batch_rows(self) -> int:
        return 256

    def _reference(self) -> Floats:
        return self._state.features.reference

    def _explained_columns(self) -> list[int]:
        return self._state.explained.tolist()

    def _output(self, values: Floats) -> Floats:
        state = self._state
        return state.offset + state.spread * state.posterior.mean(state.features.inputs(values))

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        state, posterior = self._state, self._state.posterior
        inputs = state.features.inputs(values)
        variance = posterior.variance(inputs)
        of_mean = state.error_unit * np.sqrt(variance)
        if kind == "mean":
            return of_mean
        factor = state.spread * state.calibration.for_new_rows(posterior.mean(inputs))
        return np.maximum(of_mean, factor * np.sqrt(variance + posterior.noise(inputs)))

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        features = self._state.features
        if (scales := features.scales) is None:
            return
        t = values[:, features.numbers] - features.reference[features.numbers]
        length = scales.bulk_high - scales.bulk_low
        remote = (t < scales.bulk_low - length) | (t > scales.bulk_high + length)
        for row, j in np.argwhere(remote & (t >= scales.low) & (t <= scales.high)).tolist():
            name = features.columns[features.numbers[j]].name
            yield row, f"{name} is far from nearly all the training values"

    def _blocks(self) -> list[Block]:
        state, hyper = self._state, self._state.optimum.hyper
        lengthscales = (
            "one lengthscale" if len(hyper.lengthscales) <= 1 else "a lengthscale a column"
        )
        noise = state.posterior.prior.noise.mean()
        facts = (
            ("Leave-one-out RMSE", float(np.sqrt(state.left_out_losses().mean()))),
            ("Noise standard deviation", state.spread * float(np.sqrt(noise))),
            ("Kernel", f"{state.structure.kernel}, {lengthscales}"),
            ("Solver", f"exact, {counted(state.optimum.steps, 'Newton step')}"),
            ("Log marginal likelihood", format_number(state.optimum.log_likelihood, 6)),
        )
        return [Grid("Fit", (), facts)]

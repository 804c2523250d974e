"""How the models made of Gaussian processes are fitted, by either solver."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.core.estimator import Estimator, State
from glassfit.core.options import check_choice, check_count
from glassfit.errors import GlassfitError, counted
from glassfit.models.gp.capacity import Capacity, check_device
from glassfit.models.gp.experts import BATCH_ROWS
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.hyperparameter_search import Optimum
from glassfit.models.gp.kernels import KERNELS
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.search_space import structure_of
from glassfit.models.gp.solvers import Prepared, solve
from glassfit.models.gp.variance_calibration import Calibration, calibrate
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Numeric
from glassfit.tables.row_order import canonical_order, without_copies
from glassfit.tables.training import Training

MAX_LENGTHSCALES = 256
_MOST_COLUMNS_FOR_OWN_LENGTHSCALES = 64
_FEWEST_ROWS_TO_TRUST = 30
_MOST_CELLS_TO_LOOK_FOR_COPIES, _LOCAL_BATCH_CELLS = 5_000_000, 5_000_000
_MOST_RESIDUALS_KEPT = 10_000


class GaussianProcess(Estimator[State]):
    """A model made of Gaussian processes. A subclass chooses their features and their targets."""

    _holds_training_rows = True

    kernel: str
    lengthscales: str
    hyperparameters: Mapping[str, Any] | None
    max_iter: int
    solver: str
    device: str

    @abstractmethod
    def _features(self, training: Training, values: Floats) -> tuple[FeatureMap, Ints]:
        """Choose the features, and the columns that explanations cover."""

    def _as_given(self) -> bool:
        """Say whether to take the data with no preprocessing at all."""
        return False

    @abstractmethod
    def _processes(self) -> Sequence[GPState]:
        """Give the fitted processes."""

    @property
    def solver_(self) -> str:
        """The solver that ran: "exact" or "local"."""
        return "local" if self._processes()[0].is_local else "exact"

    def _prepare(self, training: Training, processes: int = 1) -> Prepared:
        """Check the options, choose the solver, and lay the rows out for it."""
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("lengthscales", self.lengthscales, ("auto", "per_column", "shared"))
        check_choice("solver", self.solver, ("auto", "exact", "local"))
        check_count("max_iter", self.max_iter)
        if not isinstance(self.hyperparameters, Mapping | None):
            raise GlassfitError("hyperparameters must map names to values, like hyperparameters_.")
        check_device(self.device)
        values, y, local = self._training_rows(training, processes)
        return Prepared(
            *self._features(training, values), values, y, local, self.device, self._as_given()
        )

    def _fit_process(
        self, training: Training, prepared: Prepared, y: Floats
    ) -> tuple[GPState, Floats]:
        """Return the state, and the leave-one-out residuals of the first rows, in y's units."""
        offset, spread = (0.0, 1.0) if self._as_given() else training.standardisation(y)
        y, features = (y - offset) / (spread or 1), prepared.features
        structure = structure_of(features, self.kernel, self._per_column(features))
        try:
            optimum, solution, residuals, variances = solve(
                prepared, y, structure, self.hyperparameters or {}, self.max_iter
            )
        except np.linalg.LinAlgError as error:
            raise GlassfitError(
                "The covariance of the rows is singular to working precision. Raise a fixed "
                "noise_variance, or standardise the data."
            ) from error
        self._caution_if_unsettled(training, optimum)
        calibration = Calibration()
        if not self._as_given():
            calibration = calibrate(y[: len(residuals)], residuals, variances, optimum.determined)
        state = GPState(
            features,
            prepared.explained,
            structure,
            optimum,
            calibration,
            prepared.values,
            y,
            solution.alpha if isinstance(solution, Posterior) else solution,
            residuals[:_MOST_RESIDUALS_KEPT].copy() if prepared.local else residuals,
            offset,
            spread,
            self.device,
        )
        if isinstance(solution, Posterior):
            state.keep(solution)
        return state.with_reach(), spread * residuals

    def _caution_if_unsettled(self, training: Training, optimum: Optimum) -> None:
        if not optimum.converged:
            cure = "Raise max_iter" if optimum.steps == self.max_iter else "Try another kernel"
            training.caution(
                f"The fit did not converge in {counted(optimum.steps, 'step')}, so its "
                f"predictions and intervals may be off. {cure}.",
                ConvergenceWarning,
            )

    def _training_rows(self, training: Training, processes: int) -> tuple[Floats, Floats, bool]:
        """Return the rows, in an order that is not the table's, and whether to solve locally."""
        table, y = training.table, training.y
        width = sum(1 if isinstance(c, Numeric) else len(c.levels) for c in table.schema.columns)
        capacity = Capacity(self.solver, self.device, width, processes)
        if len(y) * width > _MOST_CELLS_TO_LOOK_FOR_COPIES:
            capacity.is_local(len(y))  # refuses at once; a smaller table may fit without its copies
        values = table.values()
        rows = canonical_order(values, y) if self._as_given() else without_copies(values, y)
        if local := capacity.is_local(len(rows)):
            rows = np.random.default_rng(0).permutation(rows)
        if len(rows) < len(y):
            training.remark(
                f"{counted(len(y) - len(rows), 'exact repeat')} of other rows counted once."
            )
        if len(rows) < _FEWEST_ROWS_TO_TRUST:
            training.caution(
                f"With {counted(len(rows), 'different row')} a Gaussian process cannot tell signal "
                "from noise, and its intervals may be too narrow. A linear model suits so few."
            )
        return np.ascontiguousarray(values[rows]), y[rows], local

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
        if not self._spreads_own_work():
            return BATCH_ROWS
        # Each batch rebuilds every expert that it meets, so the fewer batches the better.
        return max(BATCH_ROWS, _LOCAL_BATCH_CELLS // len(self._fitted.schema.columns))

    def _spreads_own_work(self) -> bool:
        return self._processes()[0].is_local

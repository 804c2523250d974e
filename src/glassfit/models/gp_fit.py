"""How the models on the exact solver are fitted, and the limits of that."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.core.columns import Numeric
from glassfit.core.errors import GlassfitError, counted
from glassfit.core.estimator import Estimator, State, Training
from glassfit.core.options import check_choice, check_count
from glassfit.core.progress import report_progress
from glassfit.core.rows import canonical_order, without_copies
from glassfit.models.gp_features import FeatureMap
from glassfit.models.gp_search import plan_search, straight_search, structure_of
from glassfit.models.gp_state import MAX_ROWS, GPState
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.gp.calibration import Calibration, calibrate, optimism
from glassfit.numerics.gp.fitting import Optimum, fit_hyperparameters
from glassfit.numerics.gp.kernels import KERNELS
from glassfit.numerics.gp.posterior import Posterior
from glassfit.numerics.gp.prior import Inputs, Structure
from glassfit.numerics.ties import paired_difference

MAX_CELLS = 20_000_000
MAX_LENGTHSCALES = 256
_MOST_COLUMNS_FOR_OWN_LENGTHSCALES = 64
_FEWEST_ROWS_TO_TRUST = 30
# On a small table, bends fitted to chance cost a few per cent of error, so they must gain more in
# log likelihood than chance would give them. On a larger one they cost next to nothing.
_MOST_ROWS_TO_TRY_A_LINE, _GAIN_BY_CHANCE = 600, 3.0
# Where many rows share one target, as with classes, the likelihood can gain a great deal by using
# bends to say which rows are noisy, and predict worse for it. There the held-out error decides.
_TIED_SHARE = 0.5


class GaussianProcess(Estimator[State]):
    """A model made of Gaussian processes. A subclass chooses their features and their targets."""

    _holds_training_rows = True
    _most_rows = MAX_ROWS

    kernel: str
    lengthscales: str
    hyperparameters: Mapping[str, Any] | None
    max_iter: int

    @abstractmethod
    def _features(self, training: Training, values: Floats) -> tuple[FeatureMap, Ints]:
        """Choose the features, and the columns that explanations cover."""

    def _as_given(self) -> bool:
        """Say whether to take the data with no preprocessing at all."""
        return False

    def _prepare(
        self, training: Training, processes: int = 1
    ) -> tuple[FeatureMap, Ints, Floats, Floats]:
        """Check the options; return the features, explained columns, rows and target."""
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("lengthscales", self.lengthscales, ("auto", "per_column", "shared"))
        check_count("max_iter", self.max_iter)
        if not isinstance(self.hyperparameters, Mapping | None):
            raise GlassfitError("hyperparameters must map names to values, like hyperparameters_.")
        values, y = self._training_rows(training, processes)
        return *self._features(training, values), values, y

    def _fit_process(
        self, training: Training, features: FeatureMap, explained: Ints, values: Floats, y: Floats
    ) -> GPState:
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
        tied = np.unique(y, return_counts=True)[1].max() >= _TIED_SHARE * len(y)
        if straight and optimum.converged and (tied or len(y) <= _MOST_ROWS_TO_TRY_A_LINE):
            line, of_line = fit_hyperparameters(inputs, y, structure, straight, report_progress)
            gain = optimum.log_likelihood - line.log_likelihood
            losses = (
                fit.leave_one_out()[0] ** 2 * optimism(len(y), at.determined)
                for at, fit in ((line, of_line), (optimum, posterior))
            )
            as_good = tied and paired_difference(*losses, root=True).ties
            if line.converged and (gain < _GAIN_BY_CHANCE or as_good):
                return line, of_line
        if not optimum.converged:
            cure = "Raise max_iter" if optimum.steps == self.max_iter else "Try another kernel"
            training.caution(
                f"The fit did not converge in {counted(optimum.steps, 'step')}, so its "
                f"predictions and intervals may be off. {cure}.",
                ConvergenceWarning,
            )
        return optimum, posterior

    def _training_rows(self, training: Training, processes: int) -> tuple[Floats, Floats]:
        """Return the rows in canonical order, refusing more than the exact solver can take."""
        table, y = training.table, training.y
        width = sum(1 if isinstance(c, Numeric) else len(c.levels) for c in table.schema.columns)
        # Each process has its own n × n matrix, and four of the largest size are allowed.
        most = min(int(MAX_ROWS / max(1, processes / 4) ** 0.5), MAX_CELLS // width)
        wide = "" if most == MAX_ROWS else " with so many columns, levels or classes"
        too_many = GlassfitError(
            f"The exact Gaussian process solver takes at most {most:,} rows{wide}, and the table "
            f"has {len(y):,}. Fit a random sample of the rows, or another model such as a GAM.",
            "model",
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

"""What GPX and the plain Gaussian process share as regressors."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from glassfit.core.regressor import Kind, Regressor
from glassfit.core.summary import Block, Grid
from glassfit.errors import counted
from glassfit.models.gp.gp_base import GaussianProcess
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.queries import ask_output
from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import format_number
from glassfit.tables.row_notes import RowNote
from glassfit.tables.training import Training


class GaussianRegressor(GaussianProcess[GPState], Regressor[GPState]):
    """One Gaussian process of a numeric target."""

    _state_type = GPState

    @property
    def hyperparameters_(self) -> dict[str, Any]:
        """The hyperparameters in the units that the solver saw. No jitter is added to them."""
        hyper = asdict(self._state.optimum.hyper)
        return hyper | {"signal_variance": hyper["signal_variance"].item()}

    @property
    def log_marginal_likelihood_(self) -> float:
        """The total over rows, of the target as the solver saw it; by blocks if that is local."""
        return self._state.optimum.log_likelihood

    @property
    def n_iter_(self) -> int:
        """The Newton steps taken on the full table, or on the local solver's blocks."""
        return self._state.optimum.steps

    @property
    def converged_(self) -> bool:
        """Whether the search for the hyperparameters reached an optimum."""
        return self._state.optimum.converged

    def _fit(self, training: Training) -> GPState:
        prepared = self._prepare(training)
        return self._fit_process(training, prepared, prepared.y)[0]

    def _processes(self) -> list[GPState]:
        return [self._state]

    def _reference(self) -> Floats:
        return self._state.features.reference

    def _explained_columns(self) -> list[int]:
        return self._state.explained.tolist()

    def _output(self, values: Floats) -> Floats:
        return self._state.predict(values)

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        state = self._state
        means, variances = state.ask(ask_output, values, "std")
        assert variances is not None
        of_mean = state.error_unit * np.sqrt(variances[:, 0])
        if kind == "mean":
            return of_mean
        factor = state.spread * state.calibration.for_new_rows(means[:, 1])
        return np.maximum(of_mean, factor * np.sqrt(variances[:, 1]))

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        return self._state.row_notes(values)

    def _blocks(self) -> list[Block]:
        state, hyper = self._state, self._state.optimum.hyper
        lengthscales = (
            "one lengthscale" if len(hyper.lengthscales) <= 1 else "a lengthscale a column"
        )
        noise = state.posterior.prior.noise.mean()
        facts = (
            ("Leave-one-out RMSE", float(np.sqrt(np.nanmean(state.left_out_losses())))),
            ("Noise standard deviation", state.spread * float(np.sqrt(noise))),
            ("Kernel", f"{state.structure.kernel}, {lengthscales}"),
            ("Solver", f"{state.solver}, {counted(state.optimum.steps, 'Newton step')}"),
            ("Log marginal likelihood", format_number(state.optimum.log_likelihood, 6)),
        )
        return [Grid("Fit", (), facts)]

"""The base class of the two Gaussian process regressors."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from glassfit.core.regressor import Kind, Regressor
from glassfit.core.response import POWERS
from glassfit.core.summary import Block
from glassfit.core.surface import Surface
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.gpx_summary import fit_facts
from glassfit.models.gp.process_surface import ProcessSurface
from glassfit.numerics.arrays import Floats
from glassfit.numerics.device_memory import uses_device
from glassfit.tables.row_notes import RowNote


@uses_device
class GaussianProcessRegressor(Regressor[GPState]):
    """A regressor that is one Gaussian process. A subclass fits it and explains it."""

    _state_type = GPState
    _holds_training_rows = True

    @property
    def hyperparameters_(self) -> dict[str, Any]:
        """The fitted hyperparameters, for the standardised data that the solver works on."""
        hyper = asdict(self._state.optimum.hyper)
        hyper |= {"signal_variance": hyper["signal_variance"].item()}
        for optional in ("relevance", "group_variance", "row_variance"):
            if not len(hyper[optional]):
                del hyper[optional]
        distribution = self._state.distribution
        if distribution is not None and distribution.noise.has_log_link:
            hyper["variance_power"] = POWERS[distribution.noise.family]
        return hyper | ({} if self._state.trees is None else {"tree_share": self._state.tree_share})

    @property
    def log_marginal_likelihood_(self) -> float:
        """The log marginal likelihood of the standardised target, summed over the rows.

        The local solver treats blocks of rows as independent, so its value cannot be compared with
        that of an exact fit.
        """
        return self._state.optimum.log_likelihood

    @property
    def n_iter_(self) -> int:
        """The number of Newton steps on the full table, or on the local solver's blocks."""
        return self._state.optimum.steps

    @property
    def converged_(self) -> bool:
        """Whether the search for the hyperparameters converged."""
        return self._state.optimum.converged

    @property
    def solver_(self) -> str:
        """The solver that was used: "exact" or "local"."""
        return "local" if self._state.is_local else "exact"

    def _reference(self) -> Floats:
        return self._state.features.reference

    def _explained_columns(self) -> list[int]:
        return self._state.explained.tolist()

    def _output(self, values: Floats) -> Floats:
        return self._state.predict(values)

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        return self._state.std(values, of_new_row=kind == "prediction")

    def _surface(self) -> Surface:
        return ProcessSurface(self._scores, self._batch_rows(), [self._state])

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        return self._state.row_notes(values)

    def _training_values(self) -> Floats:
        return self._state.values

    def _batch_rows(self) -> int:
        return self._state.batch_rows

    def _distributes_own_work(self) -> bool:
        return self._state.is_local

    def _blocks(self) -> list[Block]:
        return [fit_facts(self._state)]

"""The plain Gaussian process, explained by integrated gradients."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.estimator import Traits
from glassfit.models.gp.attributions import attribute
from glassfit.models.gp.gp_base import GaussianProcessRegressor
from glassfit.models.gp.gp_fit import plain_features, prepare
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.regression_fit import fit_gaussian
from glassfit.numerics.arrays import Floats
from glassfit.numerics.device_memory import uses_device
from glassfit.tables.training import Training


@uses_device
class GPRegressor(GaussianProcessRegressor):
    """A plain Gaussian process, which is the baseline that GPX is compared with.

    It uses GPX's solver and transformations of the columns, but has no weights. Its explanations
    are integrated gradients, computed after the fit. The integrals have a closed form for the RBF
    kernel and are numerical for the others. The contributions add up exactly in both cases.

    Parameters
    ----------
    kernel : {"matern32", "matern52", "rbf"}, default="matern32"
        How smoothly the prediction varies with the columns, from the least smooth to the most.
    lengthscales : {"auto", "per_column", "shared"}, default="auto"
        "auto" fits a separate lengthscale for each column when there are at most 64, and otherwise
        one for all columns.
    hyperparameters : mapping, default=None
        Hyperparameters to hold fixed while the others are fitted. The keys are those of
        `GPXRegressor.hyperparameters_`.
    max_iter : int, default=100
        The largest number of Newton steps on the full table. A fit that needs more gives a
        `ConvergenceWarning`.
    solver : {"auto", "exact", "local"}, default="auto"
        "auto" uses the exact solver for up to 10,000 distinct rows, and the local solver beyond
        that. The local solver blends overlapping local experts. Its time and memory are linear in
        the number of rows, and it runs on the current Dask client if there is one.
    device : str, default="cpu"
        "cuda" or "cuda:N" uses a GPU through PyTorch. "torch-cpu" runs the same code on the CPU.

    Attributes
    ----------
    hyperparameters_ : dict
        `signal_variance`, `lengthscales`, `noise_variance`, `weight_noise_variance` and
        `global_variance`, for the standardised data that the solver works on. No jitter is added.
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
    GPXRegressor : A Gaussian process whose explanation is part of the model.

    Examples
    --------
    >>> import numpy as np, glassfit as gf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 6, (100, 1))
    >>> model = gf.GPRegressor().fit(X, np.sin(X[:, 0]) + rng.normal(0, 0.02, 100))
    >>> model.predict([[np.pi / 2], [3 * np.pi / 2]]).round(1)
    array([ 1., -1.])
    """

    _title = "Gaussian process"
    _traits = Traits(False, False, True, "a baseline for GPX, explained after the fact")
    _takes_any_reference = True
    _method = (
        "The explanation is computed after the fact, and is not the model itself. It uses "
        "integrated gradients: along a straight path from the reference row to this row, in the "
        "transformed columns, each column is credited with the change in the prediction that it "
        "accounts for."
    )

    def __init__(
        self,
        *,
        kernel: Literal["matern32", "matern52", "rbf"] = "matern32",
        lengthscales: Literal["auto", "per_column", "shared"] = "auto",
        hyperparameters: Mapping[str, Any] | None = None,
        max_iter: int = 100,
        solver: Literal["auto", "exact", "local"] = "auto",
        device: str = "cpu",
    ) -> None:
        self.kernel = kernel
        self.lengthscales = lengthscales
        self.hyperparameters = hyperparameters
        self.max_iter = max_iter
        self.solver = solver
        self.device = device

    def _fit(self, training: Training) -> GPState:
        options = GPOptions.of(self)
        return fit_gaussian(options, training, *prepare(options, training, plain_features)).states[
            0
        ]

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        state = self._state
        moments = attribute(state, request.reference, values, request.uncertainty)
        contributions = state.spread * moments.means + 0.0  # Adding zero turns −0.0 into 0.0.
        base = np.full(len(values), state.predict(request.reference[None, :])[0])
        output = base + contributions.sum(axis=1)
        return Breakdown(output, base, contributions, *moments.errors(state.error_scale))

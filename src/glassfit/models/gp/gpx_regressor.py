"""GPX: a Gaussian process that gives every row its own linear weights."""

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.summary import Block, Note
from glassfit.errors import listing
from glassfit.models.gp.gp_regression import GaussianRegressor
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.gpx_summary import line_verdict, overview
from glassfit.models.gp.local_weights import GPX, weight_breakdown
from glassfit.numerics.arrays import Floats


class GPXRegressor(GPX[GPState], GaussianRegressor):
    """A Gaussian process in which every row has its own linear weights.

    The prediction is an intercept plus each column's weight times its distance from a reference
    row. The weights vary smoothly from row to row, so the model bends like a Gaussian process while
    each prediction is exactly a sum over columns, with error bars. The default takes raw data and
    answers in its units; `from_paper` is the model of Yoshikawa and Iwata (arXiv 2007.01669).

    Parameters
    ----------
    kernel : {"matern32", "matern52", "rbf"}
        How smoothly the weights vary, from least to most.
    lengthscales : {"auto", "per_column", "shared"}
        "auto" is one a column up to 64 columns, and one for all beyond that.
    kernel_columns : list of names or positions, optional
        The columns on which the weights depend. All by default.
    explained_columns : list of names or positions, optional
        The columns that get weights and contributions. All by default.
    hyperparameters : mapping, optional
        Any entries of `hyperparameters_`, to be held fixed while the others are fitted.
    max_iter : int
        The most Newton steps on the full table. A fit that needs more warns.
    solver : {"auto", "exact", "local"}
        "auto" is exact up to 10,000 distinct rows. Beyond that it blends overlapping local experts,
        whose time and memory are linear in the rows, and which run on the current Dask client.
    device : str
        "cpu", or "cuda" or "cuda:N" for a GPU through PyTorch; "torch-cpu" runs that code without.
    published : bool
        Whether to leave out all preprocessing, global terms and priors; see `from_paper`.

    Attributes
    ----------
    hyperparameters_ : dict
        `signal_variance`, `lengthscales`, `noise_variance`, `weight_noise_variance` and
        `global_variance`, in the units that the solver saw. No jitter is added to them.
    log_marginal_likelihood_ : float
        The total over rows, of the target as the solver saw it.
    n_iter_ : int
        The Newton steps taken on the full table.
    converged_ : bool
    solver_ : {"exact", "local"}
    """

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return weight_breakdown(self._state, values, request.uncertainty)

    def _blocks(self) -> list[Block]:
        state = self._state
        blocks: list[Block] = (
            [Note(line_verdict(state)), *overview(state, "the target")] if state.spread else []
        )
        explained = set(state.explained.tolist())
        if silent := [n for j, n in enumerate(self._fitted.schema.used) if j not in explained]:
            blocks.append(Note(f"These columns only shape the others' weights: {listing(silent)}."))
        return blocks + super()._blocks()

"""Fit the published GPX model exactly, with glassfit and with GPyTorch, on the same device.

That is 2,000 rows of kin8nm on the CPU, or with --device cuda 20,000 rows of protein on a GPU.

GPyTorch runs in float64 with an exact Cholesky factor, autograd, and L-BFGS with a line search at
PyTorch's default tolerances. It starts from the same hyperparameters as glassfit.
"""

import gpytorch
import torch
from common import load_table, parser, show, timed
from linear_operator import to_linear_operator

import glassfit as gf


class Published(gpytorch.models.ExactGP):
    """C = K ∘ ZZᵀ + diag(σy² + σw² ‖z‖²), for standardised data."""

    def __init__(self, X: torch.Tensor, y: torch.Tensor) -> None:
        super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
        columns = X.shape[1]
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
        self.kernel.base_kernel.lengthscale = 1.5 * columns**0.5
        self.kernel.outputscale = 0.3 / columns
        self.likelihood.noise = 0.1
        self.log_weight_noise = torch.nn.Parameter(torch.tensor(0.01 / columns).log())

    def forward(self, X: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        weight_noise = torch.diag(self.log_weight_noise.exp() * X.square().sum(1))
        covariance = self.kernel(X).to_dense() * (X @ X.T) + weight_noise
        # As a plain tensor it would be factored here, and again once the noise is added.
        lazy = to_linear_operator(covariance)
        return gpytorch.distributions.MultivariateNormal(X.new_zeros(len(X)), lazy)


def fit_gpytorch(X: torch.Tensor, y: torch.Tensor) -> tuple[float, int]:
    """Return the log marginal likelihood a row, and how many gradients it took."""
    model = Published(X, y).to(X).train()
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.LBFGS(model.parameters(), max_iter=100, line_search_fn="strong_wolfe")
    values = []

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = -likelihood(model(X), y)
        value.backward()
        values.append(-value.item())
        return value

    with gpytorch.settings.fast_computations(False, False, False):
        optimiser.step(loss)
    return max(values), len(values)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--device", default="cpu")
    options.add_argument("--rows", type=int)
    arguments = options.parse_args()
    on_gpu = arguments.device.startswith("cuda")
    table, rows, least = ("protein", 20_000, 10) if on_gpu else ("kin8nm", 2_000, 15)
    rows = arguments.rows or rows
    X, y = (((v - v.mean()) / v.std())[:rows] for v in load_table(arguments.data, table))
    model = gf.GPXRegressor.from_paper(solver="exact", device=arguments.device)
    ours, _ = timed(lambda: model.fit(X, y), repeats=5)
    tensors = [torch.tensor(v.to_numpy()).to(arguments.device if on_gpu else "cpu") for v in (X, y)]
    theirs, (likelihood, gradients) = timed(lambda: fit_gpytorch(*tensors))
    show("glassfit", ours, "seconds")
    show(f"GPyTorch, {gradients} gradients", theirs, "seconds")
    show("GPyTorch over glassfit", theirs / ours, "times", least=least)
    shortfall = likelihood - model.log_marginal_likelihood_ / rows
    show("GPyTorch's log likelihood less glassfit's", shortfall, "a row", most=1e-4)


if __name__ == "__main__":
    main()

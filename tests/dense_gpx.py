"""GPX by its definition: one joint Gaussian over every row's weights, conditioned on the targets.

It shares no code with the solver, and never forms K ∘ ZZᵀ.
"""

import numpy as np
from scipy import linalg, stats
from scipy.spatial.distance import cdist

CORRELATIONS = {
    "rbf": lambda r: np.exp(-(r**2) / 2),
    "matern32": lambda r: (1 + np.sqrt(3) * r) * np.exp(-np.sqrt(3) * r),
    "matern52": lambda r: (1 + np.sqrt(5) * r + 5 * r**2 / 3) * np.exp(-np.sqrt(5) * r),
}


class DenseGPX:
    """The first len(y) rows of X, Z and H are training rows. Unknowns: all wᵢ in turn, then β."""

    def __init__(self, X, Z, y, hyper, kernel="rbf", H=None):
        self.rows, self.width = Z.shape
        H = np.zeros((self.rows, 0)) if H is None else H
        scaled = X / hyper["lengthscales"]
        K = hyper["signal_variance"] * CORRELATIONS[kernel](cdist(scaled, scaled))
        smooth = linalg.block_diag(
            np.kron(K, np.eye(self.width)), np.diag(hyper["global_variance"])
        )
        rough = np.zeros(len(smooth))
        rough[: Z.size] = hyper["weight_noise_variance"]
        prior = smooth + np.diag(rough)
        self.to_target = np.hstack([linalg.block_diag(*Z), H])
        seen = self.to_target[: len(y)]
        marginal = seen @ prior @ seen.T + hyper["noise_variance"] * np.eye(len(y))
        gain = np.linalg.solve(marginal, seen @ prior).T

        self.log_likelihood = stats.multivariate_normal(cov=marginal).logpdf(y)
        self.mean = gain @ y
        self.covariance = prior - gain @ seen @ prior
        self.noise, self.rough = hyper["noise_variance"], rough

    def weights(self, row):
        """Return the mean and the covariance of one row's own weights."""
        own = slice(row * self.width, (row + 1) * self.width)
        return self.mean[own], self.covariance[own, own]

    def target(self, row):
        """Return a new row's mean, its variance, and the variance of that mean."""
        form = self.to_target[row]
        variance = form @ self.covariance @ form
        return form @ self.mean, variance + self.noise, variance - form**2 @ self.rough

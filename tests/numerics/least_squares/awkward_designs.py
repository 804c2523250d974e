"""Seeded regression problems that are hard on selection and shrinkage."""

import numpy as np

KINDS = ["plain", "correlated", "duplicate", "sum", "constant", "binary", "factorial", "wide"]


def awkward(kind, seed, p=8):
    rng = np.random.default_rng(seed)
    n = {"wide": p - 1, "binary": 2 * p, "factorial": 16}.get(kind, 5 * p)
    X = rng.normal(size=(n, p))
    if kind == "correlated":
        X = 0.2 * X + rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
    elif kind == "duplicate":
        X[:, 3], X[:, -1] = 32 - 1.8 * X[:, 0], X[:, 1]
    elif kind == "sum":
        X[:, 2], X[:, -2] = X[:, 0] + X[:, 1], X[:, 1] - X[:, 4] + X[:, -1]
    elif kind == "constant":
        X[:, 1] = 0.1
    elif kind == "binary":
        return (X > 0.5).astype(float), rng.integers(3, size=n).astype(float)
    elif kind == "factorial":
        X = (-1.0) ** np.bitwise_count(np.arange(16)[:, None] & np.arange(1, p + 1))
        return X, X @ rng.integers(-1, 2, size=p) + (-1.0) ** np.bitwise_count(np.arange(16))
    return X, X @ (rng.normal(size=p) * rng.integers(2, size=p)) + rng.normal(size=n)


def z_scores(X):
    """Columns of mean 0 and variance 1, with constants as zeros."""
    varies = np.ptp(X, axis=0) > 0
    return (X - X.mean(axis=0)) * varies / np.where(varies, X.std(axis=0), 1)

"""Lower bounds on the RSS of every subset of each size, for a batch of small regressions.

Factorise the columns as QR, let z = Qᵀy, and let W be R⁻¹ with rows of unit length. Dropping a
set D of columns raises the RSS by the squared projection of z on those rows of W. With t = Wz and
C = WWᵀ, that is at least the largest t² in D. It is also the least value of (b − t)ᵀC⁻¹(b − t)
over all b that vanish on D.

Take μ so that N = I − μC is positive semidefinite, and split C⁻¹ into μI and a convex remainder.
Replacing the remainder with a tangent plane decouples the columns, and gives, for any u,

    increase(D) ≥ μ (Σ_D (t + Nu)² − uᵀNu).

The k smallest summands then bound all sets of k at once. Equality holds for one set when u is
t + Nu on D and zero elsewhere, so a few damped steps towards that point tighten the bound.
"""

import numpy as np

from glassfit.numerics.arrays import Floats, Ints

_STEPS = (1.0, 0.8, 0.6, 0.4, 0.3, 0.2)


def triangularise(vectors: Floats) -> Floats:
    """Return triangular matrices (N, k, k) whose rows have the inner products of `vectors`.

    `vectors` is (N, k, m). A ridge smaller than the rounding error keeps the result invertible
    even if the vectors are collinear.
    """
    count, k, _ = vectors.shape
    ridge = np.broadcast_to(1e-15 * np.eye(k), (count, k, k))
    return np.asarray(np.linalg.qr(np.concatenate([vectors, ridge], axis=2).mT, mode="r")).mT


def rss_ratio_bound(vectors: Floats, widths: Ints, needed: Floats) -> Floats:
    """Return, for each regression (N,), a lower bound on RSS / needed over its non-empty subsets.

    `vectors` (N, f + 1, f + 1) come from `triangularise`, with the target last. `widths` (G,) gives
    the number of columns in each group. `needed` (N, G) is the RSS to beat for subsets of 1 to G
    groups, or zero to ignore a size. A regression whose bound is at least 1 can be pruned.
    """
    duals = np.linalg.inv(vectors[:, :-1, :-1]).mT
    duals = duals / np.sqrt(np.einsum("nij,nij->ni", duals, duals))[..., None]
    t = vectors[:, -1:, :-1] @ duals.mT
    base, starts = vectors[:, -1, -1:] ** 2, np.cumsum(widths) - widths
    # From here on, sizes are indexed by the number of groups dropped.
    needed, drops = needed[:, ::-1], np.arange(len(widths))
    increase = np.zeros_like(needed)
    increase[:, 1:] = np.sort(np.maximum.reduceat(t[:, 0] ** 2, starts, axis=1))[:, :-1]

    live = np.flatnonzero((base + increase < needed).any(axis=1))
    overlap, t = duals[live] @ duals[live].mT, t[live]
    mu = 1 / _largest_eigenvalue(overlap)
    slack = np.eye(t.shape[2]) - mu[:, None, None] * overlap
    dropped = np.tri(len(widths), k=-1)
    u = np.zeros((len(live), len(widths), t.shape[2]))
    for step in _STEPS:
        push = u @ slack
        moved = t + push
        squares = moved**2 if widths.max() == 1 else np.add.reduceat(moved**2, starts, axis=2)
        ranked = np.sort(squares)
        total = np.einsum("nkg,kg->nk", ranked, dropped) - np.einsum("nkf,nkf->nk", u, push)
        increase[live] = np.maximum(increase[live], mu[:, None] * total)
        inside = np.repeat(squares < ranked[:, drops, drops, None], widths, axis=2)
        u += step * (inside * moved - u)
        still = (base[live] + increase[live] < needed[live]).any(axis=1)
        live, t, mu, slack, u = live[still], t[still], mu[still], slack[still], u[still]
    ratios = np.full_like(increase, np.inf)
    return np.divide(base + increase, needed, out=ratios, where=needed > 0).min(axis=1)


def _largest_eigenvalue(matrices: Floats) -> Floats:
    """Return a close upper bound (N,) for symmetric matrices: the 32-norm of the eigenvalues."""
    for _ in range(4):
        matrices = matrices @ matrices
    return np.einsum("nij,nij->n", matrices, matrices) ** (1 / 32)

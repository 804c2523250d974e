"""The posterior of one local expert, given its own rows and the global weights β.

The expert fits y − H E[β] with C₀, the covariance without global features. The uncertainty of β
adds to the variance of a linear form, except for the part that the expert's rows compensate for:

    ‖Rᵀ(b − HᵀC₀⁻¹c)‖²,   where Cov[β] = RRᵀ
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from glassfit.models.gp.global_weights import GlobalWeights
from glassfit.models.gp.posterior import Part, Posterior
from glassfit.models.gp.prior import Inputs
from glassfit.models.gp.queries import Observations, Process
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import NUMPY, Array, backend_or_numpy

Piece: TypeAlias = Literal["inputs", "factor", "globals"]
# Returns a piece of an expert from a cache, or else from the function that builds it.
Recall: TypeAlias = Callable[[Piece, Callable[[], Any]], Any]


class Expert(Posterior):
    """A `Posterior` whose global weights are given. It needs its rows' H only for variances.

    It answers too few rows to repay inverting its factor, so it solves with it. The caller
    multiplies its variances by its `volatility`.
    """

    def __init__(
        self,
        process: Process,
        rows: Callable[[], Observations],
        alpha: Floats,
        trend: GlobalWeights,
        volatility: float,
        recall: Recall = lambda _, build: build(),
    ) -> None:
        def inputs() -> Inputs:
            built = rows().inputs(process.features.without_curves)
            return replace(built, shared=np.zeros((len(built), 0)))

        structure, backend = process.structure.without_globals(), backend_or_numpy(process.device)
        super().__init__(recall("inputs", inputs), structure, process.hyper, alpha, None, backend)
        self.global_weights, self._root, self.volatility = trend.weights, trend.root, volatility
        self._features, self._rows, self._recall = process.features, rows, recall

    def compensation(self, white: Floats) -> Floats:
        """Return HᵀC₀⁻¹c for each row L⁻¹c, which is overwritten."""
        return self._backend.get(self._compensation(self._backend.put(white)))

    @cached_property
    def _globals(self) -> Array:
        shared = self._recall("globals", lambda: self._rows().inputs(self._features).shared)
        return self._backend.put(shared)

    @cached_property
    def _triangle(self) -> Array:
        if self._backend is not NUMPY:
            return self._take_factor()
        return self._recall("factor", lambda: dense.pack_triangle(self._take_factor()))

    @cached_property
    def _white_globals(self) -> Array:
        return self._whiten(self._globals.T * 1.0)

    def _whiten(self, covariances: Array, transposed: bool = False) -> Array:
        solve = dense.solve_packed if self._backend is NUMPY else self._backend.solve_triangle
        return solve(self._triangle, covariances, transposed)

    def _compensation(self, white: Array) -> Array:
        if "_white_globals" in vars(self) or len(white) > len(self._root):
            return self._backend.product(white, self._white_globals.T)
        return self._backend.product(self._whiten(white, transposed=True), self._globals)

    def _support(self, part: Part) -> Ints | None:
        return None

    def _prior_variances(self, forms: Inputs, parts: list[Part], with_noise: bool) -> Floats:
        return super()._prior_variances(forms.without_globals(), parts, with_noise)

    def _explained(
        self, correlation: Array, forms: Inputs, parts: list[Part], full: bool
    ) -> Floats:
        backend = self._backend
        white = self._whitened(correlation, forms.without_globals(), parts)
        explained = self._squares(white, full)
        if not (len(self._root) and len(forms)):
            return explained
        compensated = self._compensation(white.reshape(-1, len(self.alpha)))
        wanted = np.zeros((len(parts), *forms.shared.shape))
        for b, part in zip(wanted, parts, strict=True):
            b[:, part.shared] = forms.shared[:, part.shared]
        left = backend.put(wanted).reshape(compensated.shape) - compensated
        uncertain = backend.product(left, backend.put(self._root))
        # The uncertainty of β is the same everywhere, so cancel the expert's variance factor.
        return explained - self._squares(uncertain.reshape(wanted.shape), full) / self.volatility

"""The posterior of one local expert, given its own rows and the global weights β.

The expert fits y − H E[β] with C₀, the covariance without global features. The uncertainty of β
adds to the variance of a linear form, except for the part that the expert's rows compensate for:

    ‖Rᵀ(b − HᵀC₀⁻¹c)‖²,   where Cov[β] = RRᵀ
"""

from functools import cached_property

import numpy as np

from glassfit.models.gp.global_weights import GlobalWeights
from glassfit.models.gp.posterior import Part, Posterior
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.numerics.arrays import Floats
from glassfit.numerics.backend import Array, Backend

# For fewer vectors than this, solving with the factor costs less than inverting it.
_VECTORS_WORTH_INVERTING = 400


class Expert(Posterior):
    """A `Posterior` whose global weights are given. It needs its rows' H only for variances."""

    def __init__(
        self,
        inputs: Inputs,
        structure: Structure,
        hyper: Hyperparameters,
        alpha: Floats,
        trend: GlobalWeights,
        backend: Backend,
    ) -> None:
        super().__init__(
            inputs.without_globals(), structure.without_globals(), hyper, alpha, None, backend
        )
        self.global_weights, self._root, self._globals = trend.weights, trend.root, inputs.shared

    @property
    def _inverted(self) -> bool:
        return "_whitener" in vars(self)

    @cached_property
    def _white_globals(self) -> Array:
        return self._whiten(self._backend.put(self._globals.T.copy()))

    def _whiten(self, covariances: Array) -> Array:
        if self._inverted or len(covariances) >= _VECTORS_WORTH_INVERTING:
            return super()._whiten(covariances)
        self._factor = self._take_factor()
        return self._backend.solve_triangle(self._factor, covariances)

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
        white = white.reshape(-1, len(self.alpha))
        if self._inverted:
            compensated = backend.product(white, self._white_globals.T)
        else:
            solved = backend.solve_triangle(self._factor, white, transposed=True)
            compensated = backend.product(solved, backend.put(self._globals))
        wanted = np.zeros((len(parts), *forms.shared.shape))
        for b, part in zip(wanted, parts, strict=True):
            b[:, part.shared] = forms.shared[:, part.shared]
        left = backend.put(wanted).reshape(compensated.shape) - compensated
        uncertain = backend.product(left, backend.put(self._root))
        return explained - self._squares(uncertain.reshape(wanted.shape), full)

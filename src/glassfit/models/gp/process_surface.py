"""The posterior of linear combinations of a Gaussian process's outputs.

A combination Σ aᵢ f(xᵢ) has the covariance c = Σ aᵢ cᵢ with the training targets, so its variance
is the prior's less ‖L⁻¹c‖², as for any other linear form. Boosted trees have no posterior, and add
the square of the amount by which they move the combination.

One pass over the kernel gives both the outputs and c.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from glassfit.core.surface import (
    Points,
    Spread,
    SpreadOf,
    Surface,
    flat_weights,
    whatever_the_correlation,
)
from glassfit.models.gp.combination_variance import (
    dropped_variances,
    exact_variances,
    expert_variances,
    level_variances,
    local_covariances,
    squares,
)
from glassfit.models.gp.experts import Experts
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.mixed_features import MixedFeatures
from glassfit.models.gp.queries import output_moments
from glassfit.models.gp.tree_blend import tree_outputs
from glassfit.numerics.arrays import Floats
from glassfit.numerics.device_memory import reporting_device_memory, uses_device

# The prior variance takes a kernel value for each pair of a block's points.
_MOST_POINTS_IN_BLOCK = 2_048
_CELLS_AT_ONCE, _MOST_POINTS_AT_ONCE = 2_000_000, 8_192


@uses_device
class ProcessSurface(Surface):
    """The scores of one process, or of one for each class."""

    has_errors = True

    def __init__(
        self, scores: Callable[[Floats], Floats], batch_rows: int, states: Sequence[GPState]
    ) -> None:
        super().__init__(scores, batch_rows)
        self._states, self._is_local = states, states[0].is_local
        if not self._is_local:
            cells = len(states) * len(states[0].y)
            self.points_at_once = min(_MOST_POINTS_AT_ONCE, _CELLS_AT_ONCE // cells + 1)

    def at(self, points: Points, with_errors: bool) -> tuple[Floats, SpreadOf | None]:
        _, draws, count = points.shape
        if with_errors and (draws == 1 or draws * count <= _MOST_POINTS_IN_BLOCK):
            return self._with_errors(points)
        if points.masks is None or self._is_local:
            scores = super().at(points, False)[0]
        else:
            pieces = (points.take(*some) for some in points.pieces(_MOST_POINTS_AT_ONCE))
            parts = [[_Pass(each, some, False).scores for each in self._states] for some in pieces]
            scores = np.hstack(parts).T.reshape(*points.shape, -1)
        return scores, partial(self._of_sample, points)

    def _with_errors(self, points: Points) -> tuple[Floats, SpreadOf]:
        passes = [_Pass(state, points, True) for state in self._states]

        @reporting_device_memory()
        def spread(weights: Floats, slopes: Floats, full: bool) -> Spread:
            used = np.flatnonzero(slopes.any(axis=(0, 1, 2))).tolist() or [0]
            each = [passes[k].variances(flat_weights(weights, slopes[..., k]), full) for k in used]
            return whatever_the_correlation([Spread(variances) for variances in each])

        return np.column_stack([each.scores for each in passes]).reshape(*points.shape, -1), spread

    def _of_sample(self, points: Points, weights: Floats, slopes: Floats, full: bool) -> Spread:
        """Return the spread of the average over a sample of the draws, which tends to be larger."""
        blocks, draws, count = points.shape
        size = max(1, _MOST_POINTS_IN_BLOCK // count)
        places, found = np.random.default_rng(0).permutation(draws)[:size], []
        for block in range(blocks):
            own = slice(block, block + 1)
            sample = np.lexsort(points.sources[block].reshape(draws, -1).T)[places]
            spread = self._with_errors(points.take(own, sample))[1]
            found.append(spread(weights[own, sample] * (draws / size), slopes[own, sample], full))
        return Spread(np.concatenate([each.variances for each in found]))


class _Pass:
    """One process's `scores` at some points, with what their variances need."""

    def __init__(self, state: GPState, points: Points, with_errors: bool) -> None:
        signed, self._is_mixed = state.features.signed, points.masks is not None
        if signed is not None and signed.products and points.masks is not None:
            # A product is made from two columns, so it cannot be copied from one of two rows.
            points = Points(points.rows().reshape(*points.shape, -1))
        self._state, self._points = state, points
        if state.is_local:
            own = state.query(output_moments, points.rows()).means[:, 0]
        else:
            self._mixed, posterior = MixedFeatures(state.features, points), state.posterior
            self._cross, own = local_covariances(
                posterior, state.structure.kernel, self._mixed.inputs, keep=with_errors
            )
            own += self._mixed.global_means(posterior.global_weights)
        self._move = np.zeros(len(own))
        if state.trees is not None:
            if state.is_local or signed is not None:
                trees = tree_outputs(state.trees, state.features, points.rows())
            else:
                trees = self._mixed.trees(state.trees)
            self._move = state.tree_share * (trees - own)
        self.scores = state.offset + state.spread * (own + self._move)
        if state.distribution is not None and state.distribution.exposure is not None:
            self.scores += state.distribution.offset(points.rows())

    def variances(self, weights: Floats, full: bool) -> Floats:
        """Return the variances for weights of shape (blocks, combinations, points)."""
        state = self._state
        if isinstance(state.solution, Experts):
            own = expert_variances(state, state.solution, self._points.rows(), weights, full)
        else:
            own = exact_variances(state, self._mixed, self._cross, weights, full)
            if self._is_mixed and state.switched_off.any():
                own += dropped_variances(state.posterior, self._mixed.inputs, weights, full)
        if state.features.levels:
            own += level_variances(state, self._points.rows(), weights, full)
        move = np.einsum("bcp,bp->bc", weights, self._move.reshape(len(weights), -1))
        result = state.error_scale**2 * (own + squares(move[:, :, None], full))
        if state.distribution is not None:
            totals = weights.sum(axis=2, keepdims=True)
            result += state.distribution.level_variance * squares(totals, full)
        return result

"""A model's output on one scale and for one class, and linear combinations of it.

Shapley values, curves, differences and marginal effects are all weighted sums of the output at
some coded rows. Their standard errors pass through the link by the delta method.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from glassfit.core.explanation import Scale
from glassfit.core.scales import inverse_link, secant
from glassfit.core.surface import Points, Spread, Surface
from glassfit.numerics.arrays import Floats
from glassfit.tables.schema import batches


class Estimates(NamedTuple):
    """Some combinations' `means` and standard errors, with shape (blocks, combinations).

    `std` is None if the model has no covariance, and NaN where the data leave a combination
    undetermined. `covariance` is within each block. `outputs` has the output at every point, with
    shape (blocks, draws, points). `root` is that of `Spread`.
    """

    means: Floats
    std: Floats | None
    covariance: Floats | None
    outputs: Floats
    root: Floats | None = None


@dataclass(frozen=True)
class ModelOutput:
    """The function from coded rows to one number each. `FittedModel.output` makes one.

    Attributes
    ----------
    surface : Surface
        The model's scores, on the scale `own`.
    own, scale : str
        The scale on which the model adds up its terms, and the scale of this output.
    target_class : int or None
        The position of the class, for a classifier.
    degrees_of_freedom : float
        Those of the t distribution that turns standard errors into intervals.
    additive : bool
        Whether this output is known to be a sum of functions of one column each.
    costly : bool
        Whether each output takes work in proportion to the number of training rows.
    """

    surface: Surface
    own: Scale
    scale: Scale
    target_class: int | None
    degrees_of_freedom: float
    additive: bool
    costly: bool

    @property
    def has_errors(self) -> bool:
        """Whether the model has a covariance."""
        return self.surface.has_errors

    def __call__(self, values: Floats) -> Floats:
        """Return the output for coded rows of shape (..., columns)."""
        scores = self.surface.scores(values.reshape(-1, values.shape[-1]))
        return self._from_scores(scores).reshape(values.shape[:-1])

    def at(self, points: Points) -> Floats:
        """Return the output at some points, with shape (blocks, draws, points)."""
        return self._from_scores(self.surface.at(points, False)[0])

    def combine(
        self,
        values: Floats | Points,
        weights: Floats,
        *,
        uncertainty: bool = True,
        covariance: bool = False,
    ) -> Estimates:
        """Estimate Σ weight × output over each block's points, averaged over its draws.

        `values` has shape (blocks, points, columns), or (blocks, draws, points, columns) to average
        over draws, such as the rows of a table. `weights` has shape (combinations, points), or any
        that broadcasts to (blocks, draws, combinations, points).

        The means are exact. So are the variances on the model's own scale, with three exceptions. A
        Gaussian process takes them from a sample of the draws if a block has thousands of points,
        which errs on the wide side. Its local solver approximates the covariance between experts.
        And if several classes were fitted separately, a probability's variance is an upper bound.
        """
        if not isinstance(values, Points):
            values = Points(values if values.ndim == 4 else values[:, None])
        blocks, draws, count = values.shape
        weights = np.asarray(weights, dtype=float) / draws
        width = weights.shape[-2]
        weights = np.broadcast_to(weights, (blocks, draws, width, count))
        with_errors = self.has_errors and (uncertainty or covariance)
        outputs, means = np.empty(values.shape), np.empty((blocks, width))
        variances, roots = np.empty((blocks, width, width) if covariance else means.shape), []
        for some in batches(blocks, max(1, self.surface.points_at_once // (draws * count))):
            scores, spread_of = self.surface.at(values.take(some), with_errors)
            outputs[some] = self._from_scores(scores)
            means[some] = np.einsum("bdcp,bdp->bc", weights[some], outputs[some])
            if with_errors and spread_of:
                spread: Spread = spread_of(weights[some], self._slopes(scores), covariance)
                variances[some] = spread.variances
                roots += [spread.root] if self.additive and spread.root is not None else []
        if not with_errors:
            return Estimates(means, None, None, outputs)
        std = np.sqrt(np.maximum(np.einsum("bcc->bc", variances) if covariance else variances, 0))
        root = np.concatenate(roots) if roots else None
        return Estimates(means, std, variances if covariance else None, outputs, root)

    @property
    def _sign(self) -> float:
        """Of two classes with one score, the first has minus the second's score."""
        return -1.0 if self.target_class == 0 else 1.0

    def _from_scores(self, scores: Floats) -> Floats:
        if scores.shape[-1] > 1:
            converted = scores if self.scale == self.own else special.softmax(scores, axis=-1)
            return converted[..., self.target_class]
        signed = self._sign * scores[..., 0]
        return signed if self.scale == self.own else inverse_link(signed, self.own)

    def _slopes(self, scores: Floats) -> Floats:
        """Return the derivative of the output in each score."""
        if scores.shape[-1] > 1:
            chosen = (np.arange(scores.shape[-1]) == self.target_class).astype(float)
            if self.scale == self.own:
                return np.broadcast_to(chosen, scores.shape)
            shares = special.softmax(scores, axis=-1)
            return shares[..., self.target_class, None] * (chosen - shares)
        if self.scale == self.own:
            return np.full(scores.shape, self._sign)
        signed = self._sign * scores
        with np.errstate(invalid="ignore"):  # an exposure of zero has a score of −∞
            slopes = self._sign * secant(signed, signed, self.own)
        return np.where(np.isneginf(signed), 0.0, slopes)

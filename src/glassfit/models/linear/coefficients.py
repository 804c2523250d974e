"""The exact explanation of any model of the form intercept + Σ coefficient × term."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glassfit.core.breakdown import Breakdown, Request
from glassfit.numerics.arrays import Floats
from glassfit.tables.formulas.design import Terms


@dataclass(frozen=True)
class Coefficients:
    """A linear model's terms and their estimates. A term without an estimate has NaN.

    `root` has a row for each term, and root @ rootᵀ is the covariance of the estimates. The row of
    a term without an estimate is zero. `root` is None if the model gives no standard errors.
    `offset_factor` multiplies the terms' offset: it is −1 for the log-odds of the negative class.
    """

    terms: Terms
    intercept: float
    estimates: Floats
    root: Floats | None
    offset_factor: float = 1.0

    @property
    def coef(self) -> Floats:
        """The estimates, with zero for a term that has none. This is the estimator's `coef_`."""
        return np.nan_to_num(self.estimates)


def linear_breakdown(
    model: Coefficients, base: float, values: Floats, request: Request
) -> Breakdown:
    """Explain a batch of coded rows, given the reference row's output `base`, offset included."""
    reference, uncertainty = request.reference, request.uncertainty
    coefficients = model.coef
    nan_if_missing = np.where(np.isnan(values - reference), np.nan, 1)
    root = None if uncertainty == "none" or not values.shape[1] else model.root
    changes = model.terms.changes(values, reference)
    contributions = np.zeros(values.shape)
    for j, (change, terms) in enumerate(changes):
        contributions[:, j] += change @ coefficients[terms]
    if model.terms.offset is not None:
        contributions += model.offset_factor * model.terms.offset_changes(values, reference)
    extra: dict[str, Any] = {}
    if root is not None:
        stds = [_standard_errors(change, root[terms]) for change, terms in changes]
        extra["contributions_std"] = np.column_stack(stds)
        if uncertainty == "covariance":
            roots = np.stack([change @ root[terms] for change, terms in changes], axis=1)
            extra["contributions_covariance"] = roots @ roots.transpose(0, 2, 1)
    # A column without a slope has the position −1, which selects the NaN appended at the end.
    if (slopes := model.terms.slopes) is not None:
        extra["weights"] = np.append(coefficients, np.nan)[slopes] * nan_if_missing
        if root is not None:
            estimated = np.where(np.isnan(model.estimates)[:, None], np.nan, root)
            rows = np.pad(estimated, ((0, 1), (0, 0)), constant_values=np.nan)[slopes]
            extra["weights_std"] = np.linalg.norm(rows, axis=1) * nan_if_missing
            if uncertainty == "covariance":
                extra["weights_covariance"] = (
                    rows @ rows.T * nan_if_missing[:, :, None] * nan_if_missing[:, None, :]
                )
    bases = np.full(len(values), base)
    return Breakdown(bases + contributions.sum(axis=1), bases, contributions, **extra)


def _standard_errors(change: Floats, root: Floats) -> Floats:
    """Return the norm of each row of change @ root. A single term needs no matrix product."""
    if len(root) == 1:
        return np.abs(change[:, 0]) * np.linalg.norm(root)
    return np.linalg.norm(change @ root, axis=1)

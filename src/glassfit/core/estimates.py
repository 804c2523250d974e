"""A model's coefficients with their joint covariance, which is all that a hypothesis test needs.

Least squares and the GLMs describe their fits in this one form. The covariance is kept as square
roots in the centred terms, so that no test depends on the units or the origin of a column.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy import linalg, special

from glassfit.errors import GlassfitError, listing, warn
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.sandwich import sandwich_std
from glassfit.tables.conversion import Name
from glassfit.tables.formulas.design import Design
from glassfit.tables.target import Target

# A standard error this much smaller than the classical one is zero, apart from rounding error.
_NEGLIGIBLE = 1e-7


class NoCovariance(GlassfitError):
    """A model has no coefficients with a covariance that is valid for tests."""


class JointTest(NamedTuple):
    """A statistic with its p-value. `distribution` is "F" or "chi-squared"."""

    statistic: float
    p_value: float
    distribution: str

    @classmethod
    def of(cls, chi_squared: float, terms: float, df: float) -> "JointTest":
        """Return an F test, or a χ² test if the residual degrees of freedom are infinite."""
        if np.isinf(df):
            return cls(chi_squared, float(special.chdtrc(terms, chi_squared)), "chi-squared")
        return cls(chi_squared / terms, float(special.fdtrc(terms, df, chi_squared / terms)), "F")


class Roots(NamedTuple):
    """Square roots (k, …) for k centred coefficients. The covariance is positive² − negative².

    `classical` assumes that the model's variance is right. `free` spans the directions in which
    separation leaves no finite estimate.
    """

    positive: Floats
    negative: Floats
    classical: Floats
    free: Floats


@dataclass(frozen=True)
class Measures:
    """What is needed to compare one fit with another.

    `family` names the distribution and the link. `dispersion` is None if it is known to be 1.
    `own_shape` says that theta or a power was estimated, so deviances cannot be compared.
    `count` is the number of `rows`, or the sum of their weights if those are frequencies.
    """

    family: str
    rows: int | None
    count: float
    df_residual: float
    deviance: float
    null_deviance: float
    log_likelihood: float
    dispersion: float | None
    own_shape: bool = False
    penalised: bool = False
    exposure: Name | None = None


@dataclass(frozen=True)
class Estimates:
    """The coefficients of `coefficients_`, as a `solution` in the centred terms of `basis`.

    With more than two classes, there is a block of coefficients for each of `classes`. `errors` is
    the kind of standard errors in words, and `absorbed` names the columns with fixed effects.
    """

    design: Design
    basis: Basis
    solution: Floats
    roots: Roots
    df: float
    level: float
    errors: str
    measures: Measures
    absorbed: tuple[Name, ...] = ()
    classes: tuple[Any, ...] = ()

    @property
    def blocks(self) -> int:
        return len(self.classes) or 1

    @property
    def robust(self) -> bool:
        return self.errors != "classical"

    @property
    def names(self) -> list[str]:
        """Each coefficient's name in a hypothesis: `term`, or `class:term`."""
        terms = self.design.coefficient_names
        return [f"{label}:{term}" for label in self.classes for term in terms] or terms

    @property
    def kept(self) -> Bools:
        """Mark the coefficients that are not aliased."""
        return np.tile(self.basis.kept, self.blocks)

    @cached_property
    def uncentring(self) -> Floats:
        """Each reported coefficient as a combination of the centred ones."""
        return self.in_each_block(self.basis.uncentre(np.eye(len(self.basis.kept))))

    def in_each_block(self, combinations: Floats) -> Floats:
        """Repeat combinations of the terms for each class."""
        return np.asarray(np.kron(np.eye(self.blocks), combinations), dtype=float)

    def index(self, labels: list[str], name: str) -> "pd.Index[Any]":
        """Return the index of a result that has these rows for each class."""
        if self.classes:
            return pd.MultiIndex.from_product([self.classes, labels], names=["class", name])
        return pd.Index(labels, name=name)

    def unbounded(self, combinations: Floats) -> Bools:
        """Mark the combinations (m, k) that have no finite estimate, because of separation."""
        if not self.roots.free.size:
            return np.zeros(len(combinations), dtype=bool)
        std = np.nan_to_num(lengths((combinations @ self.roots.classical).T))
        return lengths((combinations @ self.roots.free).T) > _NEGLIGIBLE * std

    def std(self, combinations: Floats) -> Floats:
        """Return the standard errors of combinations (m, k), or NaN where there is none."""
        positive, negative, classical, _ = (combinations @ root for root in self.roots)
        std = sandwich_std(positive, negative)
        valid = (std > _NEGLIGIBLE * lengths(classical.T)) & ~self.unbounded(combinations)
        return np.where(valid, std, np.nan)

    def covariance(self) -> pd.DataFrame:
        """Return the estimator's `covariance_`."""
        positive, negative = (self.uncentring @ root for root in self.roots[:2])
        matrix = positive @ positive.T - negative @ negative.T
        if negative.size and (invalid := self.kept & (np.diag(matrix) <= 0)).any():
            warn(
                f"With {self.errors}, {listing(compress(self.names, invalid))} would have a "
                "negative variance. As in coefficients_, the nearest valid covariance is used for "
                "such a term. Compare with clustering by one column."
            )
            matrix = np.where(invalid[:, None] | invalid, positive @ positive.T, matrix)
        lost = ~self.kept | np.isnan(self.std(self.uncentring))
        matrix[lost[:, None] | lost] = np.nan
        index = self.index(self.design.coefficient_names, "term")
        return pd.DataFrame(matrix, index, index)

    def chi_squared(self, combinations: Floats, values: Floats) -> float:
        """Return the Wald statistic for `values` (m,), the estimates of independent combinations.

        The classical covariance is factored out first. That separates ill-conditioned terms from a
        robust covariance that is singular.
        """
        positive, negative, classical, _ = (combinations @ root for root in self.roots)
        if self.unbounded(combinations).any():
            raise GlassfitError(
                "Because of separation, a tested term has no finite estimate and no Wald test. "
                "Compare two models that have classical errors with anova, or use firth=True."
            )
        if not (np.isfinite(positive).all() and lengths(classical.T).all()):
            raise GlassfitError(
                "The model has no standard errors, so there is no test. It fits the rows exactly, "
                "or has no degrees of freedom left."
            )
        triangle = np.linalg.qr(classical.T, mode="r")
        effects, positive, negative = (
            linalg.solve_triangular(triangle, part, trans="T") if part.size else part
            for part in (values, positive, negative)
        )
        axes, sizes, _ = np.linalg.svd(positive, full_matrices=False)
        if len(sizes) < len(values) or sizes[-1] <= 10 * _NEGLIGIBLE:
            clustered = self.errors.endswith("clusters")
            cause = "too few clusters" if clustered else "too few rows with a residual"
            raise GlassfitError(
                f"There are {cause} for this test: the robust covariance ({self.errors}) of what "
                "is tested is singular. Test fewer terms, or use other standard errors."
            )
        effects, lost = effects @ axes / sizes, (axes / sizes).T @ negative
        variances, directions = np.linalg.eigh(np.eye(len(values)) - lost @ lost.T)
        if variances[0] <= 0:
            warn(
                f"With {self.errors}, what is tested has a negative variance, as happens with too "
                "few clusters. The test uses the nearest valid covariance, which is larger."
            )
            return float(effects @ effects)
        return float(np.sum((effects @ directions) ** 2 / variances))


@runtime_checkable
class HasEstimates(Protocol):
    """The state of a model whose coefficients have a covariance that is valid for tests."""

    def estimates(self, target: Target) -> Estimates: ...

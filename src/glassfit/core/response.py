"""The options `family`, `exposure` and `cluster`, and the sample weights, of the GAM and GPX.

A model with these options builds a `ResponseOptions` from them, and uses it in three places:

- `_wanted_columns` returns `options.columns(names)`;
- `_fit` starts with `options.read(training)`, which checks everything and returns a `Response`;
- `_row_groups` returns `options.row_groups(frame, names)`.

It also sets `_relative_weights`, so that rows of weight zero never reach the fit. If it has an
exposure, it returns its position from `_exposure`, so that new rows are checked, and passes its
breakdowns through `with_exposure`.

The exposure is a column of the schema, but has no fitted effect: the mean is proportional to it.
The cluster column is not in the schema. New rows do not need it, and a prediction is always for a
new group. The dispersion is always estimated, so the Poisson family is quasi-Poisson.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Breakdown
from glassfit.core.options import check_choice, column_option
from glassfit.errors import GlassfitError, counted
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.likelihoods import Gaussian, StudentT, Tweedie
from glassfit.tables.columns import distinct_levels
from glassfit.tables.conversion import Name, row_label
from glassfit.tables.group_labels import group_numbers
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.target import Classes
from glassfit.tables.target_checks import check_inputs
from glassfit.tables.training import Training

Family: TypeAlias = Literal["gaussian", "student_t", "poisson", "gamma", "tweedie"]
FamilyOption: TypeAlias = Literal["auto", "gaussian", "student_t", "poisson", "gamma", "tweedie"]

FAMILIES: tuple[Family, ...] = get_args(Family)
POWERS: dict[Family, float] = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
"""The families that have the log link, each with the power of the mean in its variance."""

FAMILY_TITLES: dict[Family, str] = {
    "gaussian": "Gaussian",
    "student_t": "Student's t with 4 degrees of freedom",
    "poisson": "Poisson with the log link",
    "gamma": "gamma with the log link",
    "tweedie": "Tweedie of power 1.5 with the log link",
}

_FEW_GROUPS = 10


def has_log_link(family: Family) -> bool:
    """Return whether the family has the log link. The others have the identity link."""
    return family in POWERS


def likelihood_of(family: Family, dispersion: float = 1.0) -> Gaussian | StudentT | Tweedie:
    """Return a family's likelihood. Only that of Student's t depends on the dispersion."""
    if family == "student_t":
        return StudentT(dispersion)
    return Gaussian() if family == "gaussian" else Tweedie(POWERS[family])


@dataclass(frozen=True)
class Response:
    """How the target of each training row is to be modelled. The arrays have one entry per row.

    Attributes
    ----------
    families : tuple of str
        The candidates, in the order of `FAMILIES`: the family that was named, or for "auto" all
        that the target and the exposure allow. It is empty for classes.
    exposure : int or None
        The position of the exposure among the schema's columns.
    offset : ndarray
        The logarithm of the exposure, or zeros.
    groups : ndarray or None
        Each row's group, numbered from 0 in the order of the labels. It is None if there is no
        cluster column, or if no two rows share a label.
    weights : ndarray
        Positive weights with mean 1, which multiply the rows' log likelihoods.
    """

    families: tuple[Family, ...]
    exposure: int | None
    offset: Floats
    groups: Ints | None
    weights: Floats

    def take(self, rows: Ints) -> Self:
        """Return the record for some rows, with groups renumbered and weights rescaled."""
        groups = self.groups
        if groups is not None:
            groups = np.unique(groups[rows], return_inverse=True)[1]
        weights = _relative(self.weights[rows])
        return replace(self, offset=self.offset[rows], groups=groups, weights=weights)

    def identities(self, values: Floats) -> Floats:
        """Add to the coded rows whatever else tells two rows apart: the group and the weight.

        Pass the result to the functions that order rows or find duplicates.
        """
        extra: list[Any] = [] if self.groups is None else [self.groups]
        extra += [self.weights] if np.ptp(self.weights) else []
        return np.column_stack([values, *extra]) if extra else values


@dataclass(frozen=True)
class ResponseOptions:
    """An estimator's options as the user gave them. A classifier sets only `cluster`."""

    family: Any = "gaussian"
    exposure: Any = None
    cluster: Any = None

    def columns(self, names: Sequence[Name]) -> list[Name]:
        """Return the columns for the schema, which are all but the cluster column."""
        exposure = column_option("exposure", self.exposure, names)
        cluster = column_option("cluster", self.cluster, names)
        if exposure is not None and exposure == cluster:
            raise GlassfitError(f"{cluster!r} cannot be both exposure and cluster.", "cluster")
        if len(names) and set(names) <= {exposure, cluster}:
            option = "cluster" if exposure is None else "exposure"
            raise GlassfitError(f"The table needs a column besides the {option}.", option)
        return [name for name in names if name != cluster]

    def read(self, training: Training) -> Response:
        """Check the options against the training rows, and return what the fit needs."""
        table, rows = training.table, len(training.y)
        families, exposure = self._check_target(training)
        offset = np.zeros(rows)
        if exposure is not None:
            offset = np.log(np.asarray(table.cells[exposure], dtype=float))
        cluster = column_option("cluster", self.cluster, table.schema.names)
        groups = None if cluster is None else _training_groups(training, cluster)
        weights = np.ones(rows) if training.weights is None else _relative(training.weights)
        assert weights.all(), "the estimator must set _relative_weights"
        if np.ptp(weights):
            training.remark(
                "The sample weights are relative. They are rescaled to a mean of 1, and each "
                "multiplies its row's log likelihood."
            )
        return Response(families, exposure, offset, groups, weights)

    def row_groups(self, frame: pd.DataFrame, names: Sequence[Name]) -> Ints | None:
        """Number the groups in any table, or return None if it has no cluster column.

        `names` are the columns of the training table. A row without a label is a group of its own.
        """
        name = column_option("cluster", self.cluster, names)
        if name is None or name not in frame.columns:
            return None
        return group_numbers(frame[name])

    def _check_target(self, training: Training) -> tuple[tuple[Family, ...], int | None]:
        """Return the candidate families and the position of the exposure."""
        if isinstance(training.target, Classes):
            return (), None
        check_choice("family", self.family, get_args(FamilyOption))
        y, named = training.y, self.family != "auto"
        name = column_option("exposure", self.exposure, training.table.schema.names)
        if named and name is not None and not has_log_link(self.family):
            raise GlassfitError(
                "An exposure needs the log link: use the family 'poisson', 'gamma', 'tweedie' or "
                "'auto'.",
                "family",
            )
        position = None
        if name is not None or self.family in POWERS:
            family = self.family if named else None
            position = check_inputs(TrainingParts.whole(training), family, True, name)
        if name is not None and len(training.table.cells) == 1:
            raise GlassfitError("The table needs a usable column besides the exposure.", "exposure")
        if named:
            return (self.family,), position
        if name is None and not np.ptp(y):
            return ("gaussian",), None
        allowed = {
            "gaussian": name is None,
            "student_t": name is None,
            "poisson": y.min() >= 0,
            "gamma": y.min() > 0,
            "tweedie": y.min() >= 0,
        }
        return tuple(family for family in FAMILIES if allowed[family]), position


def _relative(weights: Floats) -> Floats:
    """Rescale positive weights to a mean of 1, without overflow or underflow to zero."""
    scaled = np.maximum(weights / weights.max(), 1e-100 * (weights > 0))
    return scaled / np.sort(scaled).mean()  # sorted, so that the order of rows changes no digit


def _training_groups(training: Training, name: Name) -> Ints | None:
    frame = training.table.frame
    groups, labels = distinct_levels(frame[name])
    if len(missing := np.flatnonzero(groups < 0)):
        raise GlassfitError(
            f"The cluster column {name!r} is missing in {counted(len(missing), 'row')}, first in "
            f"{row_label(frame.index, missing[0])}. Label those rows or leave them out."
        )
    if len(labels) < 2:
        raise GlassfitError(
            f"A random effect needs at least 2 groups, and the cluster column {name!r} has 1.",
            "cluster",
        )
    if len(labels) == len(groups):
        training.remark(
            f"Every row has its own label in the cluster column {name!r}, so the rows are treated "
            "as independent."
        )
        return None
    if len(labels) < _FEW_GROUPS:
        training.caution(
            f"There are only {len(labels)} groups in {name!r}. With fewer than {_FEW_GROUPS}, the "
            "variation between groups is poorly estimated, and so are the intervals for new groups."
        )
    return groups


def with_exposure(
    breakdown: Breakdown, exposure: Floats, reference: float, column: int
) -> Breakdown:
    """Add the offset to a breakdown on the log scale, as the exposure's own contribution.

    `exposure` has each row's exposure, and `reference` is that of the reference row. `column` is
    its position among the explained columns, where the breakdown must hold zeros. The contribution
    is known exactly, so its standard error stays zero. If the breakdown has weights, the exposure's
    is the secant slope of the logarithm, so that contribution = weight × (value − reference).
    """
    offset, origin = np.log(exposure), np.log(reference)
    contributions, weights = breakdown.contributions.copy(), breakdown.weights
    contributions[:, column] += offset - origin
    if weights is not None:
        weights, change = weights.copy(), exposure - reference
        near = np.abs(change) < 1e-6 * reference
        secant = (offset - origin) / np.where(near, 1, change)
        weights[:, column] = np.where(near, 2 / (exposure + reference), secant)
    return replace(
        breakdown,
        output=breakdown.output + offset,
        base=breakdown.base + origin,
        contributions=contributions,
        weights=weights,
    )

"""Cluster-robust standard errors from a column of labels, with their checks and warnings."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, counted, listing
from glassfit.models.linear.covariance import Covariance, clustered_covariance
from glassfit.models.linear.inference import confined_slopes
from glassfit.models.linear.ols_fit import chunks_of
from glassfit.numerics.arrays import Ints
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.tables.conversion import Name, row_label
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import InvalidRows, Part, TrainingParts

FEW_CLUSTERS = 30


def check_clusters(training: TrainingParts, name: Name) -> Callable[[], None]:
    """Return a function that checks the cluster labels in the column `name`.

    Call it after the fit. The labels are read during the fit's pass, so the check needs no pass of
    its own.
    """
    missing = training.parts.defer(partial(_unlabelled, name), InvalidRows.merge)
    few = training.parts.defer(
        partial(_first_clusters, name), lambda a, b: np.union1d(a, b)[:FEW_CLUSTERS]
    )

    def check() -> None:
        if missing().rows:
            raise GlassfitError(
                f"The cluster column {name!r} is missing in {counted(missing().rows, 'row')}, "
                f"first in {missing().first}. Label those rows or leave them out."
            )
        if (count := len(few())) < 2:
            raise GlassfitError(f"Clustered errors need at least 2 clusters, and {name!r} has 1.")
        if count < FEW_CLUSTERS:
            training.caution(
                f"There are only {count} clusters in {name!r}. With fewer than {FEW_CLUSTERS}, "
                "clustered standard errors tend to be too small."
            )

    return check


def covariance_by_cluster(
    training: TrainingParts, design: Design, fit: LeastSquares, name: Name
) -> Covariance:
    """Return the covariance that allows for correlation among rows with the same label."""
    training.remark(f"Standard errors allow for correlation within each {name!r}.")
    parts = training.parts.map(
        lambda part: (chunks_of(design, part), _cluster_ids(part.table.frame[name]))
    )
    covariance = clustered_covariance(fit, parts)
    if confined := listing(compress(design.names, confined_slopes(fit, covariance))):
        training.caution(
            f"These terms single out one cluster of {name!r}, alone or together: {confined}. "
            "Their clustered standard errors are far too small, so ignore their tests."
        )
    return covariance


def _first_clusters(name: Name, part: Part) -> Ints:
    """Return the ids of the first `FEW_CLUSTERS` clusters that have positive weight."""
    return _cluster_ids(
        part.table.frame[name][part.counts > 0].drop_duplicates().head(FEW_CLUSTERS)
    )


def _unlabelled(name: Name, part: Part) -> InvalidRows:
    frame = part.table.frame
    return InvalidRows.among(frame[name].isna().to_numpy(), partial(row_label, frame.index))


def _cluster_ids(labels: "pd.Series[Any]") -> Ints:
    """Return each row's cluster id: a 64-bit hash of its label, the same in every partition."""
    positions, found = pd.factorize(labels, use_na_sentinel=False)
    # The same whole number may be an integer in one partition and a float or object in another.
    if found.dtype.kind == "i" and not found.hasnans:
        keys = found.to_numpy(np.int64)
    else:
        each = found.tolist()
        texts = np.array([repr(label) for label in each], dtype=object)
        keys = pd.util.hash_array(texts, categorize=False).view(np.int64)
        for i, label in enumerate(each):
            if isinstance(label, int | float) and abs(label) < 2**63 and label % 1 == 0:
                keys[i] = label
    return pd.util.hash_array(keys).view(np.int64)[positions]

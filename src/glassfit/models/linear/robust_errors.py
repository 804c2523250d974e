"""The options `covariance`, `cluster` and `lags` of linear models and GLMs, with their checks.

A model supplies its rows' scores and its bread. `numerics/sandwich` does the arithmetic.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from glassfit.core.options import check_choice, check_count, column_option
from glassfit.errors import GlassfitError, counted, listing
from glassfit.numerics import sandwich
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.sandwich import ClusterFactor, Meat, ScoreSource
from glassfit.tables.conversion import Name, row_label
from glassfit.tables.group_labels import group_numbers
from glassfit.tables.partitions.training_parts import InvalidRows, Part, TrainingParts

FEW_CLUSTERS = 30
# Clustering in w ways takes 2ʷ − 1 passes over the rows.
_MOST_WAYS = 4


def cluster_columns(cluster: Any, names: Sequence[Name]) -> tuple[Name, ...]:
    """Return the columns that the option `cluster` selects: none, one, or a list of them."""
    if not isinstance(cluster, list | tuple):
        name = column_option("cluster", cluster, names)
        return () if name is None else (name,)
    found = (column_option("cluster", each, names) for each in cluster)
    columns = tuple(dict.fromkeys(name for name in found if name is not None))
    if len(columns) != len(cluster) or not 1 <= len(columns) <= _MOST_WAYS:
        raise GlassfitError(
            f"cluster must be one column, or a list of up to {_MOST_WAYS} different columns, not "
            f"{cluster!r}.",
            "cluster",
        )
    return columns


def cluster_groups(cluster: Any, frame: pd.DataFrame, names: Sequence[Name]) -> Ints | None:
    """Return each row's group for cross-validation: its cluster in the first cluster column."""
    columns = cluster_columns(cluster, names)
    if not columns or columns[0] not in frame.columns:
        return None
    return group_numbers(frame[columns[0]])


def describe_errors(kind: str, clusters: Sequence[int], lags: int) -> str:
    """Return the kind of standard errors as a summary shows it, such as "48 and 7 clusters"."""
    if kind == "cluster":
        return f"{' and '.join(f'{count:,}' for count in clusters)} clusters"
    return f"HAC (Newey-West), {counted(lags, 'lag')}" if kind == "HAC" else kind


@dataclass(frozen=True)
class ErrorOptions:
    """The kind of standard errors: "classical", "HC0" to "HC3", "cluster" or "HAC"."""

    kind: str = "classical"
    clusters: tuple[Name, ...] = ()
    lags: int = 0

    @classmethod
    def read(
        cls,
        training: TrainingParts,
        covariance: Any,
        cluster: Any,
        lags: Any,
        kinds: Collection[str],
    ) -> Self:
        """Check an estimator's options. `kinds` has the values of `covariance` that it allows."""
        check_choice("covariance", covariance, kinds)
        clusters = cluster_columns(cluster, training.schema.names)
        if not clusters and covariance == "cluster":
            raise GlassfitError("Clustered errors need cluster, a column of labels.", "cluster")
        if clusters and covariance not in ("classical", "cluster"):
            raise GlassfitError(
                f"Choose cluster or covariance={covariance!r}, not both. Clustered errors already "
                "allow for unequal variances, and for any correlation within a cluster."
            )
        if covariance == "HAC":
            return cls("HAC", lags=_checked_lags(lags, training.weighting.rows))
        if lags is not None:
            raise GlassfitError("lags applies only with covariance='HAC'.", "covariance")
        return cls("cluster" if clusters else covariance, clusters)

    def check_clusters(self, training: TrainingParts) -> Callable[[], None]:
        """Return a function that refuses missing labels, and warns of too few clusters.

        Call it after the fit. The labels are read during the fit's first pass, so the check needs
        no pass of its own.
        """
        checks = [_check_labels(training, name) for name in self.clusters]

        def check() -> None:
            for each in checks:
                each()

        return check

    def meat(
        self,
        training: TrainingParts,
        scores: Callable[[Part], ScoreSource],
        width: int,
        factor: float = 1.0,
        cluster_factor: ClusterFactor = "each",
    ) -> Meat:
        """Return the sandwich's meat times `factor`, and with clusters also times G / (G − 1).

        `scores` gives a part's scores times the bread, in `width` columns.
        """
        if self.kind == "HAC":
            training.remark(
                "Standard errors allow for correlation between rows up to "
                f"{counted(self.lags, 'row')} apart (Newey-West). The rows are taken to be one "
                "series, in time order and equally spaced."
            )
            return sandwich.serial_meat(training.parts.map(scores), width, self.lags, factor)
        if not self.clusters:
            return sandwich.independent_meat(training.parts.map(scores), width, factor)
        within = " and within each ".join(map(repr, self.clusters))
        training.remark(f"Standard errors allow for correlation within each {within}.")
        parts = training.parts.map(lambda part: (scores(part), self.cluster_ids(part)))
        return sandwich.clustered_meat(parts, width, len(self.clusters), factor, cluster_factor)

    def warn_of_meat(
        self,
        training: TrainingParts,
        meat: Meat,
        bread: Floats,
        names: Sequence[str],
        scale: float = 1.0,
    ) -> None:
        """Warn of clustered errors that cannot be trusted.

        `bread` has a row for each term in `names`, without the intercept. `scale` is the size that
        the meat's root has if the model's own variance is right.
        """
        for name, count, root in zip(self.clusters, meat.clusters, meat.one_way, strict=False):
            marked = sandwich.confined_estimates(bread, root, count, 1e-8 * scale)
            if confined := listing(compress(names, marked)):
                training.caution(
                    f"These terms single out one cluster of {name!r}, alone or together: "
                    f"{confined}. Their clustered standard errors are far too small, so ignore "
                    "their tests."
                )
        if meat.negative.size:
            with np.errstate(over="ignore"):
                lost = np.sum((bread @ meat.negative) ** 2, 1) > np.sum((bread @ meat.root) ** 2, 1)
            terms = f", such as {listing(compress(names, lost))}," if lost.any() else ""
            training.caution(
                f"Clustering by {listing(self.clusters)} together gives some combinations of the "
                "coefficients a negative variance, as happens with too few clusters for the number "
                f"of terms. Those{terms} get a larger standard error instead, from the nearest "
                "valid covariance, and so do predictions and contributions. Compare with "
                "clustering by one column."
            )

    def cluster_ids(self, part: Part) -> Ints:
        """Return each row's cluster in each way of clustering (rows, ways)."""
        return np.column_stack([_cluster_ids(part.table.frame[name]) for name in self.clusters])


def _checked_lags(lags: Any, rows: int) -> int:
    """Return the number of lags. The default is Newey and West's rule of thumb."""
    if lags is None:
        return min(int(4 * (rows / 100) ** (2 / 9)), rows - 1)
    check_count("lags", lags, 0)
    if lags >= rows:
        raise GlassfitError(
            f"lags must be less than the number of rows, {rows:,}, and it is {lags:,}.", "lags"
        )
    return int(lags)


def _check_labels(training: TrainingParts, name: Name) -> Callable[[], None]:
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
    if isinstance(found, pd.CategoricalIndex) and not found.hasnans:
        found = found.astype(found.categories.dtype)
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

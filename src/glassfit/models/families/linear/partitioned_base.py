"""The base of the models that can be fitted without having all their rows in one place."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from glassfit.core.columns import as_category
from glassfit.core.estimator import Estimator, Fitted, State
from glassfit.core.fingerprint import sample_hashes, usable_hashes
from glassfit.core.intake import Name, as_frame
from glassfit.core.partitioned.intake import is_partitioned, open_partitions
from glassfit.core.partitioned.training import TrainingParts
from glassfit.core.training import Training


class PartitionedModel(Estimator[State]):
    """A model whose `fit` also takes a Dask DataFrame or a Parquet folder."""

    @abstractmethod
    def _fit_parts(self, training: TrainingParts) -> State:
        """Check the parameters and fit."""

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        """Name the columns to take as categories, whatever they hold."""
        return []

    def _fit(self, training: Training) -> State:
        return self._fit_parts(TrainingParts.whole(training))

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if is_partitioned(X):
            self._result = self._fit_partitions(X, y, sample_weight)
            return self
        frame, named = as_frame(X)
        frame = frame.copy(deep=False)
        for name in self._categories(list(frame.columns), y):
            frame[name] = as_category(frame[name])
        super()._fit_rows(frame, y, sample_weight)
        self._result = replace(self._result, schema=replace(self._result.schema, named=named))
        return self

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> Fitted[State]:
        source = open_partitions(X, y, sample_weight)
        # This imports Dask, which is now known to be there.
        from glassfit.core.partitioned.learning import survey_partitions

        categories = self._categories(source.names, source.like_y)
        wanted = self._wanted_columns(source.names)
        training = survey_partitions(source, wanted, categories, self._target_type)
        schema, rows = training.schema, training.rows
        hashes = training.parts.defer(
            lambda part: sample_hashes(part.table, part.y, part.start, rows), np.append
        )
        state = self._fit_parts(training)
        weighted, remarks = sample_weight is not None, tuple(training.remarks)
        return Fitted(
            schema, training.target, rows, weighted, usable_hashes(hashes()), remarks, state
        )

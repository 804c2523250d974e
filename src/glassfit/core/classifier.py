"""The base of the models whose target is a class."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.estimator import Estimator, State
from glassfit.core.summary import Block, Grid, Note
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.target import Classes, Task


class Classifier(ClassifierMixin, Estimator[State]):  # type: ignore[misc]
    """A model of two or more classes, which explains one class for each row."""

    _task: ClassVar[Task] = "classification"
    _target_type = Classes

    @abstractmethod
    def _probabilities(self, values: Floats) -> Floats:
        """Give rows × classes for a batch of coded rows."""

    @abstractmethod
    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        """Explain, for each row, the class at the given position."""

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes as they were written, sorted. Of two, the second is the positive one."""
        return self._classes.array

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class."""
        return self._likeliest(self.predict_proba(X))

    def predict_proba(self, X: Any) -> Floats:
        """Return rows × classes of probabilities, in the order of `classes_`."""
        return self._joined(self._code(X), lambda values, _: self._probabilities(values))

    @property
    def _classes(self) -> Classes:
        target = self._fitted.target
        assert isinstance(target, Classes)
        return target

    def _likeliest(self, probabilities: Floats) -> NDArray[Any]:
        """Give each row's class, or NaN where it has no probabilities, as after log(0)."""
        labels, unknown = self.classes_[probabilities.argmax(axis=1)], np.isnan(probabilities[:, 0])
        return np.where(unknown, np.nan, labels.astype(object)) if unknown.any() else labels

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        probabilities = self._probabilities(values)
        if request.target_class is not None:
            classes = np.full(len(values), request.target_class)
        elif probabilities.shape[1] == 2:
            classes = np.ones(len(values), dtype=np.int64)
        else:
            classes = probabilities.argmax(axis=1)
        return replace(
            self._class_breakdown(values, classes, request),
            probability=probabilities[np.arange(len(values)), classes],
            target_class=self.classes_[classes].tolist(),
        )

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        assert request.target_class is not None
        return self._class_breakdown(
            values, np.full(len(values), request.target_class), request
        ).output

    def _prediction_table(self, X: Any, level: float, kind: Any) -> pd.DataFrame:
        table = self._code(X)
        probabilities = self._joined(table, lambda values, _: self._probabilities(values))
        result = pd.DataFrame(
            probabilities, table.frame.index, [f"probability_{c}" for c in self.classes_]
        )
        result.insert(0, "prediction", self._likeliest(probabilities))
        return result

    def _target_blocks(self) -> list[Block]:
        labels, shares = self._classes.labels, self._classes.shares
        blocks: list[Block] = [
            Grid(
                "Classes",
                ("class", "share of rows"),
                tuple(zip(map(str, labels), shares, strict=True)),
            )
        ]
        if len(labels) == 2:
            blocks.append(Note(f"The positive class, which explanations are of, is {labels[1]!r}."))
        return blocks

"""The base class of the models whose target is a class."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from glassfit.core.breakdown import Breakdown, Request, by_class
from glassfit.core.class_contrast import against_the_rest
from glassfit.core.estimator import Estimator, State
from glassfit.core.scales import through_link
from glassfit.core.summary import Block, Grid, Note
from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.class_labels import declared_order
from glassfit.tables.conversion import as_series, as_weights
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.target import Classes, Task


class Classifier(ClassifierMixin, Estimator[State]):  # type: ignore[misc]
    """The base class of models for two or more classes. It explains one class for each row."""

    _task: ClassVar[Task] = "classification"
    _target_type = Classes
    _knows_class_covariance: ClassVar[bool] = False

    @abstractmethod
    def _probabilities(self, values: Floats) -> Floats:
        """Return the probabilities, rows × classes, for a batch of coded rows."""

    @abstractmethod
    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        """Explain one class for each row. `classes` holds their positions."""

    def _difference_breakdown(self, values: Floats, request: Request, i: int, j: int) -> Breakdown:
        """Explain class i's score minus class j's, if `_knows_class_covariance` is set."""
        raise NotImplementedError

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels in sorted order, which is that of the columns of `predict_proba`.

        If there are two, the second is the positive class, unless `positive_class` names the first.
        """
        return self._classes.array

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to predict. A frame's columns are matched by name, an array's by position.

        Returns
        -------
        ndarray of shape (n_rows,)
            The class labels, written as they were in the training target.

        See Also
        --------
        predict_proba : The probability of every class.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_iris
        >>> iris = load_iris(as_frame=True)
        >>> model = gf.NaiveBayesClassifier().fit(iris.data, iris.target_names[iris.target])
        >>> model.predict(iris.data.iloc[[0, 100]]).tolist()
        ['setosa', 'virginica']
        """
        return self._most_probable(self.predict_proba(X))

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class for each row.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to predict. A frame's columns are matched by name, an array's by position.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, with the classes in the order of `classes_`. Each row adds up to 1.

        See Also
        --------
        predict : The most probable class.
        explain : Split a class's probability or log-odds into the contributions of the columns.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_iris
        >>> iris = load_iris(as_frame=True)
        >>> model = gf.NaiveBayesClassifier().fit(iris.data, iris.target_names[iris.target])
        >>> model.predict_proba(iris.data.iloc[[50]]).round(1)
        array([[0. , 0.8, 0.2]])
        """
        return self._joined(self._code(X), lambda values, _: self._probabilities(values))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy: the share of rows whose class is predicted correctly.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to predict. A frame's columns are matched by name, an array's by position.
        y : array-like of shape (n_rows,)
            The actual classes. A class that the training rows did not have counts as an error.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row.

        Returns
        -------
        float
            The accuracy, from 0 to 1.

        See Also
        --------
        glassfit.evaluate : Also scores the probabilities and the explanations.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> round(gf.NaiveBayesClassifier().fit(X, y).score(X, y), 2)
        0.96
        """
        probabilities = self.predict_proba(X)
        if not len(probabilities):
            raise GlassfitError("There are no rows to score.")
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(probabilities))
        actual = self._classes.positions(as_series(y, index, "The target"))
        right = (probabilities.argmax(axis=1) == actual) & ~np.isnan(probabilities[:, 0])
        return float(np.average(right, weights=as_weights(sample_weight, index)))

    def _described_target(self, training: TrainingParts, y: Any) -> Classes:
        assert isinstance(training.target, Classes)
        chosen = getattr(self, "positive_class", None)
        classes = training.target.with_positive(chosen)
        if chosen is None and len(classes.labels) == 2:
            order = classes.positions(pd.Series(declared_order(y), dtype=object))
            if order[order >= 0].tolist() == [1, 0]:
                higher, lower = classes.shown
                training.caution(
                    f"The target {classes.name!r} is ordered {lower!r} < {higher!r}, but the "
                    f"positive class is {lower!r}, the later in sorted order. Effects and odds are "
                    f"therefore those of {lower!r}. Set positive_class={higher!r} to reverse them, "
                    f"or positive_class={lower!r} to keep them."
                )
        return classes

    @property
    def _classes(self) -> Classes:
        target = self._fitted.target
        assert isinstance(target, Classes)
        return target

    def _most_probable(self, probabilities: Floats) -> NDArray[Any]:
        """Return each row's class, or NaN if its probabilities are undefined, as after log(0)."""
        labels, unknown = self.classes_[probabilities.argmax(axis=1)], np.isnan(probabilities[:, 0])
        return np.where(unknown, np.nan, labels.astype(object)) if unknown.any() else labels

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        explain = partial(self._class_breakdown, values, request=request)
        return self._with_classes(explain, request.target_class, values)

    def _by_class(
        self,
        explain: Callable[[int | None, Floats], Breakdown],
        position: int | None,
        values: Floats,
    ) -> Breakdown:
        return self._with_classes(partial(by_class, explain, values), position, values)

    def _with_classes(
        self, explain: Callable[[Ints], Breakdown], position: int | None, values: Floats
    ) -> Breakdown:
        """Choose each row's class, and add it and its probability to the explanation."""
        probabilities = self._probabilities(values)
        if position is not None:
            classes = np.full(len(values), position)
        elif probabilities.shape[1] == 2:
            classes = np.full(len(values), self._classes.positive)
        else:
            classes = probabilities.argmax(axis=1)
        return replace(
            explain(classes),
            probability=probabilities[np.arange(len(values)), classes],
            target_class=self.classes_[classes].tolist(),
        )

    def _through_link(self, part: Breakdown, values: Floats, request: Request) -> Breakdown:
        if self._scale() == "score":
            positions = {label: k for k, label in enumerate(self.classes_.tolist())}
            classes = np.array([positions[c] for c in part.target_class or ()], dtype=np.int64)

            def score(k: int, asked: Request) -> Breakdown:
                return self._class_breakdown(values, np.full(len(values), k), asked)

            difference = partial(self._difference_breakdown, values, request)
            known = difference if self._knows_class_covariance else None
            part = against_the_rest(part, classes, len(positions), request, score, known)
        return through_link(part, "probit" if self._scale() == "probit" else "log-odds")

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        assert request.target_class is not None
        classes = np.full(len(values), request.target_class)
        return self._class_breakdown(values, classes, request).output

    def _scores(self, values: Floats) -> Floats:
        if self._scale() == "probability":
            return self._probabilities(values)
        if self._scale() != "score":
            return super()._scores(values)
        requests = (Request(self._reference(), "none", k) for k in range(len(self.classes_)))
        return np.column_stack([self._explained_output(values, each) for each in requests])

    def _prediction_table(self, X: Any, level: float, kind: Any) -> pd.DataFrame:
        table = self._code(X)
        probabilities = self._joined(table, lambda values, _: self._probabilities(values))
        result = pd.DataFrame(
            probabilities, table.frame.index, [f"probability_{c}" for c in self._classes.labels]
        )
        result.insert(0, "prediction", self._most_probable(probabilities))
        return result

    def _target_blocks(self) -> list[Block]:
        labels, shares = self._classes.shown, self._classes.shares
        rows = tuple(zip(map(str, labels), shares, strict=True))
        blocks: list[Block] = [Grid("Classes", ("class", "share of rows"), rows)]
        if len(labels) == 2:
            positive = labels[self._classes.positive]
            text = f"Explanations are for the positive class, {positive!r}."
            if self._fitted.signs and self._classes.positive == 0:
                text += f" The monotone signs are for the other class, {labels[1]!r}."
            blocks.append(Note(text))
        return blocks

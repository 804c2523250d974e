"""The description of a target: the mean of a numeric target, or the labels of the classes."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.errors import GlassfitError, counted, did_you_mean, listing
from glassfit.numerics.arrays import Floats
from glassfit.tables.class_labels import label_types, rebuild_labels
from glassfit.tables.columns import UNSEEN, Categorical, Level, distinct_levels
from glassfit.tables.conversion import as_series, as_target, row_label, target_name
from glassfit.tables.formatting import shown_label
from glassfit.tables.formulas.left_side import LeftSide
from glassfit.tables.size_limits import LARGEST_TARGET, SMALLEST_TARGET

Task: TypeAlias = Literal["regression", "classification"]

MAX_CLASSES = 100


@dataclass(frozen=True)
class NumericTarget:
    """A numeric target. `counts` is set if it is the proportion of successes in a `cbind`."""

    saved_name = "Amount"

    name: str
    mean: float
    counts: LeftSide | None = None

    @classmethod
    def learn(cls, y: Any, index: "pd.Index[Any]", weights: Floats | None) -> tuple[Self, Floats]:
        """Describe the training targets, and return them as numbers."""
        name, values = as_target(y, index)
        largest = np.abs(values).max()
        if largest and not SMALLEST_TARGET <= largest <= LARGEST_TARGET:
            raise GlassfitError(
                f"The target {name!r} reaches {largest:.3g}, which is too large or too small to "
                "square accurately. Change its units, or correct the value."
            )
        return cls(name, float(np.average(values, weights=weights))), values

    def code(self, y: Any, index: "pd.Index[Any]") -> Floats:
        """Return the targets of other rows as numbers."""
        return self.counts.proportions(y, index) if self.counts else as_target(y, index)[1]


@dataclass(frozen=True)
class Classes:
    """A target's classes in sorted order, each with its share of the training rows.

    Models see a class as its position. If there are two classes, `positive` is the position of the
    one that is explained. Labels such as dates are kept as text, and `types` names their types.
    """

    saved_name = "Classes"

    name: str
    labels: tuple[Level, ...]
    shares: tuple[float, ...]
    positive: int = 1
    types: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 2 <= len(self.labels) == len(self.shares):
            raise ValueError("the classes do not match their shares")
        if self.positive not in (0, 1):
            raise ValueError("the positive class is not one of the classes")
        if self.types:
            rebuild_labels(self.labels, self.types)

    @classmethod
    def learn(cls, y: Any, index: "pd.Index[Any]", weights: Floats | None) -> tuple[Self, Floats]:
        """Describe the training targets, and return each row's class by position."""
        name = target_name(y)
        series = as_series(y, index, f"The target {name!r}")
        positions, labels = distinct_levels(series.astype(object))
        classes = cls.of(name, labels, np.bincount(positions, weights))
        examples = np.empty(len(labels), dtype=np.int64)
        examples[positions] = np.arange(len(positions))
        types = label_types(labels, series.iloc[examples].astype(object))
        return replace(classes, types=types), positions.astype(float)

    @classmethod
    def of(cls, name: str, labels: list[Level], totals: NDArray[Any], more: bool = False) -> Self:
        """Describe classes with these total weights. `more` means that the list was truncated."""
        if any(isinstance(label, float) and not label.is_integer() for label in labels):
            raise GlassfitError(
                f"Unknown label type: the target {name!r} is continuous, and a classifier needs "
                "classes. Use a regression model, or write the classes as text."
            )
        if np.count_nonzero(totals) < 2:
            raise GlassfitError(
                f"The target {name!r} has only one class, {labels[totals.argmax()]!r}, but a "
                "classifier needs at least two."
            )
        if len(labels) > MAX_CLASSES:
            raise GlassfitError(
                f"The target {name!r} has {'over ' * more}{len(labels):,} classes, and the limit "
                f"is {MAX_CLASSES}. Group them, or use a regression model if the target is numeric."
            )
        return cls(name, tuple(labels), tuple((totals / totals.sum()).tolist()))

    def with_positive(self, label: Any) -> Self:
        """Return the same classes with this one as the positive class. None changes nothing."""
        if label is None:
            return self
        if len(self.labels) > 2:
            raise GlassfitError(
                f"A positive class is one of two, but the target {self.name!r} has "
                f"{len(self.labels)} classes. To explain one of them, use target_class.",
                "positive_class",
            )
        return replace(self, positive=self.position(label, "positive_class"))

    @property
    def shown(self) -> tuple[Level, ...]:
        """The labels as they are shown to a reader, with whole numbers as integers."""
        return tuple(map(shown_label, self.labels))

    @property
    def array(self) -> NDArray[Any]:
        """The labels as an array that keeps their type."""
        if self.types:
            return rebuild_labels(self.labels, self.types)
        plain = len({type(label) for label in self.labels}) == 1 and not isinstance(
            self.labels[0], str
        )
        return np.array(self.labels, dtype=None if plain else object)

    def code(self, y: Any, index: "pd.Index[Any]") -> Floats:
        """Return the class positions of other rows. A class not seen in training is an error."""
        series = as_series(y, index, f"The target {self.name!r}")
        positions = self.positions(series)
        if len(unseen := np.flatnonzero(positions == UNSEEN)):
            raise GlassfitError(
                f"{counted(len(unseen), 'row')} of {self.name!r} cannot be scored: "
                f"{row_label(index, unseen[0])} has {str(series.iloc[unseen[0]])!r}, and the model "
                f"knows only {listing(self.labels)}."
            )
        return positions.astype(float)

    def position(self, label: Any, option: str = "target_class") -> int:
        """Return the position of one class, which may be given as text."""
        label = pd.Timestamp(label) if isinstance(label, np.datetime64) else label
        found = int(self.positions(pd.Series([label], dtype=object))[0])
        texts = [str(each) for each in self.labels]
        if found == UNSEEN and str(label) not in texts:
            raise GlassfitError(
                f"There is no class {label!r}. {did_you_mean(label, texts)}", option
            )
        return texts.index(str(label)) if found == UNSEEN else found

    def positions(self, series: "pd.Series[Any]") -> NDArray[Any]:
        """Return the position of each value's class, or `UNSEEN`."""
        return Categorical(self.name, self.labels, self.shares, 0).code(series)


Target: TypeAlias = NumericTarget | Classes

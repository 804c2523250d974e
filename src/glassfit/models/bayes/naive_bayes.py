"""Naive Bayes over numbers and categories together, explained by weights of evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.classifier import Classifier
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale
from glassfit.core.options import check_choice, checked_smoothing
from glassfit.core.summary import Block, Grid, Note
from glassfit.errors import counted, listing
from glassfit.models.bayes.distributions import Likelihood, Normal, Shares, fit_likelihood
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.formatting import format_number
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_notes import RANGE_MARGIN, RowNote
from glassfit.tables.size_limits import check_cells
from glassfit.tables.training import Training

_WORRYING_OVERLAP = 1.5
# A normal distribution's is 3, and an exponential's 9.
_WORRYING_KURTOSIS = 20
# Evidence past this many nats is cut when overlap is measured, so that no wild row decides it.
_STRONGEST = 10
_MOST_CLASSES_SHOWN, _MOST_LEVELS_SHOWN = 8, 12


@dataclass(frozen=True)
class NaiveBayesState:
    """The classes' shares, each column's likelihood, the reference row, and `_overlap`."""

    saved_name = "NaiveBayesState"

    priors: Floats
    likelihoods: tuple[Likelihood, ...]
    reference: Floats
    overlap: float

    def __post_init__(self) -> None:
        if not (self.priors.min() > 0 and np.isclose(self.priors.sum(), 1)):
            raise ValueError("the classes' shares are impossible")
        for part in (p for each in self.likelihoods for p in (each.values, each.gaps) if p):
            shape = part.means.shape if isinstance(part, Normal) else part.table.shape[1:]
            if shape != self.priors.shape:
                raise ValueError("a column's distribution does not match the classes")
        if self.reference.shape != (len(self.likelihoods),):
            raise ValueError("the reference row does not match the columns")


class NaiveBayesClassifier(Classifier[NaiveBayesState]):
    """Bayes' rule with the columns taken as independent within each class.

    A number is normal within each class, and a category has smoothed shares. Each column adds its
    weight of evidence to the log-odds of two classes, or to the score of each of more.

    Parameters
    ----------
    smoothing : float
        The number of imagined rows of each level in each class; 1 is Laplace's rule.
    two_valued : {"category", "number"}
        How to treat a numeric column that has only two values, such as 0 and 1.

    Attributes
    ----------
    classes_ : ndarray
    """

    _title = "Naive Bayes"
    _method = (
        "The model itself: a contribution is the column's weight of evidence for the class, less "
        "that of the reference row's value."
    )
    _traits = Traits(
        linear=False,
        monotone=False,
        interactions=False,
        use="a quick baseline, with few rows or many gaps",
    )
    _state_type = NaiveBayesState
    _takes_any_reference = True

    def __init__(self, *, smoothing: float = 1.0, two_valued: str = "category") -> None:
        self.smoothing = smoothing
        self.two_valued = two_valued

    def _fit(self, training: Training) -> NaiveBayesState:
        smoothing = checked_smoothing(self.smoothing, zero=False)
        check_choice("two_valued", self.two_valued, ("category", "number"))
        schema, values = training.table.schema, training.values()
        classes = training.y.astype(np.int64)
        priors, reference = np.bincount(classes) / len(classes), schema.centre
        levels = sum(len(c.levels) for c in schema.columns if isinstance(c, Categorical))
        check_cells(levels, len(priors), "The levels' shares in each class", "Group rare levels.")
        likelihoods = [Likelihood()] * len(schema.columns)
        for j in np.flatnonzero(informative_columns(training, values)):
            column, cells = schema.columns[j], values[:, j]
            likelihoods[j] = fit_likelihood(
                column, cells, classes, priors, smoothing, self.two_valued == "category"
            )
            if isinstance(column, Numeric) and isinstance(likelihoods[j].values, Shares):
                high = np.sum(cells == column.high) > np.sum(cells == column.low)
                reference[j] = column.high if high else column.low
        overlap = _overlap(schema.columns, likelihoods, priors, values, classes)
        # A ratio of variances strays from 1 by about √(2 / rows) by chance.
        if overlap > max(_WORRYING_OVERLAP, 1 + 4 * np.sqrt(2 / len(classes))):
            training.caution(
                "The columns are correlated within the classes, so naive Bayes counts the same "
                f"evidence about {overlap:.1f} times and its probabilities are overconfident. "
                "Drop columns that overlap, or use logistic regression."
            )
        _doubt_distributions(training, likelihoods, values, classes)
        return NaiveBayesState(priors, tuple(likelihoods), reference, overlap)

    def _evidence(self, values: Floats) -> Iterator[Floats]:
        """Yield rows × classes for each column; of two classes, each is against the other."""
        state, columns = self._state, self._fitted.schema.columns
        for column, likelihood, cells in zip(columns, state.likelihoods, values.T, strict=True):
            yield _contrast(likelihood.evidence(column, cells, state.priors))

    def _scores(self, values: Floats) -> Floats:
        return sum(self._evidence(values), _contrast(np.log(self._state.priors)[None, :]))

    def _probabilities(self, values: Floats) -> Floats:
        scores = self._scores(values)
        return special.expit(scores) if scores.shape[1] == 2 else special.softmax(scores, axis=1)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        reference, rows = request.reference[None, :], np.arange(len(values))
        contributions = np.column_stack(
            [
                own[rows, classes] - usual[0, classes]
                for own, usual in zip(
                    self._evidence(values), self._evidence(reference), strict=True
                )
            ]
        )
        output, base = self._scores(values)[rows, classes], self._scores(reference)[0, classes]
        return Breakdown(output, base, contributions)

    def _scale(self) -> Scale:
        return "log-odds" if len(self._state.priors) == 2 else "score"

    def _reference(self) -> Floats:
        return self._state.reference

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        columns = self._fitted.schema.columns
        for column, each, cells in zip(columns, self._state.likelihoods, values.T, strict=True):
            if isinstance(column, Numeric) and isinstance(each.values, Shares):
                margin = RANGE_MARGIN * (column.high - column.low)
                text = f"{column.name} is between the only two values seen in fitting"
                between = (cells > column.low + margin) & (cells < column.high - margin)
                yield from ((row, text) for row in np.flatnonzero(between).tolist())

    def _blocks(self) -> list[Block]:
        state, labels = self._state, self._classes.labels
        shown = np.sort(np.argsort(-state.priors, kind="stable")[:_MOST_CLASSES_SHOWN])
        numbers: list[tuple[str, ...]] = []
        levels: list[tuple[str | float, ...]] = []
        for column, each in zip(self._fitted.schema.columns, state.likelihoods, strict=True):
            if isinstance(column, Numeric) and isinstance(each.values, Normal):
                numbers.append((str(column.name), *_moments(column, each.values, shown)))
            elif isinstance(each.values, Shares):
                levels += _level_lines(column, each.values.table[:, shown])
            if each.gaps:
                levels.append((f"{column.name} is missing", *each.gaps.table[1, shown].tolist()))
        header = ("", *(str(labels[k]) for k in shown))
        which = f", for the {len(shown)} commonest classes" * (len(shown) < len(labels))
        tables = (
            ("Mean ± deviation in each class", numbers),
            ("Smoothed share of each class", levels),
        )
        return [
            *(Grid(title + which, header, tuple(lines)) for title, lines in tables if lines),
            Note(
                "Naive Bayes takes the columns as independent within a class; correlated columns "
                "make its probabilities overconfident. Here the total evidence varies "
                f"{state.overlap:.2f} times as much as independent columns' would. A missing "
                "number is not filled in: only the fact that it is missing can count."
            ),
        ]


def _contrast(scores: Floats) -> Floats:
    return scores - scores[:, ::-1] if scores.shape[1] == 2 else scores


def _doubt_distributions(
    training: Training, likelihoods: list[Likelihood], values: Floats, classes: Ints
) -> None:
    """Caution against numbers that are far from normal, and more estimates than rows."""
    heavy, estimates = [], 0
    for column, each, cells in zip(
        training.table.schema.columns, likelihoods, values.T, strict=True
    ):
        if isinstance(each.values, Shares):
            estimates += len(each.values.table) - 1
        elif isinstance(each.values, Normal) and isinstance(column, Numeric):
            estimates += 2
            if each.values.kurtosis(column, cells, classes) > _WORRYING_KURTOSIS:
                heavy.append(column.name)
    if heavy:
        training.caution(
            f"Naive Bayes takes numbers as normal, but a few far values set the spread of "
            f"{listing(heavy)}, so its probabilities may be far out. Correct those values, take "
            "logarithms, cut the column into levels, or use a GAM."
        )
    if estimates > len(classes):
        training.caution(
            f"Each class needs {estimates:,} estimates, and there are only {len(classes):,} rows, "
            "so chance adds up to evidence and the probabilities are overconfident. Leave out "
            "columns, or use RuleFit, which chooses among them."
        )


def _overlap(
    columns: tuple[Column, ...],
    likelihoods: list[Likelihood],
    priors: Floats,
    values: Floats,
    classes: Ints,
) -> float:
    """Divide the variance of the total evidence within classes by the sum of the columns' own.

    That is 1 for independent columns, and m if each is there m times.
    """
    together = apart = 0.0
    for k, prior in enumerate(priors):
        rows = values[classes == k]
        total = np.zeros((len(rows), len(priors)))
        for column, likelihood, cells in zip(columns, likelihoods, rows.T, strict=True):
            evidence = likelihood.evidence(column, cells, priors)
            lead = (evidence[:, [k]] - evidence).clip(-_STRONGEST, _STRONGEST)
            total += lead
            apart += prior * lead.var(axis=0) @ priors
        together += prior * total.var(axis=0) @ priors
    return float(together / apart) if apart > 1e-12 else 1.0


def _moments(column: Numeric, normal: Normal, shown: Ints) -> Iterator[str]:
    span, unit = column.high - column.low, "" if column.unit == "number" else " days"
    for mean, deviation in zip(normal.means[shown], normal.deviations[shown], strict=True):
        centre = describe_cell(column, column.mean + span * mean)
        yield f"{centre} ± {format_number(span * deviation, 3)}{unit}"


def _level_lines(column: Column, table: Floats) -> list[tuple[str | float, ...]]:
    if isinstance(column, Categorical):
        labels, order = column.labels, np.argsort(-np.array(column.shares), kind="stable")
    else:
        labels, order = [describe_cell(column, v) for v in (column.low, column.high)], np.arange(2)
    kept, rest = np.sort(order[:_MOST_LEVELS_SHOWN]), order[_MOST_LEVELS_SHOWN:]
    lines = [(f"{column.name} = {labels[i]}", *table[i].tolist()) for i in kept]
    if len(rest):
        others = counted(len(rest), "other level")
        lines.append((f"{column.name}: {others}", *table[rest].sum(axis=0).tolist()))
    return lines

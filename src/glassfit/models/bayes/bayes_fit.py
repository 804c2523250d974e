"""Fit naive Bayes, and warn where the table does not meet its assumptions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glassfit.core.options import check_choice, checked_smoothing
from glassfit.errors import listing
from glassfit.models.bayes.distributions import Likelihood, Normal, Proportions, fit_likelihood
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical, Column, Numeric
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.size_limits import check_cells
from glassfit.tables.training import Training

_MAX_INFLATION = 1.5
# The kurtosis of a normal distribution is 3, and that of an exponential distribution is 9.
_MAX_KURTOSIS = 20
# Log-odds are clipped here when measuring the inflation, so that one outlier cannot determine it.
_MAX_LOG_ODDS = 10


@dataclass(frozen=True)
class NaiveBayesState:
    """The class priors, the columns' likelihoods, the reference row and the variance inflation."""

    saved_name = "NaiveBayesState"

    priors: Floats
    likelihoods: tuple[Likelihood, ...]
    reference: Floats
    overlap: float  # see `_variance_inflation`

    def __post_init__(self) -> None:
        if not (self.priors.min() > 0 and np.isclose(self.priors.sum(), 1)):
            raise ValueError("the class proportions are impossible")
        for part in (p for each in self.likelihoods for p in (each.values, each.gaps) if p):
            shape = part.means.shape if isinstance(part, Normal) else part.table.shape[1:]
            if shape != self.priors.shape:
                raise ValueError("a column's distribution does not match the classes")
        if self.reference.shape != (len(self.likelihoods),):
            raise ValueError("the reference row does not match the columns")

    def evidence(self, columns: tuple[Column, ...], values: Floats) -> Iterator[Floats]:
        """Yield each column's weight of evidence, rows × classes. Two classes get log-odds."""
        for column, likelihood, cells in zip(columns, self.likelihoods, values.T, strict=True):
            yield _log_odds_if_two(likelihood.evidence(column, cells, self.priors))

    def scores(self, columns: tuple[Column, ...], values: Floats) -> Floats:
        """Return the log prior plus all the evidence, rows × classes. Two classes get log-odds."""
        return sum(self.evidence(columns, values), _log_odds_if_two(np.log(self.priors)[None]))


def _log_odds_if_two(scores: Floats) -> Floats:
    return scores - scores[:, ::-1] if scores.shape[1] == 2 else scores


def fit_naive_bayes(training: Training, smoothing: float, two_valued: str) -> NaiveBayesState:
    """Estimate each column's distribution within each class. The options are the estimator's."""
    smoothing = checked_smoothing(smoothing, zero=False)
    check_choice("two_valued", two_valued, ("category", "number"))
    columns, values = training.table.schema.columns, training.values()
    classes = training.y.astype(np.int64)
    priors, reference = np.bincount(classes) / len(classes), training.table.schema.centre
    levels = sum(len(c.levels) for c in columns if isinstance(c, Categorical))
    check_cells(levels, len(priors), "The level proportions in each class", "Group rare levels.")
    likelihoods, heavy_tailed, estimates = [Likelihood()] * len(columns), [], 0
    for j in np.flatnonzero(informative_columns(training, values)):
        column, cells = columns[j], values[:, j]
        likelihoods[j] = fit_likelihood(column, cells, classes, priors, smoothing, two_valued)
        match likelihoods[j].values, column:
            case Normal() as normal, Numeric() as numeric:
                estimates += 2
                if normal.kurtosis(numeric, cells, classes) > _MAX_KURTOSIS:
                    heavy_tailed.append(column.name)
            case Proportions(), Numeric(low=low, high=high):  # Its reference is the commoner value.
                estimates += 1
                reference[j] = high if np.sum(cells == high) > np.sum(cells == low) else low
            case Proportions(table), _:
                estimates += len(table) - 1

    inflation = _variance_inflation(columns, likelihoods, priors, values, classes)
    # By chance alone, a ratio of variances differs from 1 by about √(2 / rows).
    if inflation > max(_MAX_INFLATION, 1 + 4 * np.sqrt(2 / len(classes))):
        training.caution(
            "The columns are correlated within the classes, so naive Bayes counts the same "
            f"evidence about {inflation:.1f} times and its probabilities are overconfident. "
            "Drop some of the correlated columns, or use logistic regression."
        )
    if heavy_tailed:
        training.caution(
            "Naive Bayes assumes that numeric columns are normal, but a few outliers dominate the "
            f"variance of {listing(heavy_tailed)}, so its probabilities may be badly wrong. "
            "Correct those values, take logarithms, cut the column into levels, or use a GAM."
        )
    if estimates > len(classes):
        training.caution(
            f"Each class needs {estimates:,} estimates, and there are only {len(classes):,} rows, "
            "so the model mistakes noise for evidence and its probabilities are overconfident. "
            "Leave out some columns, or use RuleFit, which selects among them."
        )
    return NaiveBayesState(priors, tuple(likelihoods), reference, inflation)


def _variance_inflation(
    columns: tuple[Column, ...], fits: list[Likelihood], priors: Floats, values: Floats, y: Ints
) -> float:
    """Return the within-class variance of the total evidence over the sum of the columns' own.

    The ratio is 1 if the columns are independent, and m if each column is present m times.
    """
    variance_of_sum = sum_of_variances = 0.0
    for k, prior in enumerate(priors):
        rows = values[y == k]
        total = np.zeros((len(rows), len(priors)))
        for column, likelihood, cells in zip(columns, fits, rows.T, strict=True):
            evidence = likelihood.evidence(column, cells, priors)
            log_odds = (evidence[:, [k]] - evidence).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
            total += log_odds
            sum_of_variances += prior * log_odds.var(axis=0) @ priors
        variance_of_sum += prior * total.var(axis=0) @ priors
    return float(variance_of_sum / sum_of_variances) if sum_of_variances > 1e-12 else 1.0

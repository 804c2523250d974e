"""Least squares on a subset of the columns, found by an exhaustive or a stepwise search."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from glassfit.core.estimator import Traits
from glassfit.core.options import check_choice, check_count
from glassfit.core.summary import Block, Curve, Grid, Line
from glassfit.errors import counted, listing
from glassfit.models.linear.selection import selection_base as base
from glassfit.models.linear.selection.best_subsets import Criterion, Method, SubsetFit, fit_subset
from glassfit.models.linear.selection.fit_assessment import assess
from glassfit.models.linear.selection.preparation import prepare
from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.tables.conversion import Name
from glassfit.tables.training import Training

_CRITERIA = {"aic": "AIC", "bic": "BIC", "adj_r2": "adjusted R²"}
_SEARCHES = {
    "exhaustive": "An exhaustive search",
    "forward": "A forward search (adding one column at a time, which may miss the best subset)",
    "backward": "A backward search (dropping one column at a time, which may miss the best subset)",
}
# Each refit gets a small fraction of the work budget of the model's own search.
_REFIT_BUDGET = 150_000
_MAX_SIZES_LISTED = 15


@dataclass(frozen=True)
class SubsetState(base.RegularisedState):
    """A fitted subset regression, and the options that its summary describes."""

    saved_name = "SubsetState"

    fit: SubsetFit
    method: Method
    criterion: Criterion
    size: int | None


class SubsetRegression(base.SparseRegressor[SubsetState]):
    """Least squares on the best subset of the columns (best-subset or stepwise selection).

    Choose it when you want a short formula whose coefficients are not shrunk. It corresponds to
    R's `leaps::regsubsets` and `step`.

    A column is selected with all its terms. A *term* is a numeric column, a missing-value
    indicator, or a level of a category other than the first.

    Parameters
    ----------
    method : {"exhaustive", "forward", "backward"}, default="exhaustive"
        `"exhaustive"` finds the best subset exactly, by branch and bound. It can handle about 30
        columns, and raises `GlassfitError` for a table on which it would take too long. `"forward"`
        and `"backward"` add or drop one column at a time, until no step improves the criterion.
    criterion : {"bic", "aic", "adj_r2"}, default="bic"
        How subsets of different sizes are compared. BIC tends to keep the fewest columns, and
        adjusted R² the most.
    size : int or None, default=None
        An alternative to `criterion`. The search selects this number of columns, by the least
        residual sum of squares (RSS).
    resamples : int, default=30
        The number of refits on random two-thirds of the rows, for `selection_frequency_` and
        `sign_agreement_`. With 0, both are NaN. The intervals do not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
        The coefficient of each term, in the table's units.
    intercept_ : float
        The prediction when every term is zero.
    coefficients_ : DataFrame
        Each term's estimate, standard error and 95% interval. There are no p-values.
    statistics_ : dict
        R², AIC and other statistics on the training rows, and the cross-validated RMSE.
    sign_agreement_ : Series
        For each term, the share of refits in which the coefficient had the estimate's sign.
    selected_ : list
        The names of the columns that the model uses.
    selection_frequency_ : Series
        For each column, the share of refits that used it.
    best_by_size_ : DataFrame
        The best model that was found with each number of columns.
    steps_ : list
        The columns that a stepwise search added or dropped, in order.

    See Also
    --------
    LassoRegression : Selects among far more columns, and shrinks the coefficients.
    LinearRegression : Least squares on columns that you choose, with p-values.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = gf.SubsetRegression(resamples=5).fit(X, y)
    >>> model.selected_
    ['sex', 'bmi', 'bp', 's3', 's5']
    >>> model.best_by_size_[["size", "columns", "adj_r2"]].head(4).round(2)
       size        columns  adj_r2
    0     0             []    0.00
    1     1          [bmi]    0.34
    2     2      [bmi, s5]    0.46
    3     3  [bmi, bp, s5]    0.48
    """

    _title = "Subset model"
    _traits = Traits(True, True, False, "a short formula with the best few columns")
    _state_type = SubsetState

    def __init__(
        self,
        *,
        method: Method = "exhaustive",
        criterion: Criterion = "bic",
        size: int | None = None,
        resamples: int = 30,
    ) -> None:
        self.method = method
        self.criterion = criterion
        self.size = size
        self.resamples = resamples

    @property
    def best_by_size_(self) -> pd.DataFrame:
        """The best model that was found with each number of columns.

        The columns are `size`, `columns`, `rss`, `aic`, `bic`, `adj_r2` and `chosen`. An exhaustive
        search lists the models with the least RSS, and a stepwise search lists its path. If the
        chosen model wins because it has fewer category levels, its size has a second row.
        """
        fit, names = self._state.fit, self._fitted.schema.used
        table = {
            "size": fit.members.sum(axis=1),
            "columns": [[names[j] for j in np.flatnonzero(row)] for row in fit.members],
            **{statistic: getattr(fit, statistic) for statistic in ("rss", *_CRITERIA)},
            "chosen": np.arange(len(fit.members)) == fit.chosen,
        }
        return pd.DataFrame(table)

    @property
    def steps_(self) -> list[Name]:
        """The columns that a stepwise search added or dropped, in order. Empty if exhaustive."""
        return [self._fitted.schema.columns[j].name for j in self._state.fit.steps]

    def _fit(self, training: Training) -> SubsetState:
        check_choice("method", self.method, _SEARCHES)
        check_choice("criterion", self.criterion, _CRITERIA)
        check_count("resamples", self.resamples, 0)
        if self.size is not None:
            check_count("size", self.size, 0)
        table = prepare(training)
        search = partial(
            fit_subset,
            groups=table.terms.groups,
            method=self.method,
            criterion=self.criterion,
            size=self.size,
        )
        fit, refits = search(table.sample), []
        _warn_about_search(training, fit, self.method, self.size)
        quick_search = partial(search, all_sizes=False, budget=_REFIT_BUDGET, may_stop_early=True)

        def refit(sample: Sample) -> SubsetFit:
            refits.append(quick_search(sample))
            return refits[-1]

        assessment = assess(table, fit, self.resamples, refit, refit)
        _warn_about_refits(training, fit, refits)
        return SubsetState(fit, assessment, self.method, self.criterion, self.size)

    def _model_df(self) -> float:
        return int(self._state.fit.terms[self._state.fit.chosen])

    def _tuning_summary(self) -> tuple[str, list[Block]]:
        state, selected = self._state, self.selected_
        goal = _CRITERIA[state.criterion] if state.size is None else "the least squared error"
        text = (
            f"{_SEARCHES[state.method]} chose {len(selected):,} of "
            f"{counted(len(self._fitted.schema.columns), 'column')} by {goal}"
            f"{': ' * bool(selected)}{listing(selected, 20)}. The coefficients are those of least "
            "squares on the chosen columns alone."
        )
        sizes = _size_table(state, self.best_by_size_)
        return text, [sizes, _criterion_curve(state, self._fitted.rows)]


def _warn_about_search(
    training: Training, fit: SubsetFit, method: Method, size: int | None
) -> None:
    if fit.saturated:
        penalty = " The criterion had an extra penalty for each term." * (size is None)
        start = " The search started from the end of a forward search." * (method == "backward")
        training.caution(
            "The table has too many terms for its rows, so some will seem to help by chance. A "
            f"subset was therefore limited to {counted(fit.max_terms, 'term')}.{penalty}{start}"
        )
    if size is not None and len(fit.selected) < size:
        training.caution(
            f"The model has {counted(len(fit.selected), 'column')}, not {size:,}, because no other "
            "column that improves the fit could be added."
        )
    if not fit.proven:
        training.caution(
            "The chosen subset is the best overall, but the search for the best subset of every "
            "other size was too large to finish. For those sizes, the best found are listed."
        )


def _warn_about_refits(training: Training, fit: SubsetFit, refits: list[SubsetFit]) -> None:
    if stopped := sum(not refit.proven for refit in refits):
        training.remark(
            f"To save time, {stopped:,} of the {len(refits):,} refits for the selection "
            "frequencies and the prediction intervals stopped their search early, and used the "
            "best subset found so far. The model's own search was complete."
        )
    if not fit.saturated and any(refit.saturated for refit in refits):
        training.caution(
            "There are only a few more rows than terms, so the search tends to keep too many. The "
            "refits had fewer rows and had to be stricter, so the selection frequencies and the "
            "error on held-out rows may be optimistic. The lasso suits such a table better."
        )


def _size_table(state: SubsetState, models: pd.DataFrame) -> Grid:
    """Return the summary's table of the best model of each size, near the chosen size."""
    first = max(0, min(state.fit.chosen + 5, len(models)) - _MAX_SIZES_LISTED)
    rows = tuple(
        (row["size"], row["rss"], row[state.criterion], change + " (chosen)" * row["chosen"])
        for row, change in zip(models.to_dict("records"), _changes(models), strict=True)
    )[first : first + _MAX_SIZES_LISTED]
    header = ("size", "RSS", _CRITERIA[state.criterion], "change from the row above")
    return Grid("The best model found of each size", header, rows)


def _changes(models: pd.DataFrame) -> list[str]:
    """Describe how each model's columns differ from those of the model before it."""
    subsets: list[list[Name]] = [[], *models["columns"]]
    return [
        ", ".join(
            [f"+{name}" for name in after if name not in before]
            + [f"−{name}" for name in before if name not in after]
        )
        or "intercept only"
        for before, after in pairwise(subsets)
    ]


def _criterion_curve(state: SubsetState, rows: int) -> Curve:
    """Return the plot of the criterion against the number of columns."""
    fit, name, maximise = state.fit, _CRITERIA[state.criterion], state.criterion == "adj_r2"
    scores = {name: getattr(fit, state.criterion)}
    if fit.saturated and state.size is None:
        extra = fit.surcharge * fit.terms
        penalised = scores[name] + extra
        if maximise:
            penalised = 1 - (1 - fit.adj_r2) * np.exp(extra / rows)
        scores = {"with the extra penalty": penalised, **scores}
    best = pd.DataFrame(scores).groupby(fit.members.sum(axis=1)).agg("max" if maximise else "min")
    return Curve(
        "criterion",
        f"The best {name} found for each size",
        "columns",
        f"{name} ({'higher' if maximise else 'lower'} is better)",
        best.index.to_numpy(float),
        tuple(Line(label, best[label].to_numpy()) for label in scores),
        len(fit.selected),
        discrete=True,
    )

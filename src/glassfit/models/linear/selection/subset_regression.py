"""Least squares on a subset of the columns, found by exhaustive or greedy search."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from glassfit.core.estimator import Traits
from glassfit.core.options import check_choice, check_count
from glassfit.core.summary import Curve, Grid, Line
from glassfit.errors import GlassfitError, counted, listing
from glassfit.models.linear.selection.best_subsets import (
    Criterion,
    Method,
    SearchTooLargeError,
    SubsetFit,
    fit_subset,
)
from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.selection_base import (
    RESAMPLES,
    ResampledState,
    SelectingModel,
)
from glassfit.models.linear.selection.selection_fit import Preparation
from glassfit.tables.conversion import Name
from glassfit.tables.training import Training

_CRITERIA = {"aic": "AIC", "bic": "BIC", "adj_r2": "adjusted R²"}
_SEARCHES = {
    "exhaustive": "An exhaustive search",
    "forward": "A forward search (one column in at a time, so it may miss the best subset)",
    "backward": "A backward search (one column out at a time, so it may miss the best subset)",
}
# A refit may take a small part of the work that the model's own search may.
_REFIT_BUDGET = 150_000
_MOST_SIZES_LISTED = 15


@dataclass(frozen=True)
class SubsetState(ResampledState):
    saved_name = "SubsetState"

    fit: SubsetFit
    method: Method
    criterion: Criterion
    size: int | None


class SubsetRegression(SelectingModel[SubsetState]):
    """Least squares on the best subset of the columns. A categorical enters whole.

    Parameters
    ----------
    method : {"exhaustive", "forward", "backward"}
        An exhaustive search is exact, by branch and bound, and refuses a table that it cannot
        finish. The others add or drop one column at a time until no step helps, as R's ``step``.
    criterion : {"bic", "aic", "adj_r2"}
        What chooses among sizes. From left to right they keep more columns.
    size : int, optional
        Instead of a criterion: take this many columns, with the least residual sum of squares.
    resamples : int
        The number of refits behind `selection_frequency_` and `sign_agreement_`.

    Attributes
    ----------
    coefficients_, statistics_, selected_, selection_frequency_, sign_agreement_, best_by_size_,
    steps_
    """

    _title = "Subset model"
    _traits = Traits(True, True, False, "the few columns that suffice")
    _state_type = SubsetState

    def __init__(
        self,
        *,
        method: Method = "exhaustive",
        criterion: Criterion = "bic",
        size: int | None = None,
        resamples: int = RESAMPLES,
    ) -> None:
        self.method = method
        self.criterion = criterion
        self.size = size
        self.resamples = resamples

    @property
    def best_by_size_(self) -> pd.DataFrame:
        """The best model found of each `size`: `columns`, `rss`, `aic`, `bic`, `adj_r2`, `chosen`.

        Best means the least RSS, or for a greedy search the model on its path. The chosen model
        has a second row of its size if it wins by having fewer levels.
        """
        fit, names = self._state.fit, self._fitted.schema.used
        table = {
            "size": fit.members.sum(axis=1),
            "columns": [[names[j] for j in np.flatnonzero(row)] for row in fit.members],
            **{figure: getattr(fit, figure) for figure in ("rss", *_CRITERIA)},
            "chosen": np.arange(len(fit.members)) == fit.chosen,
        }
        return pd.DataFrame(table)

    @property
    def steps_(self) -> list[Name]:
        """The columns that a greedy search added or dropped, in order; none if exhaustive."""
        return [self._fitted.schema.columns[j].name for j in self._state.fit.steps]

    def _fit(self, training: Training) -> SubsetState:
        check_choice("method", self.method, _SEARCHES)
        check_choice("criterion", self.criterion, _CRITERIA)
        check_count("resamples", self.resamples, 0)
        if self.size is not None:
            check_count("size", self.size, 0)
        prepared = Preparation(training)
        search = partial(
            fit_subset,
            groups=prepared.groups,
            method=self.method,
            criterion=self.criterion,
            size=self.size,
        )
        try:
            fit = search(prepared.sample)
        except SearchTooLargeError as error:
            raise GlassfitError(
                f"On this table {error} to finish. Set method='forward' or method='backward', "
                "which take one column at a time, or use the lasso.",
                "method",
            ) from None
        self._caution(training, fit)
        refits = []

        def refit(part: Sample) -> SubsetFit:
            refits.append(search(part, trace=False, budget=_REFIT_BUDGET, settle=True))
            return refits[-1]

        assessment = prepared.assess(fit, self.resamples, refit, refit)
        if shortened := sum(not found.proven for found in refits):
            training.remark(
                f"To save time, {shortened:,} of the {len(refits):,} refits behind the selection "
                "frequencies and the prediction intervals took the best subset of a shortened "
                "search. The model's own search was complete."
            )
        if not fit.saturated and any(found.saturated for found in refits):
            training.caution(
                "There are few more rows than terms, so the search tends to keep too many. Its "
                "refits on fewer rows had to be stricter, so the selection frequencies and the "
                "error on rows left out may flatter this model. The lasso suits such a table."
            )
        return SubsetState(fit, assessment, self.method, self.criterion, self.size)

    def _caution(self, training: Training, fit: SubsetFit) -> None:
        if fit.saturated:
            charge = ", and each paid a surcharge on top of the criterion" * (self.size is None)
            start = " The search began where a forward one ends." * (self.method == "backward")
            training.caution(
                "Among more terms than the rows can support, some always seem to help. So a subset "
                f"could have at most {counted(fit.max_terms, 'term')}{charge}.{start}"
            )
        if self.size is not None and len(fit.selected) < self.size:
            training.caution(
                f"The model has {counted(len(fit.selected), 'column')}, not {self.size:,}: no "
                "more could be added that improve the fit."
            )
        if not fit.proven:
            training.caution(
                "The chosen subset is the best of all, but the search for the best of every other "
                "size was too large to finish. Those listed are the best that it found."
            )

    def _complexity(self) -> float:
        return int(self._state.fit.terms[self._state.fit.chosen])

    def _tuning(self) -> tuple[str, list[Grid | Curve]]:
        state, table, selected = self._state, self.best_by_size_, self.selected_
        criterion = _CRITERIA[state.criterion]
        goal = criterion if state.size is None else "the least squared error for that size"
        how = (
            f"{_SEARCHES[state.method]} chose {len(selected):,} of "
            f"{counted(len(self._fitted.schema.columns), 'column')} by {goal}"
            f"{': ' * bool(selected)}{listing(selected, 20)}. The weights are those of least "
            "squares on the chosen columns alone."
        )
        first = max(0, min(state.fit.chosen + 5, len(table)) - _MOST_SIZES_LISTED)
        rows = tuple(
            (row["size"], row["rss"], row[state.criterion], change + " (chosen)" * row["chosen"])
            for row, change in zip(table.to_dict("records"), _changes(table), strict=True)
        )[first : first + _MOST_SIZES_LISTED]
        header = ("size", "RSS", criterion, "change from the row above")
        return how, [Grid("The best model found of each size", header, rows), self._curve()]

    def _curve(self) -> Curve:
        state, fit = self._state, self._state.fit
        name, rises = _CRITERIA[state.criterion], state.criterion == "adj_r2"
        figures = {name: getattr(fit, state.criterion)}
        if fit.saturated and state.size is None:
            extra = fit.surcharge * fit.terms
            charged = figures[name] + extra
            if rises:
                charged = 1 - (1 - fit.adj_r2) * np.exp(extra / self._fitted.rows)
            figures = {"with the surcharge": charged, **figures}
        best = pd.DataFrame(figures).groupby(fit.members.sum(axis=1)).agg("max" if rises else "min")
        return Curve(
            "criterion",
            f"The best {name} found for each size",
            "columns",
            f"{name} ({'higher' if rises else 'lower'} is better)",
            best.index.to_numpy(float),
            tuple(Line(label, best[label].to_numpy()) for label in figures),
            len(fit.selected),
            discrete=True,
        )


def _changes(table: pd.DataFrame) -> list[str]:
    """Say how each model's columns differ from those in the row above."""
    subsets: list[list[Name]] = [[], *table["columns"]]
    return [
        ", ".join(
            [f"+{name}" for name in after if name not in before]
            + [f"−{name}" for name in before if name not in after]
        )
        or "intercept only"
        for before, after in pairwise(subsets)
    ]

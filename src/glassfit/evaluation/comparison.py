"""Several models on the same rows and folds, and the simplest that does as well as the best."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv

from glassfit.core.options import check_count
from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, GlassfitWarning, counted, warn
from glassfit.evaluation.held_out import Split, cross_validate, random_splits, tested_rows
from glassfit.evaluation.outcomes import Amounts, Choices, HeldOut
from glassfit.models import registry
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.paired_test import ALWAYS_TIES, NEVER_TIES, paired_difference
from glassfit.numerics.progress import stage
from glassfit.tables.conversion import as_frame
from glassfit.tables.formatting import blank_gaps
from glassfit.tables.row_order import copy_ids
from glassfit.tables.schema_inference import infer_table
from glassfit.tables.target import Amount, Classes, Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """The result of `compare`.

    Attributes
    ----------
    table : DataFrame
        A row for each model and for guessing, best first: `rmse` and `coverage`, or `log_loss` and
        `accuracy`; the first's `difference` from the best, with 95% `lower` and `upper` bounds;
        whether it `ties` with the best, and the `seconds` that a fold took.
    best, simplest : str
        The model with the least error, and the simplest of those that tie with it.
    predictions : DataFrame
        Each model's prediction for each row while that row was held out.
    failures : dict
        Why, for any model that could not be fitted.
    """

    table: pd.DataFrame
    best: str
    simplest: str
    predictions: pd.DataFrame
    failures: dict[str, str]
    _title: str
    _cautions: tuple[str, ...]

    def plot(self) -> "Figure":
        """Draw each model's error, with the interval of its difference from the best."""
        from glassfit.display.score_plots import plot_comparison

        return plot_comparison(self)

    def _summary(self) -> Summary:
        shown = self.table.assign(
            ties=np.where(self.table["ties"], "yes", "no"), seconds=self.table["seconds"].round(2)
        )
        cells = blank_gaps(shown)
        verdict = f"{self.best} has the least error"
        verdict += (
            "."
            if self.simplest == self.best
            else f", and {self.simplest} ties with it and is simpler."
        )
        blocks: list[Block] = [
            Note(verdict),
            Grid("Held-out error", ("model", *cells), tuple(cells.itertuples(name=None))),
            Note(
                "lower and upper bound the difference from the best, at 95%. A model ties if they "
                f"include zero and it is within {NEVER_TIES:.0%} of the best, or in any case "
                f"within {ALWAYS_TIES:.0%}."
            ),
            *(Note(text, caution=True) for text in self._cautions),
        ]
        return Summary(self._title, tuple(blocks))


def compare(models: Mapping[str, Any] | Sequence[Any], X: Any, y: Any, cv: Any = 5) -> Comparison:
    """Cross-validate models on the same folds, with all preprocessing and tuning inside each fold.

    Parameters
    ----------
    models : mapping of names to models, or a list of models
        glassfit's, or scikit-learn's. They are copied, and stay as they are.
    X, y
        The whole table.
    cv : int, scikit-learn splitter, or iterable of (train, test) positions
        A number makes that many random folds, with copies of a row kept together. Rows that are
        ordered in time or grouped need a splitter that knows it.
    """
    named = _named(models)
    frame, _ = as_frame(X)
    kinds = {is_classifier(model) for model in named.values()}
    if len(kinds) > 1:
        raise GlassfitError("The models must be all classifiers or all regressors.")
    target, actual = (Classes if kinds.pop() else Amount).learn(y, frame.index, None)
    values = infer_table(frame, True, list(frame.columns), actual, None)[0].values()
    splits = _splits(cv, frame, values, target, actual)
    results, seconds, failures, cautions = {}, {}, {}, []
    for name, model in named.items():
        start = time.perf_counter()
        with stage(name), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                results[name] = _finite(cross_validate(model, frame, target, actual, splits))
            except ValueError as error:
                failures[name] = str(error)
                warnings.warn(
                    f"It could not be fitted, and is left out: {error}", GlassfitWarning, 1
                )
        seconds[name] = (time.perf_counter() - start) / len(splits)
        cautions += _condensed(
            name, [str(w.message) for w in caught if issubclass(w.category, UserWarning)]
        )
    if not results:
        raise GlassfitError(
            " ".join(["No model could be fitted.", *(f"{k}: {v}" for k, v in failures.items())])
        )

    tested = tested_rows(splits)
    best = min(results, key=lambda name: results[name].losses.mean())
    baseline = results[best].guessing
    table = _table(
        results | {baseline: results[best].guessed}, best, splits, copy_ids(values, actual)[tested]
    )
    tied = [name for name in results if table.loc[name, "ties"]]
    simplest = min(
        tied, key=lambda name: (registry.complexity(type(named[name])), results[name].losses.mean())
    )
    if table.loc[baseline, "ties"]:
        cautions.append("No model is clearly better than guessing.")
    for text in cautions:
        warn(text)
    predictions = pd.DataFrame(
        {name: result.to_frame()["prediction"].to_numpy() for name, result in results.items()},
        tested,
    )
    return Comparison(
        table.assign(seconds=pd.Series(seconds)),
        best,
        simplest,
        predictions.set_axis(frame.index[predictions.index]),
        failures,
        f"Comparison for {target.name} on {len(frame):,} rows in {counted(len(splits), 'fold')}",
        tuple(cautions),
    )


def _named(models: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    if not isinstance(models, Mapping | list | tuple):
        raise GlassfitError("models must be a mapping of names to models, or a list of models.")
    pairs = (
        models.items()
        if isinstance(models, Mapping)
        else ((repr(model), model) for model in models)
    )
    named = {str(name): model for name, model in pairs}
    if not named or len(named) < len(models) or {Amounts.guessing, Choices.guessing} & set(named):
        raise GlassfitError("Give at least one model, each under a name of its own.")
    return named


def _splits(cv: Any, frame: pd.DataFrame, values: Floats, target: Target, y: Floats) -> list[Split]:
    if isinstance(cv, Integral):
        check_count("cv", cv, least=2)
        return random_splits(values, target, y, int(cv))
    return [(np.asarray(train), np.asarray(test)) for train, test in check_cv(cv).split(frame, y)]


def _finite(result: HeldOut) -> HeldOut:
    if not np.isfinite(result.losses).all():
        raise GlassfitError("Some of its predictions are not finite.")
    return result


def _condensed(name: str, messages: list[str]) -> list[str]:
    """Folds repeat a warning with other counts and values; keep one of each, by its opening."""
    return [f"{name}: {text}" for text in {text[:30]: text for text in messages}.values()]


def _table(
    results: dict[str, HeldOut], best: str, splits: list[Split], copies: Ints
) -> pd.DataFrame:
    # The folds' fits share most of their rows, so their errors move together. This is Nadeau and
    # Bengio's correction of the variance.
    inflation = 1 + sum(len(test) / len(train) for train, test in splits)
    rows = {}
    for name, result in results.items():
        gap = paired_difference(
            result.losses,
            results[best].losses,
            root=result.root,
            groups=copies,
            inflation=inflation,
        )
        rows[name] = result.scores | {
            "difference": gap.estimate,
            "lower": gap.lower,
            "upper": gap.upper,
            "ties": gap.ties,
        }
    return pd.DataFrame.from_dict(rows, orient="index").sort_values("difference", kind="stable")

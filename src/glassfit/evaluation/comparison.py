"""`compare`: cross-validate several models, and find the simplest that ties with the best."""

import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from glassfit.core.fitted_model import is_glassfit_model
from glassfit.core.folds import Folds
from glassfit.core.options import check_count
from glassfit.core.response import ResponseOptions
from glassfit.core.summary import Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, counted, warn
from glassfit.evaluation.held_out import cross_validate, error_difference, random_folds
from glassfit.evaluation.predictions import ClassPredictions, NumericPredictions, Predictions
from glassfit.models import registry
from glassfit.numerics.arrays import Ints
from glassfit.numerics.paired_test import ALWAYS_TIES, NEVER_TIES
from glassfit.numerics.progress import stage
from glassfit.tables.conversion import as_frame, as_weights
from glassfit.tables.formatting import blank_missing
from glassfit.tables.row_order import observation_ids
from glassfit.tables.schema_inference import infer_table
from glassfit.tables.target import Classes, NumericTarget

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """The result of `compare`. It prints as a verdict and a table.

    Attributes
    ----------
    table : DataFrame
        One row for each model and one for a baseline that ignores the columns, best first. The
        scores are `rmse` and `coverage`, or `log_loss` and `accuracy`. `difference` is the first
        score minus the best model's, and `lower` and `upper` are its 95% confidence interval.
        `ties` is whether the model does about as well as the best. `seconds` is the time per fold.
    best : str
        The name of the model with the smallest error.
    simplest : str
        The name of the simplest model that ties with the best.
    predictions : DataFrame
        Each model's prediction for each row, made while that row was held out.
    failures : dict of str to str
        The error message of each model that could not be fitted.

    See Also
    --------
    compare : Computes this result.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = gf.compare({"linear": gf.LinearRegression()}, X, y, cv=3)
    >>> result.table["ties"].to_dict()
    {'linear': True, 'guess the mean': False}
    >>> result.predictions.shape
    (442, 1)
    """

    table: pd.DataFrame
    best: str
    simplest: str
    predictions: pd.DataFrame
    failures: dict[str, str]
    _title: str
    _warnings: tuple[str, ...]

    def plot(self) -> "Figure":
        """Draw each model's error, with the confidence interval of its difference from the best.

        Returns
        -------
        matplotlib.figure.Figure
            A bar for each model. Those that tie with the best are blue.

        See Also
        --------
        Evaluation.plot : The scores of one model in more detail.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> figure = gf.compare({"linear": gf.LinearRegression()}, X, y, cv=3).plot()
        >>> figure.get_suptitle()
        'Blue models tie with the best. The simplest of them is linear.'
        """
        from glassfit.display.score_plots import plot_comparison

        return plot_comparison(self)

    def _summary(self) -> Summary:
        ties = np.where(self.table["ties"], "yes", "no")
        cells = blank_missing(self.table.round({"seconds": 2}).assign(ties=ties))
        verdict = f"{self.best} has the least error."
        if self.simplest != self.best:
            verdict += f" {self.simplest} ties with it, and is simpler to explain."
        grid = Grid("Held-out error", ("model", *cells), tuple(cells.itertuples(name=None)))
        legend = Note(
            "lower and upper are the 95% confidence interval of the difference from the best. A "
            f"model ties with the best if its error is within {ALWAYS_TIES:.0%} of the best, or if "
            f"it is within {NEVER_TIES:.0%} and that interval includes zero."
        )
        cautions = (Note(text, caution=True) for text in self._warnings)
        return Summary(self._title, (Note(verdict), grid, legend, *cautions))


def compare(models: Mapping[str, Any] | Sequence[Any], X: Any, y: Any, cv: Any = 5) -> Comparison:
    """Cross-validate several models on the same folds.

    All preprocessing and tuning is done again inside each fold. A model that cannot be fitted is
    left out with a warning.

    Parameters
    ----------
    models : mapping of str to estimator, or list of estimators
        Models from glassfit or scikit-learn, either all regressors or all classifiers. They are
        cloned, so the originals do not change. In a list, each is named by its `repr`.
    X : DataFrame or array of shape (rows, columns)
        The whole table, without the target.
    y : array of shape (rows,)
        The target.
    cv : int, scikit-learn splitter, or iterable of (train, test) positions, default=5
        A number makes that many random folds, which are stratified for classes and keep duplicate
        rows together. If a model has a `cluster`, each of its groups is kept in one fold instead.
        Rows that are ordered in time need folds that respect that.

    Returns
    -------
    Comparison
        The table of scores, the best model, and the simplest model that ties with it.

    See Also
    --------
    evaluate : Score one fitted model and its explanations on test rows.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> models = {"linear": gf.LinearRegression(), "nearest": KNeighborsRegressor(3)}
    >>> result = gf.compare(models, X, y, cv=3)
    >>> list(result.table.index)
    ['linear', 'nearest', 'guess the mean']
    >>> result.simplest
    'linear'
    """
    return compare_weighted(models, X, y, cv, None)


def compare_weighted(
    models: Mapping[str, Any] | Sequence[Any], X: Any, y: Any, cv: Any, sample_weight: Any
) -> Comparison:
    """Do what `compare` does, and pass any weights to the fits. The scores are not weighted."""
    named = _by_name(models)
    frame, _ = as_frame(X)
    weights, groups = as_weights(sample_weight, frame.index), _groups(named.values(), frame)
    kinds = {is_classifier(model) for model in named.values()}
    if len(kinds) > 1:
        raise GlassfitError("The models must be all classifiers or all regressors.")
    target, actual = (Classes if kinds.pop() else NumericTarget).learn(y, frame.index, None)
    values = infer_table(frame, True, list(frame.columns), actual, None)[0].values()
    if isinstance(cv, Integral):
        check_count("cv", cv, least=2)
        if groups is None:
            folds = random_folds(values, target, actual, int(cv))
        else:
            folds = Folds.by_group(groups, int(cv))
    else:
        folds = Folds.from_splitter(cv, frame, actual)

    results, seconds, failures, texts = {}, {}, {}, []
    for name, model in named.items():
        start = time.perf_counter()
        with stage(name), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                results[name] = _finite(
                    cross_validate(model, frame, target, actual, folds, weights)
                )
            except ValueError as error:
                failures[name] = str(error)
                warn(f"It could not be fitted, and is left out: {error}")
        seconds[name] = (time.perf_counter() - start) / len(folds)
        texts += [f"{name}: {text}" for text in _distinct_messages(caught)]
    if not results:
        reasons = " ".join(f"{name}: {reason}" for name, reason in failures.items())
        raise GlassfitError(f"No model could be fitted. {reasons}")

    tested = np.sort(folds.test_rows)
    loss = {name: result.losses.mean() for name, result in results.items()}
    best = min(results, key=lambda name: loss[name])
    baseline = results[best].baseline_name
    duplicates = (observation_ids(values, actual) if groups is None else groups)[tested]
    table = _score_table(results | {baseline: results[best].baseline}, best, folds, duplicates)
    tied = [name for name in results if table.loc[name, "ties"]]
    simplest = min(tied, key=lambda name: (registry.complexity(type(named[name])), loss[name]))
    if table.loc[baseline, "ties"]:
        texts.append("No model is clearly better than guessing.")
    if weights is not None:
        texts.append("The fits used the weights, but the scores give every row the weight 1.")
    for text in texts:
        warn(text)
    predicted = {name: result.to_frame()["prediction"] for name, result in results.items()}
    predictions = pd.DataFrame(predicted).set_axis(frame.index[tested])
    title = f"Comparison for {target.name} on {len(frame):,} rows in {counted(len(folds), 'fold')}"
    table["seconds"] = pd.Series(seconds)
    return Comparison(table, best, simplest, predictions, failures, title, tuple(texts))


def _by_name(models: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    elif isinstance(models, list | tuple):
        named = {repr(model): model for model in models}
    else:
        raise GlassfitError("models must be a mapping of names to models, or a list of models.")
    reserved = {NumericPredictions.baseline_name, ClassPredictions.baseline_name}
    if not named or len(named) < len(models) or reserved & set(named):
        raise GlassfitError("Give at least one model, and give each model a different name.")
    return named


def _groups(models: Iterable[Any], frame: pd.DataFrame) -> Ints | None:
    """Return each row's group, by the first `cluster` option that divides the table."""
    for model in filter(is_glassfit_model, models):
        options = ResponseOptions(cluster=model.get_params().get("cluster"))
        with suppress(GlassfitError):  # the model's own fit reports a wrong option
            groups = options.row_groups(frame, list(frame.columns))
            if groups is not None and groups.any():
                return groups
    return None


def _finite(result: Predictions) -> Predictions:
    if not np.isfinite(result.losses).all():
        raise GlassfitError("Some of its predictions are not finite.")
    return result


def _distinct_messages(caught: list[warnings.WarningMessage]) -> list[str]:
    """Return one warning of each kind, judged by its start, since the details differ by fold."""
    texts = (str(each.message) for each in caught if issubclass(each.category, UserWarning))
    return list({text[:30]: text for text in texts}.values())


def _score_table(
    results: dict[str, Predictions], best: str, folds: Folds, duplicates: Ints
) -> pd.DataFrame:
    """Return each model's scores and its paired difference from the best, smallest error first."""
    rows = {
        name: result.scores | asdict(error_difference(result, results[best], folds, duplicates))
        for name, result in results.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename(columns={"estimate": "difference"})
    return table.sort_values("difference", kind="stable")

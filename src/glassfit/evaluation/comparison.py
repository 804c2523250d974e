"""`compare`: cross-validate several models, and find the simplest that ties with the best."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from glassfit.core.fitted_model import is_glassfit_model
from glassfit.core.folds import Folds
from glassfit.core.options import check_choice, check_count
from glassfit.errors import GlassfitError, counted, warn
from glassfit.evaluation import metrics
from glassfit.evaluation.comparison_result import Comparison
from glassfit.evaluation.held_out import cross_validate, final_step
from glassfit.evaluation.predictions import ClassPredictions, NumericPredictions, Predictions
from glassfit.evaluation.row_labels import as_labels
from glassfit.evaluation.scored_rows import scored_rows
from glassfit.evaluation.splitting import Splitting
from glassfit.models import registry
from glassfit.models.glm.separation_messages import SEPARATION
from glassfit.numerics.arrays import Floats
from glassfit.numerics.likelihoods import Gaussian
from glassfit.numerics.progress import stage
from glassfit.tables.column_statistics import MAX_SHRUNKEN_LEVELS
from glassfit.tables.conversion import Name, as_frame, as_weights
from glassfit.tables.group_labels import group_numbers
from glassfit.tables.row_groups import NOT_INDEPENDENT
from glassfit.tables.schema import find_columns
from glassfit.tables.schema_inference import infer_table
from glassfit.tables.target import Classes, NumericTarget, Target


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    metric: str | None = None,
) -> Comparison:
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
        rows together, unless the rows have groups or times. A splitter is given the groups.
    groups : column name, or array of shape (rows,), default=None
        Each row's group, such as its customer. A group is held out as a whole, and a column named
        here is not a feature. The default is a model's `cluster`. Without one, groups of rows that
        share most of their values are detected, with a warning.
    time : column name, or array of shape (rows,), default=None
        Each row's date or period. The rows are cut into `cv + 1` periods, and each but the first is
        predicted from those before it. A column named here remains a feature.
    sample_weight : array of shape (rows,), default=None
        Weights for the fits and for the scores.
    metric : str, default=None
        The score that ranks the models: "rmse" (the default), "mae", "median_absolute_error",
        "deviance" or "interval_score" for a numeric target, and "log_loss" (the default),
        "accuracy", "auc", "ks", "average_precision", "brier" or "calibration_error" for classes.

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
    named = _by_name(models)
    steps = [final_step(model)[0] for model in named.values()]
    if isinstance(cv, Integral):  # other folds may refer to the rows by position
        X, y, sample_weight, groups, time = scored_rows(steps, X, y, sample_weight, groups, time)
    frame = as_frame(X)[0]
    weights = as_weights(sample_weight, frame.index)
    splitting, frame = _read_rows(named.values(), frame, y, weights, groups, time)
    names = _score_names(splitting.target, metric)
    folds = _make_folds(cv, splitting, frame)
    results, seconds, failures, caught = _run(named, frame, splitting, folds, weights)

    tested = np.sort(folds.test_rows)
    units, notes = splitting.units()[tested], [splitting.describe()] * isinstance(cv, Integral)
    results = {name: replace(result, groups=units) for name, result in results.items()}
    if metric == "deviance":
        results, note = _with_one_family(results)
        notes.append(note)
    table, best = _score_table(results, names, folds)
    separated = {name for name in results if any(map(SEPARATION.match, caught[name]))}
    simplest = min(
        (name for name in table.index[table["ties"]] if name in results),
        key=lambda name: (name in separated, registry.complexity(type(final_step(named[name])[0]))),
        default=best,
    )
    texts = splitting.warnings(folds)
    texts += [f"{name}: {text}" for name, messages in caught.items() for text in messages]
    # Guessing the shares is well calibrated, so tying with it on that score is no fault.
    if table.loc[results[best].baseline_name, "ties"] and metric != "calibration_error":
        texts.append("No model is clearly better than guessing.")
    for text in texts:
        warn(text)
    predicted = {name: result.to_frame()["prediction"] for name, result in results.items()}
    predictions = pd.DataFrame(predicted).set_axis(frame.index[tested])
    title = f"Comparison for {splitting.target.name} on {len(frame):,} rows in "
    title += counted(len(folds), "fold")
    table["seconds"] = pd.Series(seconds)
    if "median_absolute_error" in table.columns[1:]:  # the columns of version 0.1 keep their places
        table["median_absolute_error"] = table.pop("median_absolute_error")
    notes = [*filter(None, notes), *["The scores are weighted."] * (weights is not None)]
    return Comparison(
        table, best, simplest, predictions, failures, title, tuple(texts), tuple(notes)
    )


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


def _read_rows(
    models: Iterable[Any],
    frame: pd.DataFrame,
    y: Any,
    weights: Floats | None,
    groups: Any,
    time: Any,
) -> tuple[Splitting, pd.DataFrame]:
    """Return how the rows are to be held out, and the table that the models are given."""
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        raise GlassfitError(
            "y must be one column. For successes and failures, pass the proportions as y and the "
            "numbers of trials as sample_weight."
        )
    kinds = {is_classifier(model) for model in models}
    if len(kinds) > 1:
        raise GlassfitError("The models must be all classifiers or all regressors.")
    target, actual = (Classes if kinds.pop() else NumericTarget).learn(y, frame.index, weights)
    steps = [final_step(model)[0] for model in models]
    options = [step.get_params() for step in steps if is_glassfit_model(step)]
    if isinstance(target, Classes):
        chosen = (each.get("positive_class") for each in options)
        with suppress(GlassfitError):  # the model's own fit reports a wrong option
            target = target.with_positive(next((c for c in chosen if c is not None), None))
    names: list[Name] = list(frame.columns)
    clusters: list[Name] = []
    for cluster in (each.get("cluster") for each in options):
        with suppress(GlassfitError):
            for name in [] if cluster is None else np.atleast_1d(np.array(cluster, object)):
                clusters += find_columns(name, names, "cluster")
    table = infer_table(frame, True, names, actual, None, MAX_SHRUNKEN_LEVELS)[0]
    numbers = next((n for name in clusters if (n := group_numbers(frame[name])).any()), None)
    splitting = Splitting.read(table, target, actual, groups, time, numbers)
    if np.isscalar(groups) and (name := as_labels(groups, frame, "groups").name) not in clusters:
        frame = frame.drop(columns=[name])
    return splitting, frame


def _score_names(target: Target, metric: str | None) -> tuple[str, ...]:
    """Return the scores to show, with the one that ranks the models first."""
    classes = isinstance(target, Classes)
    known = metrics.CLASS_METRICS if classes else metrics.NUMERIC_METRICS
    shown = known[: 2 if classes else 3]
    if metric is None:
        return shown
    check_choice("metric", metric, [name for name in known if name != "coverage"])
    return (metric, *(name for name in shown if name != metric))


def _make_folds(cv: Any, splitting: Splitting, frame: pd.DataFrame) -> Folds:
    if isinstance(cv, Integral):
        check_count("cv", cv, least=2)
        return splitting.folds(int(cv))
    if splitting.times is not None:
        raise GlassfitError("time makes the folds, so cv must be their number.", "cv")
    try:
        folds = Folds.from_splitter(cv, frame, splitting.y, splitting.groups)
    except ValueError as error:
        hint = " Pass groups, a column's name or each row's label." * (splitting.groups is None)
        raise GlassfitError(
            f"cv cannot make folds: {error}{hint * ('groups' in str(error))}", "cv"
        ) from error
    if not folds:
        raise GlassfitError("cv has no folds. An iterator can be used only once.", "cv")
    return folds


def _run(
    named: dict[str, Any],
    frame: pd.DataFrame,
    splitting: Splitting,
    folds: Folds,
    weights: Floats | None,
) -> tuple[dict[str, Predictions], dict[str, float], dict[str, str], dict[str, list[str]]]:
    """Cross-validate each model. Return the predictions, times, failures and warnings by name."""
    results, seconds, failures, messages = {}, {}, {}, {}
    for name, model in named.items():
        start, weighted = perf_counter(), has_fit_parameter(final_step(model)[0], "sample_weight")
        with stage(name), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            if splitting.groups is not None:  # one warning is enough, and none if groups are named
                warnings.filterwarnings("ignore", NOT_INDEPENDENT)
            if weights is not None and not weighted:
                warn("It takes no sample weights, so they count only in its scores.")
            try:
                results[name] = _finite(
                    cross_validate(
                        model, frame, splitting.target, splitting.y, folds, weights, weighted
                    )
                )
            except ValueError as error:
                failures[name] = str(error)
                warn(f"It could not be fitted, and is left out: {error}")
        seconds[name] = (perf_counter() - start) / len(folds)
        messages[name] = _distinct_messages(caught)
    if not results:
        reasons = " ".join(f"{name}: {reason}" for name, reason in failures.items())
        raise GlassfitError(f"No model could be fitted. {reasons}")
    return results, seconds, failures, messages


def _finite(result: Predictions) -> Predictions:
    if not np.isfinite(result.losses).all():
        raise GlassfitError("Some of its predictions are not finite.")
    return result


def _distinct_messages(caught: list[warnings.WarningMessage]) -> list[str]:
    """Return one warning of each kind, judged by its start, since the details differ by fold."""
    texts = (str(each.message) for each in caught if issubclass(each.category, UserWarning))
    return list({text[:30]: text for text in texts}.values())


def _with_one_family(results: dict[str, Any]) -> tuple[dict[str, Predictions], str]:
    """Score all the models by one deviance, since those of two families cannot be compared."""
    name = next((k for k, v in results.items() if not isinstance(v.family, Gaussian)), None)
    if name is None:
        return results, "No model has a family other than Gaussian, so the deviance is the MSE."
    same = {k: replace(v, family=results[name].family) for k, v in results.items()}
    return same, f"Every model is scored by the deviance of the family of {name}."


def _score_table(
    results: dict[str, Predictions], names: tuple[str, ...], folds: Folds
) -> tuple[pd.DataFrame, str]:
    """Return the scores and their paired differences from the best, best first, and the best."""
    metric, sign = names[0], -1 if names[0] in metrics.HIGHER_IS_BETTER else 1
    rows = {name: metrics.score_values(result, names) for name, result in results.items()}
    if not (ranked := [name for name in rows if np.isfinite(rows[name][metric])]):
        raise GlassfitError(f"No model has a finite {metric} on these rows.", "metric")
    best = min(ranked, key=lambda name: sign * rows[name][metric])
    winner = results[best]
    rows[winner.baseline_name] = metrics.baseline_values(winner, names)
    for name, result in (
        results | {winner.baseline_name: metrics.baseline_of(winner, metric)}
    ).items():
        rows[name] |= asdict(metrics.score_difference(result, winner, folds, metric))
    table = pd.DataFrame.from_dict(rows, orient="index").rename(columns={"estimate": "difference"})
    return table.sort_values(metric, ascending=sign > 0, kind="stable"), best

"""The model card: the facts about a model that a validator files with it."""

import inspect
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from glassfit import __version__
from glassfit.core.fitted_model import FittedModel
from glassfit.errors import counted, listing
from glassfit.evaluation.metrics import baseline_values, score_table
from glassfit.evaluation.predictions import Predictions
from glassfit.tables.formatting import format_number, shorten
from glassfit.tables.target import Classes

_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn")
_LONGEST_LIST = 20
_SCORES = {
    "median_absolute_error": "Half of the errors are below (median absolute error)",
    "mae": "Average error (MAE)",
    "rmse": "Average that stresses large errors (RMSE)",
    "deviance": "Lack of fit (mean deviance)",
    "coverage": "Actual values inside the 95% interval (coverage)",
    "interval_score": "Width of the intervals, plus a penalty for misses (interval score)",
    "accuracy": "Most likely class is right (accuracy)",
    "auc": "Ranking, where 1 is perfect (AUC)",
    "ks": "Separation of the classes, where 1 is perfect (KS)",
    "average_precision": "Precision over all cut-offs (average precision)",
    "log_loss": "Error of the probabilities (log loss)",
    "brier": "Squared error of the probabilities (Brier score)",
    "calibration_error": "Distance of probabilities from frequencies (calibration error)",
}


class ScoreLine(NamedTuple):
    """A held-out score, its 95% interval and the score of guessing, as text."""

    name: str
    estimate: str
    interval: str
    guessing: str


@dataclass(frozen=True)
class ModelCard:
    """The `facts` about the data and the model by heading, and its held-out `scores`."""

    facts: dict[str, str]
    scores: list[ScoreLine]


def model_card(model: FittedModel, held_out: Predictions) -> ModelCard:
    """Collect the card."""
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    options = ", ".join(_options(model))
    facts = {
        "Model": f"{model.title} ({model.model_class.name}). {_family(model)}{model.scale_note}",
        "Data": " ".join(_data(model)),
        "Options": f"{options}. Any others have their defaults." if options else "The defaults.",
        "Constraints": model.monotone_text or "None: no column's direction was fixed in advance.",
        "Versions": f"This report was written by glassfit {__version__}, with Python "
        f"{platform.python_version()}, {libraries}.",
    }
    return ModelCard(facts, list(_scores(held_out)))


def _family(model: FittedModel) -> str:
    """Name the family of a model that can choose its own."""
    family = getattr(model.estimator, "family_", None)
    return f"Its family (the assumed distribution) is {family!r}. " * isinstance(family, str)


def _data(model: FittedModel) -> Iterator[str]:
    schema, target = model.schema, model.target
    yield (
        f"The model learned {shorten(target.name, 200)} from {counted(model.training_rows, 'row')} "
        f"and {counted(len(schema.used), 'column')}{', with sample weights' * model.weighted}."
    )
    if isinstance(target, Classes):
        rarest = int(np.argmin(target.shares))
        label, share = shorten(str(target.shown[rarest]), 60), target.shares[rarest]
        yield f"The rarest class, “{label}”, made up {share:.1%} of them."
    if model.exposure is not None:
        yield f"The prediction is proportional to {schema.used[model.exposure]!r} (the exposure)."
    if unused := [name for name in schema.names if name not in schema.used]:
        yield f"It does not use {listing(unused)}."
    if incomplete := [column.name for column in schema.columns if column.gaps]:
        yield f"There were missing values in {listing(incomplete)}."


def _options(model: FittedModel) -> Iterator[str]:
    """Yield the options that differ from their defaults."""
    defaults = inspect.signature(type(model.estimator)).parameters
    for name, value in model.estimator.get_params(deep=False).items():
        if repr(value) != repr(defaults[name].default):
            yield f"{name}={shorten(_option_text(value), 600)}"


def _option_text(value: Any) -> str:
    """Show a setting, but not an array, which may hold the user's rows."""
    if np.isscalar(value) or value is None or isinstance(value, Mapping):
        return repr(value)
    if isinstance(value, list | tuple) and len(value) <= _LONGEST_LIST:
        return repr(value)
    return f"({type(value).__name__})"


def _scores(held_out: Predictions) -> Iterator[ScoreLine]:
    table = score_table(held_out).dropna(subset="estimate")
    guessing = baseline_values(held_out, tuple(table.index))
    for name in filter(table.index.__contains__, _SCORES):
        numbers = [*table.loc[name].to_numpy(), guessing[name]]
        estimate, lower, upper, guess = (_score_text(name, number) for number in numbers)
        yield ScoreLine(_SCORES[name], estimate, lower and f"{lower} to {upper}", guess)


def _score_text(name: str, number: float) -> str:
    if np.isnan(number):
        return ""
    return f"{number:.1%}" if name in ("accuracy", "coverage") else format_number(number, 3)

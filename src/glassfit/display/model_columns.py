"""What one model, or one frame of estimates, contributes to a coefficient table."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.estimates import NoCovariance
from glassfit.core.fitted_model import FittedModel, is_glassfit_model
from glassfit.errors import GlassfitError
from glassfit.models.linear.robust_errors import cluster_columns

LEAST_SQUARES = "Least squares"
_NEEDED = ["estimate", "std_error", "p_value"]


@dataclass(frozen=True)
class ModelColumn:
    """The estimate, standard error and p-value of each term, and the facts below them."""

    terms: dict[str, tuple[float, float, float]]
    facts: dict[str, str] = field(default_factory=dict)
    absorbed: tuple[str, ...] = ()
    statistics: dict[str, float] = field(default_factory=dict)
    least_squares: bool = True


def model_column(title: str, source: Any) -> ModelColumn:
    """Describe a fitted model, or a frame in the layout of `coefficients_`."""
    if isinstance(source, pd.DataFrame):
        rows = {"rows": source.attrs["rows"]} if "rows" in source.attrs else {}
        facts = {"Estimates": "marginal effects"} if "scale" in source.attrs else {}
        return ModelColumn(_terms(title, source), facts, statistics=rows)
    if not is_glassfit_model(source):
        raise GlassfitError(
            f"{title!r} must be a fitted glassfit model or a frame of estimates, not a "
            f"{type(source).__name__}."
        )
    model = FittedModel(source)
    if not hasattr(source, "coefficients_"):
        raise GlassfitError(
            f"{title!r} is a {model.model_class.name}, which has no coefficients. Pass its "
            "marginal_effects(X) instead."
        )
    terms, facts = _terms(title, source.coefficients_), {"Target": model.target.name}
    statistics = {"rows": model.training_rows, **source.statistics_}
    facts["Model"] = model.title
    try:
        fit = model.estimates()
    except NoCovariance:  # as after selection or shrinkage
        return ModelColumn(terms, facts | {"Standard errors": "include bias"}, (), statistics)
    if fit.design.transform:
        facts["Target"] = fit.design.transform.text
    if (positive := model.positive_class) is not None:
        facts["Target"] += f" = {source.classes_[positive]}"
    family = fit.measures.family
    facts["Model"] = LEAST_SQUARES if family == "gaussian" else family[0].upper() + family[1:]
    facts["Standard errors"] = fit.errors
    if fit.errors.endswith("clusters"):
        names = cluster_columns(source.get_params()["cluster"], model.schema.names)
        facts["Clustered by"] = " and ".join(map(str, names))
    statistics["rows"] = fit.measures.rows or model.training_rows
    if fit.measures.count != statistics["rows"]:
        statistics["total_weight"] = fit.measures.count
    # Where separation leaves no finite estimate, `coefficients_` has only a stand-in.
    for term in compress(list(terms), fit.unbounded(fit.uncentring) & fit.kept):
        terms[term] = (np.nan, np.nan, np.nan)
    absorbed = tuple(map(str, fit.absorbed))
    return ModelColumn(terms, facts, absorbed, statistics, family == "gaussian")


def _terms(title: str, frame: pd.DataFrame) -> dict[str, tuple[float, float, float]]:
    if not set(_NEEDED) <= set(frame.columns):
        raise GlassfitError(
            f"The frame {title!r} needs the columns estimate, std_error and p_value, as "
            "marginal_effects and coefficients_ have."
        )
    labels = [_label(key, frame.index.names) for key in frame.index]
    if len(set(labels)) < len(labels):
        raise GlassfitError(f"{title!r} has two terms with the same name. Rename one of them.")
    numbers = frame[_NEEDED].to_numpy(float, na_value=np.nan).tolist()
    return {label: (a, b, c) for label, (a, b, c) in zip(labels, numbers, strict=True)}


def _label(key: Any, names: Any) -> str:
    """Return a row's label, such as `age` or `age (class = b)`."""
    if not isinstance(key, tuple):
        return str(key)
    parts = list(zip(names, key, strict=True))
    _, term = parts.pop(list(names).index("term") if "term" in names else 0)
    return f"{term} ({', '.join(f'{name} = {value}' for name, value in parts)})"

"""Models that explain themselves.

Every model is a scikit-learn estimator that fits a table as it is, with categories, dates and
missing values. Its `explain` method breaks each prediction down exactly by column. Start with
`GPXRegressor` or `GPXClassifier`, check the model with `evaluate` and `compare`, and share the
results with `report` and `save`.

Names are imported on first use, so that the command line starts without loading NumPy or pandas.

Examples
--------
>>> import glassfit as gf
>>> import pandas as pd
>>> X = pd.DataFrame({"area": [50, 70, 90, 110, 130]})
>>> model = gf.LinearRegression().fit(X, [152, 188, 230, 272, 308])
>>> why = model.explain(pd.DataFrame({"area": [100]}))
>>> print(f"{why.base[0]:.1f} + {why.contributions['area'][0]:.1f} = {why.output[0]:.1f}")
230.0 + 19.8 = 249.8
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glassfit.models.registry import ENTRIES as _MODELS

if TYPE_CHECKING:
    from glassfit.core.explanation import Explanation as Explanation
    from glassfit.display.html_report import report as report
    from glassfit.display.side_by_side import coefficient_table as coefficient_table
    from glassfit.errors import GlassfitError as GlassfitError
    from glassfit.errors import GlassfitWarning as GlassfitWarning
    from glassfit.evaluation.comparison import compare as compare
    from glassfit.evaluation.explanation_scores import faithfulness as faithfulness
    from glassfit.evaluation.explanation_scores import instability as instability
    from glassfit.evaluation.explanation_scores import sufficiency_gap as sufficiency_gap
    from glassfit.evaluation.nested_models import anova as anova
    from glassfit.evaluation.population_drift import drift as drift
    from glassfit.evaluation.scores import evaluate as evaluate
    from glassfit.explanation.counterfactuals import what_would_change as what_would_change
    from glassfit.explanation.mean_difference import difference as difference
    from glassfit.explanation.pair_interactions import interactions as interactions
    from glassfit.explanation.rating import rating_table as rating_table
    from glassfit.io.reading import read_table as read_table
    from glassfit.io.saving import load as load
    from glassfit.io.saving import save as save
    from glassfit.io.sql.sql_export import to_sql as to_sql
    from glassfit.models.bayes.naive_bayes import NaiveBayesClassifier as NaiveBayesClassifier
    from glassfit.models.gam.gam_classifier import GAMClassifier as GAMClassifier
    from glassfit.models.gam.gam_regressor import GAMRegressor as GAMRegressor
    from glassfit.models.glm.glm_regressor import GLMRegressor as GLMRegressor
    from glassfit.models.glm.logistic_regression import LogisticRegression as LogisticRegression
    from glassfit.models.gp.gp_regressor import GPRegressor as GPRegressor
    from glassfit.models.gp.gpx_classifier import GPXClassifier as GPXClassifier
    from glassfit.models.gp.gpx_regressor import GPXRegressor as GPXRegressor
    from glassfit.models.linear.linear_regression import LinearRegression as LinearRegression
    from glassfit.models.linear.selection.lasso_regression import LassoRegression as LassoRegression
    from glassfit.models.linear.selection.pcr_regression import (
        PrincipalComponentRegression as PrincipalComponentRegression,
    )
    from glassfit.models.linear.selection.ridge_regression import RidgeRegression as RidgeRegression
    from glassfit.models.linear.selection.subset_regression import (
        SubsetRegression as SubsetRegression,
    )
    from glassfit.models.neighbours.knn import KNNClassifier as KNNClassifier
    from glassfit.models.neighbours.knn import KNNRegressor as KNNRegressor
    from glassfit.models.trees.decision_tree import TreeClassifier as TreeClassifier
    from glassfit.models.trees.decision_tree import TreeRegressor as TreeRegressor
    from glassfit.models.trees.rulefit import RuleFitClassifier as RuleFitClassifier
    from glassfit.models.trees.rulefit import RuleFitRegressor as RuleFitRegressor

__version__ = "0.2.0"

# The module of each public name. Type checkers and mkdocstrings read the imports above instead.
_MODULES = {
    **{entry.class_name: f"models.{entry.module}" for entry in _MODELS},
    "Explanation": "core.explanation",
    "GlassfitError": "errors",
    "GlassfitWarning": "errors",
    "anova": "evaluation.nested_models",
    "coefficient_table": "display.side_by_side",
    "compare": "evaluation.comparison",
    "difference": "explanation.mean_difference",
    "drift": "evaluation.population_drift",
    "evaluate": "evaluation.scores",
    "faithfulness": "evaluation.explanation_scores",
    "instability": "evaluation.explanation_scores",
    "sufficiency_gap": "evaluation.explanation_scores",
    "interactions": "explanation.pair_interactions",
    "what_would_change": "explanation.counterfactuals",
    "load": "io.saving",
    "rating_table": "explanation.rating",
    "read_table": "io.reading",
    "report": "display.html_report",
    "save": "io.saving",
    "to_sql": "io.sql.sql_export",
}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'glassfit' has no attribute {name!r}")
    return getattr(import_module(f"glassfit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""Models that explain themselves.

Names are imported on first use, so that the command line starts without the numerical stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glassfit.core.explanation import Explanation as Explanation
    from glassfit.display.html_report import report as report
    from glassfit.errors import GlassfitError as GlassfitError
    from glassfit.errors import GlassfitWarning as GlassfitWarning
    from glassfit.evaluation.comparison import compare as compare
    from glassfit.evaluation.explanation_scores import faithfulness as faithfulness
    from glassfit.evaluation.explanation_scores import instability as instability
    from glassfit.evaluation.explanation_scores import sufficiency_gap as sufficiency_gap
    from glassfit.evaluation.scores import evaluate as evaluate
    from glassfit.io.reading import read_table as read_table
    from glassfit.io.saving import load as load
    from glassfit.io.saving import save as save
    from glassfit.models.bayes.naive_bayes import NaiveBayesClassifier as NaiveBayesClassifier
    from glassfit.models.gam.gam_estimators import GAMClassifier as GAMClassifier
    from glassfit.models.gam.gam_estimators import GAMRegressor as GAMRegressor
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

__version__ = "0.1.0"

_HOMES = {
    "Explanation": "core.explanation",
    "GlassfitError": "errors",
    "GlassfitWarning": "errors",
    "GPRegressor": "models.gp.gp_regressor",
    "GPXClassifier": "models.gp.gpx_classifier",
    "GPXRegressor": "models.gp.gpx_regressor",
    "LinearRegression": "models.linear.linear_regression",
    "SubsetRegression": "models.linear.selection.subset_regression",
    "LassoRegression": "models.linear.selection.lasso_regression",
    "RidgeRegression": "models.linear.selection.ridge_regression",
    "PrincipalComponentRegression": "models.linear.selection.pcr_regression",
    "LogisticRegression": "models.glm.logistic_regression",
    "GLMRegressor": "models.glm.glm_regressor",
    "NaiveBayesClassifier": "models.bayes.naive_bayes",
    "TreeRegressor": "models.trees.decision_tree",
    "TreeClassifier": "models.trees.decision_tree",
    "GAMRegressor": "models.gam.gam_estimators",
    "GAMClassifier": "models.gam.gam_estimators",
    "RuleFitRegressor": "models.trees.rulefit",
    "RuleFitClassifier": "models.trees.rulefit",
    "KNNRegressor": "models.neighbours.knn",
    "KNNClassifier": "models.neighbours.knn",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.scores",
    "faithfulness": "evaluation.explanation_scores",
    "instability": "evaluation.explanation_scores",
    "sufficiency_gap": "evaluation.explanation_scores",
    "load": "io.saving",
    "read_table": "io.reading",
    "report": "display.html_report",
    "save": "io.saving",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glassfit' has no attribute {name!r}")
    return getattr(import_module(f"glassfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""Models that explain themselves.

Names are imported on first use, so that the command line starts without the numerical stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glassfit.core.errors import GlassfitError as GlassfitError
    from glassfit.core.errors import GlassfitWarning as GlassfitWarning
    from glassfit.core.explanation import Explanation as Explanation
    from glassfit.display.report import report as report
    from glassfit.evaluation.compare import compare as compare
    from glassfit.evaluation.evaluate import evaluate as evaluate
    from glassfit.evaluation.explanation_scores import faithfulness as faithfulness
    from glassfit.evaluation.explanation_scores import instability as instability
    from glassfit.evaluation.explanation_scores import sufficiency_gap as sufficiency_gap
    from glassfit.io.reading import read_table as read_table
    from glassfit.io.saving import load as load
    from glassfit.io.saving import save as save
    from glassfit.models.gam import GAMClassifier as GAMClassifier
    from glassfit.models.gam import GAMRegressor as GAMRegressor
    from glassfit.models.glm import GLMRegressor as GLMRegressor
    from glassfit.models.gp import GPRegressor as GPRegressor
    from glassfit.models.gpx import GPXRegressor as GPXRegressor
    from glassfit.models.gpx_classifier import GPXClassifier as GPXClassifier
    from glassfit.models.knn import KNNClassifier as KNNClassifier
    from glassfit.models.knn import KNNRegressor as KNNRegressor
    from glassfit.models.lasso import LassoRegression as LassoRegression
    from glassfit.models.linear import LinearRegression as LinearRegression
    from glassfit.models.logistic import LogisticRegression as LogisticRegression
    from glassfit.models.naive_bayes import NaiveBayesClassifier as NaiveBayesClassifier
    from glassfit.models.pcr import PrincipalComponentRegression as PrincipalComponentRegression
    from glassfit.models.ridge import RidgeRegression as RidgeRegression
    from glassfit.models.rulefit import RuleFitClassifier as RuleFitClassifier
    from glassfit.models.rulefit import RuleFitRegressor as RuleFitRegressor
    from glassfit.models.subset import SubsetRegression as SubsetRegression
    from glassfit.models.tree import TreeClassifier as TreeClassifier
    from glassfit.models.tree import TreeRegressor as TreeRegressor

__version__ = "0.1.0"

_HOMES = {
    "Explanation": "core.explanation",
    "GlassfitError": "core.errors",
    "GlassfitWarning": "core.errors",
    "GPRegressor": "models.gp",
    "GPXClassifier": "models.gpx_classifier",
    "GPXRegressor": "models.gpx",
    "LinearRegression": "models.linear",
    "SubsetRegression": "models.subset",
    "LassoRegression": "models.lasso",
    "RidgeRegression": "models.ridge",
    "PrincipalComponentRegression": "models.pcr",
    "LogisticRegression": "models.logistic",
    "GLMRegressor": "models.glm",
    "NaiveBayesClassifier": "models.naive_bayes",
    "TreeRegressor": "models.tree",
    "TreeClassifier": "models.tree",
    "GAMRegressor": "models.gam",
    "GAMClassifier": "models.gam",
    "RuleFitRegressor": "models.rulefit",
    "RuleFitClassifier": "models.rulefit",
    "KNNRegressor": "models.knn",
    "KNNClassifier": "models.knn",
    "compare": "evaluation.compare",
    "evaluate": "evaluation.evaluate",
    "faithfulness": "evaluation.explanation_scores",
    "instability": "evaluation.explanation_scores",
    "sufficiency_gap": "evaluation.explanation_scores",
    "load": "io.saving",
    "read_table": "io.reading",
    "report": "display.report",
    "save": "io.saving",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glassfit' has no attribute {name!r}")
    return getattr(import_module(f"glassfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

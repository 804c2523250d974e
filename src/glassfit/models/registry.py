"""The list of all models. The layers above `models` find a model only through this module.

A model is imported only when it is needed, so the command line can list the names quickly.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from glassfit.errors import GlassfitError, did_you_mean

if TYPE_CHECKING:
    from glassfit.core.estimator import Estimator
    from glassfit.tables.target import Task


@dataclass(frozen=True)
class Entry:
    """A model's name on the command line, its module, and its class name, used in saved files."""

    name: str
    module: str
    class_name: str
    task: "Task" = "regression"

    def load(self) -> "type[Estimator[Any]]":
        """Import the class."""
        return getattr(import_module(f"glassfit.models.{self.module}"), self.class_name)


# Ordered from the simplest to explain to the hardest. `compare` breaks ties in this order.
ENTRIES = (
    Entry("linear", "linear.linear_regression", "LinearRegression"),
    Entry("logistic", "glm.logistic_regression", "LogisticRegression", "classification"),
    Entry("subset", "linear.selection.subset_regression", "SubsetRegression"),
    Entry("lasso", "linear.selection.lasso_regression", "LassoRegression"),
    Entry("ridge", "linear.selection.ridge_regression", "RidgeRegression"),
    Entry("glm", "glm.glm_regressor", "GLMRegressor"),
    Entry("pcr", "linear.selection.pcr_regression", "PrincipalComponentRegression"),
    Entry("naive-bayes", "bayes.naive_bayes", "NaiveBayesClassifier", "classification"),
    Entry("tree", "trees.decision_tree", "TreeRegressor"),
    Entry("tree", "trees.decision_tree", "TreeClassifier", "classification"),
    Entry("gam", "gam.gam_regressor", "GAMRegressor"),
    Entry("gam", "gam.gam_classifier", "GAMClassifier", "classification"),
    Entry("rulefit", "trees.rulefit", "RuleFitRegressor"),
    Entry("rulefit", "trees.rulefit", "RuleFitClassifier", "classification"),
    Entry("gpx", "gp.gpx_regressor", "GPXRegressor"),
    Entry("gpx", "gp.gpx_classifier", "GPXClassifier", "classification"),
    Entry("knn", "neighbours.knn", "KNNRegressor"),
    Entry("knn", "neighbours.knn", "KNNClassifier", "classification"),
    Entry("gp", "gp.gp_regressor", "GPRegressor"),
)
NAMES = tuple(dict.fromkeys(entry.name for entry in ENTRIES))
DEFAULT = "gpx"
# The models that `glassfit compare` tries by default.
COMPARED = {
    "regression": ("linear", "lasso", "tree", "gam", "gpx"),
    "classification": ("logistic", "tree", "gam", "gpx"),
}
# The linear model that a report compares with. Ridge regression is stable with many columns.
LINEAR = {"regression": "ridge", "classification": "logistic"}


def tasks_of(name: str) -> "list[Task]":
    """Return the tasks (regression, classification) of the model with this command-line name."""
    if name not in NAMES:
        raise GlassfitError(f"There is no model called {name!r}. {did_you_mean(name, NAMES)}")
    return [entry.task for entry in ENTRIES if entry.name == name]


def by_name(name: str, task: "Task") -> "type[Estimator[Any]]":
    """Return the class of the model with this command-line name, for a task."""
    if task not in tasks_of(name):
        others = ", ".join(entry.name for entry in ENTRIES if entry.task == task)
        raise GlassfitError(f"The model {name} does not do {task}. These do: {others}.")
    return next(entry.load() for entry in ENTRIES if (entry.name, entry.task) == (name, task))


def by_class_name(class_name: str) -> "type[Estimator[Any]] | None":
    """Return the model whose class has this name, if there is one."""
    return next((entry.load() for entry in ENTRIES if entry.class_name == class_name), None)


def complexity(model_type: type) -> int:
    """Rank a model by how hard it is to explain. A model from another library comes last."""
    names = [entry.class_name for entry in ENTRIES]
    own = model_type.__module__.startswith("glassfit.") and model_type.__name__ in names
    return names.index(model_type.__name__) if own else len(names)


def catalogue() -> list[tuple[str, ...]]:
    """Return a table of the models and their traits: a header, then one row for each name."""
    from glassfit.core.fitted_model import ModelClass

    rows: list[tuple[str, ...]] = [
        ("model", "tasks", "linear", "monotone", "interactions", "use it for")
    ]
    for name in NAMES:
        traits = ModelClass.of(by_name(name, tasks_of(name)[0])).traits
        shape = (
            "yes" if has else "no" for has in (traits.linear, traits.monotone, traits.interactions)
        )
        rows.append((name, ", ".join(tasks_of(name)), *shape, traits.use))
    return rows

"""Every model by name. The layers above reach models only through here.

Nothing heavy is imported until a model is asked for, so the command line can list the names.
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
    """A model's name on the command line, its module and its class, which saved files name."""

    name: str
    module: str
    class_name: str
    task: "Task" = "regression"

    def load(self) -> "type[Estimator[Any]]":
        """Import the class."""
        return getattr(import_module(f"glassfit.models.{self.module}"), self.class_name)


# From the simplest to explain to the hardest, which is how `compare` chooses among ties.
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
    Entry("gam", "gam.gam_estimators", "GAMRegressor"),
    Entry("gam", "gam.gam_estimators", "GAMClassifier", "classification"),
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
# What `glassfit compare` tries unless told.
COMPARED = {
    "regression": ("linear", "lasso", "tree", "gam", "gpx"),
    "classification": ("logistic", "tree", "gam", "gpx"),
}
# What a report tries as "a linear model". Ridge stays sound with many columns.
LINEAR = {"regression": "ridge", "classification": "logistic"}


def tasks_of(name: str) -> "list[Task]":
    """Return what the model that the command line calls `name` can do."""
    if name not in NAMES:
        raise GlassfitError(f"There is no model called {name!r}. {did_you_mean(name, NAMES)}")
    return [entry.task for entry in ENTRIES if entry.name == name]


def by_name(name: str, task: "Task") -> "type[Estimator[Any]]":
    """Return that model's class for a task."""
    if task not in tasks_of(name):
        others = ", ".join(entry.name for entry in ENTRIES if entry.task == task)
        raise GlassfitError(f"The model {name} does not do {task}; these do: {others}.")
    return next(entry.load() for entry in ENTRIES if (entry.name, entry.task) == (name, task))


def by_class_name(class_name: str) -> "type[Estimator[Any]] | None":
    """Return the model whose class has this name, if there is one."""
    return next((entry.load() for entry in ENTRIES if entry.class_name == class_name), None)


def complexity(model_type: type) -> int:
    """Rank a model by how hard it is to explain. One from elsewhere comes last."""
    names = [entry.class_name for entry in ENTRIES]
    own = model_type.__module__.startswith("glassfit.") and model_type.__name__ in names
    return names.index(model_type.__name__) if own else len(names)


def catalogue() -> list[tuple[str, ...]]:
    """Return a header and a row for each name, from what the models declare."""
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

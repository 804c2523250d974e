"""Every model by name. The layers above reach models only through here.

Nothing heavy is imported until a model is asked for, so the command line can list the names.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from glassfit.core.errors import GlassfitError, did_you_mean

if TYPE_CHECKING:
    from glassfit.core.estimator import Regressor


@dataclass(frozen=True)
class Entry:
    """A model's name on the command line, its module and its class, which saved files name."""

    name: str
    module: str
    class_name: str

    def load(self) -> "type[Regressor[Any]]":
        """Import the class."""
        return getattr(import_module(f"glassfit.models.{self.module}"), self.class_name)


# From the simplest to explain to the hardest, which is how `compare` chooses among ties.
ENTRIES = (
    Entry("linear", "linear", "LinearRegression"),
    Entry("subset", "subset", "SubsetRegression"),
    Entry("lasso", "lasso", "LassoRegression"),
    Entry("ridge", "ridge", "RidgeRegression"),
    Entry("pcr", "pcr", "PrincipalComponentRegression"),
    Entry("gpx", "gpx", "GPXRegressor"),
    Entry("gp", "gp", "GPRegressor"),
)
NAMES = tuple(entry.name for entry in ENTRIES)
DEFAULT = "gpx"
COMPARED = ("linear", "lasso", "gpx")


def by_name(name: str) -> "type[Regressor[Any]]":
    """Return the model that the command line calls `name`."""
    for entry in ENTRIES:
        if entry.name == name:
            return entry.load()
    raise GlassfitError(f"There is no model called {name!r}. {did_you_mean(name, NAMES)}")


def by_class_name(class_name: str) -> "type[Regressor[Any]] | None":
    """Return the model whose class has this name, if there is one."""
    return next((entry.load() for entry in ENTRIES if entry.class_name == class_name), None)


def complexity(model_type: type) -> int:
    """Rank a model by how hard it is to explain. One from elsewhere comes last."""
    names = [entry.class_name for entry in ENTRIES]
    own = model_type.__module__.startswith("glassfit.") and model_type.__name__ in names
    return names.index(model_type.__name__) if own else len(names)

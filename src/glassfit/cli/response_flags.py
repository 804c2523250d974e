"""What the flags that describe the target, such as --family and --cluster, do to a fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from glassfit.cli.inputs import find_column
from glassfit.errors import GlassfitError, counted
from glassfit.models import registry

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.estimator import Estimator
    from glassfit.tables.target import Task

_GLM_ONLY_FAMILIES = ("negative_binomial", "binomial")


@dataclass(frozen=True)
class ResponseFlags:
    """The values of the flags. `exposure`, `cluster` and `weights` are the names of columns.

    `cluster` is a list if the flag was repeated.
    """

    family: str | None = None
    exposure: str | None = None
    cluster: str | list[str] | None = None
    weights: str | None = None
    positive_class: str | None = None
    link: str | None = None
    monotone: dict[str, int] | None = None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> Self:
        """Remove the flags from a command's keyword arguments."""
        flags = {flag: options.pop(flag) for flag in vars(cls())}
        flags["cluster"] = _one_or_several(flags["cluster"])
        return cls(**flags)

    @property
    def given(self) -> dict[str, Any]:
        return {flag: value for flag, value in vars(self).items() if value is not None}

    @property
    def clusters(self) -> list[str]:
        return [self.cluster] if isinstance(self.cluster, str) else self.cluster or []

    @property
    def columns(self) -> dict[str, str]:
        """Each column that a flag names, with that flag."""
        clusters = [(name, "cluster") for name in self.clusters]
        named = [(self.weights, "weights"), *clusters, (self.exposure, "exposure")]
        return {name: flag for name, flag in named if name is not None}

    def matched(self, table: "pd.DataFrame", target: str) -> Self:
        """Return the flags with their columns spelt as in the table."""
        found: dict[str | None, str] = {name: find_column(name, table) for name in self.columns}
        for name, flag in self.columns.items():
            if found[name] == target:
                raise GlassfitError(f"The target {target!r} cannot also be given to --{flag}.")
        signs = {find_column(name, table): sign for name, sign in (self.monotone or {}).items()}
        if target in signs:
            raise GlassfitError(f"The target {target!r} cannot also be given to --monotone.")
        return replace(
            self,
            monotone=signs or None,
            exposure=found.get(self.exposure),
            cluster=_one_or_several([found[name] for name in self.clusters]),
            weights=found.get(self.weights),
        )

    def supported(self, supported: set[str]) -> set[str]:
        """Narrow the tasks: a positive class needs classes, and a family or an exposure numbers."""
        if self.positive_class is not None and "classification" in supported:
            return {"classification"}
        numeric = self.family is not None or self.exposure is not None
        return {"regression"} if numeric and "regression" in supported else supported

    def estimator(self, name: str, task: "Task") -> "Estimator[Any]":
        """Return the named model with these options, or refuse a flag that it does not take."""
        estimator = registry.by_name(name, task)()
        for flag in self._refused(name, task):
            others = ", ".join(
                other
                for other in registry.NAMES
                if task in registry.tasks_of(other) and _takes(other, task, flag)
            )
            needed = "a numeric target" if task == "classification" else "a target with classes"
            remedy = f"These do: {others}." if others else f"It needs {needed}."
            raise GlassfitError(
                f"The model {name} does not take {_as_flags([flag])} for {task}. {remedy}"
            )
        if self.family in _GLM_ONLY_FAMILIES and name != "glm":
            raise GlassfitError(f"The model {name} has no --family {self.family}. Use --model glm.")
        parameters = {flag: value for flag, value in self.given.items() if flag != "weights"}
        estimator.set_params(**parameters)
        return estimator

    def candidates(self, task: "Task") -> "tuple[dict[str, Estimator[Any]], list[str]]":
        """Return the default models to compare that take these flags, and a remark on the rest."""
        names = registry.COMPARED[task]
        if task == "regression" and self.family in _GLM_ONLY_FAMILIES:
            text = f"Only glm was tried, because no other model has --family {self.family}."
            return {"glm": self.estimator("glm", task)}, [text]
        # If none takes them all, the last is kept so that it gives its error.
        kept = [name for name in names if not self._refused(name, task)] or names[-1:]
        flags = replace(self, family=self.family or "auto") if self.exposure else self
        models = {name: flags.estimator(name, task) for name in kept}
        left = [name for name in names if name not in kept]
        refused = _as_flags(flag for name in left for flag in self._refused(name, task))
        return models, [f"Left out {', '.join(left)}, which cannot take {refused}."] * bool(left)

    def _refused(self, name: str, task: "Task") -> list[str]:
        return [flag for flag in self.given if not _takes(name, task, flag)]

    def split_weights(
        self, X: "pd.DataFrame", y: "pd.Series[Any]"
    ) -> "tuple[pd.DataFrame, pd.Series[Any], pd.Series[Any] | None, list[str]]":
        """Take the weights out of X, and leave out the rows of weight zero, with a remark.

        The column stays in X too if it is also the exposure or the cluster.
        """
        from glassfit.tables.conversion import row_weights

        if self.weights is None:
            return X, y, None, []
        weights, values = X[self.weights], row_weights(X[self.weights], X.index)
        assert values is not None
        if not (kept := values > 0).any():
            raise GlassfitError(f"The weights in {self.weights!r} are all zero.")
        if self.weights not in (self.exposure, *self.clusters):
            X = X.drop(columns=self.weights)
        if kept.all():
            return X, y, weights, []
        text = f"Left out {counted(int((~kept).sum()), 'row')} where {self.weights!r} is zero."
        return X[kept], y[kept], weights[kept], [text]


def _one_or_several(names: Sequence[str]) -> str | list[str] | None:
    return names[0] if len(names) == 1 else list(names) or None


def _takes(name: str, task: "Task", flag: str) -> bool:
    from glassfit.core.fitted_model import ModelClass

    kind = registry.by_name(name, task)
    return ModelClass.of(kind).takes_weights if flag == "weights" else flag in kind().get_params()


def _as_flags(flags: Iterable[str]) -> str:
    return " or ".join(f"--{flag.replace('_', '-')}" for flag in dict.fromkeys(flags))

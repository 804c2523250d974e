"""A shell over `FormulaOptions`, kept only until the last estimator stops inheriting from it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from glassfit.core.estimator import State
from glassfit.models.linear.coefficients import LinearModel
from glassfit.models.linear.formula_options import FormulaOptions
from glassfit.tables.conversion import Name
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import TrainingParts


class FormulaModel(LinearModel[State]):
    """A linear model whose terms come from `formula`, or from every column but `cluster`."""

    _fits_partitions = True

    formula: str | None
    fit_intercept: bool

    @property
    @abstractmethod
    def _design(self) -> Design:
        """The fitted terms."""

    def _design_terms(self) -> Design:
        return self._design

    def _set_aside(self, names: Sequence[Name]) -> Name | None:
        return None

    def _formula_options(self, names: Sequence[Name]) -> FormulaOptions:
        return FormulaOptions(self.formula, self.fit_intercept, self._set_aside(names))

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        return self._formula_options(names).columns(names)

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        return self._formula_options(names).categories(names, y)

    def _compile(self, training: TrainingParts) -> Design:
        return self._formula_options(training.schema.names).compile(training)

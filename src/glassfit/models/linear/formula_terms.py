"""What unpenalised linear models share: a formula, an intercept and cluster labels as options."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.estimator import State
from glassfit.core.options import check_choice
from glassfit.errors import GlassfitError, counted, listing, warn
from glassfit.models.linear.coefficients import LinearModel
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name, row_label, target_name
from glassfit.tables.formulas.binding import check_width, compile_design
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.parsing import Formula, read_formula
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.row_notes import RowNote
from glassfit.tables.schema import Table, find_columns


class FormulaModel(LinearModel[State]):
    """A linear model whose terms come from `formula`, or from every column but `cluster`."""

    _fits_partitions = True

    formula: str | None
    fit_intercept: bool

    @property
    @abstractmethod
    def _design(self) -> Design:
        """The fitted terms."""

    # ---- Fitting

    def _cluster_column(self, names: Sequence[Name]) -> Name | None:
        cluster = self.get_params().get("cluster")  # not every such model has the option
        if cluster is None:
            return None
        if not isinstance(cluster, str | int):
            raise GlassfitError("cluster must be the name of one column of X.", "cluster")
        return find_columns(cluster, names, "cluster")[0]

    def _set_aside(self, names: Sequence[Name]) -> Name | None:
        """Give the column, if any, that is not a feature unless the formula names it."""
        return self._cluster_column(names)

    def _read_formula(self, names: Sequence[Name], usable: Sequence[Name]) -> Formula:
        features = set(usable) - {self._set_aside(names)}
        return read_formula(self.formula, names, [j for j, n in enumerate(names) if n in features])

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        columns = self._read_formula(names, names).columns
        check_width(len(columns))
        return [names[j] for j in columns]

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        formula = self._read_formula(names, names)
        target = target_name(y)
        nameless = target == "y" and getattr(y, "name", None) != "y"
        if formula.target not in (None, target) and not nameless:
            raise GlassfitError(
                f"The formula's left side is {formula.target!r}, but the target is {target!r}."
            )
        # The schema itself must hold C(x) as a category, for its reference and its unseen values.
        return [names[v.steps[0].column] for v in formula.variables if v.category]

    def _compile(self, training: TrainingParts) -> Design:
        """Fix the terms for the training rows."""
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        schema = training.schema
        formula = self._read_formula(schema.names, schema.used)
        design = compile_design(formula, training, self.fit_intercept and formula.intercept)
        owners = {j for owners in design.owners for j in owners}
        aside = self._set_aside(schema.names)
        if constant := [n for j, n in enumerate(schema.used) if j not in owners and n != aside]:
            training.caution(
                "These columns have no estimate, being or crossing a constant category: "
                f"{listing(constant)}."
            )
        return design

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        name = self._cluster_column(self._fitted.schema.names)
        return pd.factorize(frame[name])[0].astype(np.int64) if name in frame.columns else None

    # ---- New rows

    def _undefined(self, table: Table) -> dict[int, str]:
        """Say, by position, in which rows the formula has no value."""
        if not self._design.computed:
            return {}
        found = self._over_batches(table, "checking", lambda rows, _: self._design.undefined(rows))
        return {rows.start + i: text for rows, notes in found for i, text in notes}

    def _code(self, X: Any) -> Table:
        table = super()._code(X)
        if notes := self._undefined(table):
            first = min(notes)
            warn(
                f"The prediction is NaN for {counted(len(notes), 'row')}, first for "
                f"{row_label(table.frame.index, first)}: {notes[first]}."
            )
        return table

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        for row, text in self._design.undefined(values):
            yield row, f"there is no prediction, since {text}"

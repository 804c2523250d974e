"""The options that the unpenalised linear models share: a formula and an intercept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from glassfit.core.options import check_choice
from glassfit.errors import GlassfitError, listing
from glassfit.tables.conversion import Name, target_name
from glassfit.tables.formulas.binding import check_width, compile_design
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.parsing import Formula, read_formula
from glassfit.tables.partitions.training_parts import TrainingParts


@dataclass(frozen=True)
class FormulaOptions:
    """Turns an estimator's `formula` and `fit_intercept` into the columns to read and a design.

    `set_aside` is the name of a column with a role of its own, such as an exposure, and
    `clusters` are the columns of cluster labels. They are not features unless the formula names
    them.
    """

    formula: str | None
    fit_intercept: bool
    set_aside: Name | None = None
    clusters: tuple[Name, ...] = ()

    def columns(self, names: Sequence[Name]) -> list[Name]:
        """Return the columns that the formula uses, in the table's order."""
        positions = self._read(names, names).columns
        check_width(len(positions))
        return [names[j] for j in positions]

    def categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        """Return the columns inside `C()`, after checking that the left side names the target."""
        formula = self._read(names, names)
        target = target_name(y)
        unnamed = target == "y" and getattr(y, "name", None) != "y"
        if formula.target not in (None, target) and not unnamed:
            raise GlassfitError(
                f"The formula's left side is {formula.target!r}, but the target is {target!r}."
            )
        # The schema must hold C(x) as a category, since it sets the reference row and codes
        # unseen levels.
        return [names[v.steps[0].column] for v in formula.variables if v.category]

    def compile(self, training: TrainingParts) -> Design:
        """Return the design for the training rows, and warn of columns that have no term in it."""
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        schema = training.schema
        formula = self._read(schema.names, schema.used)
        design = compile_design(formula, training, self.fit_intercept and formula.intercept)
        used = {schema.used[j] for owners in design.owners for j in owners} | {self.set_aside}
        if constant := [name for name in schema.used if name not in used]:
            training.caution(
                "These columns have no estimate, because each one is, or appears only in an "
                f"interaction with, a constant category: {listing(constant)}."
            )
        return design

    def _read(self, names: Sequence[Name], usable: Sequence[Name]) -> Formula:
        features = set(usable) - {self.set_aside, *self.clusters}
        return read_formula(self.formula, names, [j for j, n in enumerate(names) if n in features])

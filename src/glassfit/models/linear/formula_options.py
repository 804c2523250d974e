"""The options that the unpenalised linear models share: a formula, an intercept and `missing`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from glassfit.core.options import check_choice
from glassfit.errors import GlassfitError, listing
from glassfit.tables.conversion import Name, target_name
from glassfit.tables.formulas.binding import (
    Feature,
    check_features,
    check_width,
    compile_design,
)
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.parsing import Formula, read_formula
from glassfit.tables.formulas.row_rules import RowRules
from glassfit.tables.formulas.variables import Category
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.schema import Schema

MissingOption: TypeAlias = Literal["indicator", "drop"]


@dataclass(frozen=True)
class FormulaOptions:
    """Turns an estimator's `formula` and `fit_intercept` into the columns to read and a design.

    `set_aside` is the name of a column with a role of its own, such as an exposure, and
    `clusters` are the columns of cluster labels. They are not features unless the formula names
    them. `accepts` lists the optional parts of a formula that the model can fit.
    """

    formula: str | None
    fit_intercept: bool
    set_aside: Name | None = None
    clusters: tuple[Name, ...] = ()
    accepts: tuple[Feature, ...] = ()
    missing: MissingOption = "indicator"

    def read(self, names: Sequence[Name]) -> Formula:
        """Return the parsed formula, whose positions refer to these columns."""
        return self._read(names, names)

    def absorbed(self, names: Sequence[Name]) -> list[Name]:
        """Return the columns after `|`, whose fixed effects are absorbed."""
        effects = self.read(names).absorbed
        for combined in (effect for effect in effects if len(effect) > 1):
            raise GlassfitError(
                f"To absorb the combinations of {listing(names[j] for j in combined)}, make one "
                "column that labels them, and put that column after |.",
                "formula",
            )
        return [names[j] for (j,) in effects]

    def absorbed_positions(self, schema: Schema) -> list[int]:
        """Return the positions of those columns among the columns in use."""
        absorbed = self.absorbed(schema.names)
        if empty := [name for name in absorbed if name not in schema.used]:
            raise GlassfitError(f"The absorbed column {empty[0]!r} is empty.", "formula")
        return [schema.used.index(name) for name in absorbed]

    def row_rules(self, names: Sequence[Name]) -> RowRules:
        """Return the changes that the formula and `missing` make to the training rows."""
        check_choice("missing", self.missing, get_args(MissingOption))
        formula = self.read(names)
        labels = self.absorbed(names)
        labels += [name for name in (self.set_aside, *self.clusters) if name is not None]
        reordered = {
            names[v.steps[0].column]: v.form
            for v in formula.variables
            if isinstance(v.form, Category) and (v.form.order or v.form.reference is not None)
        }
        counts = formula.left if formula.left and formula.left.counts else None
        features = tuple(names[j] for j in formula.columns)
        drop, absorbed = self.missing == "drop", tuple(self.absorbed(names))
        return RowRules(drop, features, tuple(labels), counts, reordered, absorbed)

    def columns(self, names: Sequence[Name]) -> list[Name]:
        """Return the columns that the formula uses, in the table's order."""
        positions = self.read(names).columns
        check_width(len(positions))
        wanted = {*(names[j] for j in positions), *self.absorbed(names)}
        return [name for name in names if name in wanted]

    def categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        """Return the columns inside `C()` or after `|`. Check that the left side is the target."""
        formula = self.read(names)
        target = target_name(y)
        unnamed = target == "y" and getattr(y, "name", None) != "y"
        if formula.target not in (None, target) and not unnamed:
            raise GlassfitError(
                f"The formula's left side is {formula.target!r}, but the target is {target!r}."
            )
        # The schema must hold C(x) as a category, since it sets the reference row and codes
        # unseen levels.
        inside = [names[v.steps[0].column] for v in formula.variables if v.category]
        return inside + self.absorbed(names)

    def compile(self, training: TrainingParts) -> Design:
        """Return the design for the training rows, and warn of columns that have no term in it."""
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        schema = training.schema
        formula = self._read(schema.names, schema.used)
        intercept = self.fit_intercept and formula.intercept and not formula.absorbed
        design = compile_design(formula, training, intercept)
        owners = [*design.owners, design.offset.owners if design.offset else ()]
        used = {schema.used[j] for each in owners for j in each} | {self.set_aside}
        used |= {schema.names[j] for effect in formula.absorbed for j in effect}
        if constant := [name for name in schema.used if name not in used]:
            training.caution(
                "These columns have no estimate, because each one is, or appears only in an "
                f"interaction with, a constant category: {listing(constant)}."
            )
        return design

    def _read(self, names: Sequence[Name], usable: Sequence[Name]) -> Formula:
        features = set(usable) - {self.set_aside, *self.clusters}
        dot = [j for j, name in enumerate(names) if name in features]
        formula = read_formula(self.formula, names, dot)
        check_features(formula, self.accepts)
        return formula

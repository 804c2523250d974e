"""The parameters of a Gaussian process estimator, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from glassfit.core.options import check_choice, check_count
from glassfit.errors import GlassfitError
from glassfit.models.gp.capacity import check_device
from glassfit.models.gp.kernels import KERNELS
from glassfit.tables.conversion import Name
from glassfit.tables.schema import find_columns

MAX_LENGTHSCALES = 256
_MOST_COLUMNS_FOR_OWN_LENGTHSCALES = 64


@dataclass(frozen=True)
class GPOptions:
    """The constructor parameters, as described in `GPXRegressor`.

    The plain Gaussian process has only those without a default.
    """

    kernel: str
    lengthscales: str
    hyperparameters: Mapping[str, Any] | None
    max_iter: int
    solver: str
    device: str
    kernel_columns: Sequence[Name] | None = None
    explained_columns: Sequence[Name] | None = None
    published: bool = False

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Read an estimator's parameters."""
        given = vars(estimator)
        return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given})

    def __post_init__(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("lengthscales", self.lengthscales, ("auto", "per_column", "shared"))
        check_choice("solver", self.solver, ("auto", "exact", "local"))
        check_choice("published", self.published, (False, True))
        check_count("max_iter", self.max_iter)
        if not isinstance(self.hyperparameters, Mapping | None):
            raise GlassfitError("hyperparameters must map names to values, like hyperparameters_.")
        check_device(self.device)

    def column_roles(self, names: Sequence[Name]) -> tuple[set[Name], set[Name]]:
        """Return the names of the kernel columns, and those of the explained columns."""

        def chosen(option: str) -> set[Name]:
            wanted = getattr(self, option)
            return set(names if wanted is None else find_columns(wanted, names, option))

        return chosen("kernel_columns"), chosen("explained_columns")

    def used_columns(self, names: Sequence[Name]) -> list[Name]:
        """Return the columns that have either role, in the table's order."""
        used = set.union(*self.column_roles(names))
        return [name for name in names if name in used]

    def has_own_lengthscales(self, columns: int) -> bool:
        """Return whether each of so many kernel columns gets its own lengthscale."""
        if self.lengthscales == "auto":
            return columns <= _MOST_COLUMNS_FOR_OWN_LENGTHSCALES
        if self.lengthscales == "per_column" and columns > MAX_LENGTHSCALES:
            raise GlassfitError(
                f"At most {MAX_LENGTHSCALES} columns can have their own lengthscales. Set "
                "lengthscales='shared', or put fewer columns in the kernel."
            )
        return self.lengthscales == "per_column"

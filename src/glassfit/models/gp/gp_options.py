"""The parameters of a Gaussian process estimator, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

from glassfit.core.options import check_choice, check_count, column_option
from glassfit.core.response import ResponseOptions
from glassfit.errors import GlassfitError
from glassfit.models.gp.capacity import check_device
from glassfit.models.gp.kernels import KERNELS
from glassfit.tables.conversion import Name
from glassfit.tables.schema import find_columns

MAX_LENGTHSCALES = 256
_MOST_COLUMNS_FOR_OWN_LENGTHSCALES = 64
_NOT_OF_THE_PROCESS = ("tree_share", "variance_power")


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
    family: Any = "gaussian"
    exposure: Any = None
    cluster: Any = None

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
        share = (self.hyperparameters or {}).get("tree_share", 0)
        if not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise GlassfitError(
                f"The hyperparameter 'tree_share' must be from 0 to 1, not {share!r}."
            )
        if self.published and (
            self.family not in ("auto", "gaussian") or self.exposure is not None
        ):
            raise GlassfitError(
                "The published model has Gaussian noise and no exposure. Use the default model.",
                "family",
            )

    @property
    def is_automatic(self) -> bool:
        """Whether the fit chooses its own likelihood, columns and trees."""
        return not (self.published or self.hyperparameters)

    @property
    def learns_features(self) -> bool:
        """Whether GPX looks for cycles and shrinks large categories.

        Those add hyperparameters, so fixed ones allow them only if they come from such a fit.
        """
        return self.is_automatic or ("relevance" in self.fixed and not self.published)

    @property
    def fixed(self) -> dict[str, Any]:
        """The fixed hyperparameters of the Gaussian process itself."""
        return {
            k: v for k, v in (self.hyperparameters or {}).items() if k not in _NOT_OF_THE_PROCESS
        }

    @property
    def response(self) -> ResponseOptions:
        """The options about the target. Fixed hyperparameters are those of a Gaussian fit."""
        as_gaussian = self.family == "auto" and not self.is_automatic and self.exposure is None
        return ResponseOptions(
            "gaussian" if as_gaussian else self.family, self.exposure, self.cluster
        )

    def column_roles(self, names: Sequence[Name]) -> tuple[set[Name], set[Name]]:
        """Return the names of the kernel columns, and those of the explained columns."""

        exposure = column_option("exposure", self.exposure, names)
        features = set(self.response.columns(names)) - {exposure}

        def chosen(option: str) -> set[Name]:
            wanted = getattr(self, option)
            return features & set(names if wanted is None else find_columns(wanted, names, option))

        return chosen("kernel_columns"), chosen("explained_columns")

    def used_columns(self, names: Sequence[Name]) -> list[Name]:
        """Return the columns that have either role, and the exposure, in the table's order."""
        used = {column_option("exposure", self.exposure, names)}.union(*self.column_roles(names))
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

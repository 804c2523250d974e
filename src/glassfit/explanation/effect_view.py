"""What curves and marginal effects ask of a model, beyond `core/fitted_model.py`."""

# ruff: noqa: SLF001
from typing import Any

from glassfit.core import fitted_model
from glassfit.core.model_output import ModelOutput
from glassfit.tables.formulas.design import Terms


class FittedModel(fitted_model.FittedModel):
    def output(self, scale: Any = None, target_class: int | None = None) -> ModelOutput:
        default = "target" if self.model_class.task == "regression" else "probability"
        return self.estimator._model_output(
            self.estimator._chosen_scale(scale or default), target_class
        )

    @property
    def exposure(self) -> int | None:
        return self.estimator._exposure()

    @property
    def terms(self) -> Terms | None:
        return self.estimator._design_terms()

    @property
    def drops_incomplete_rows(self) -> bool:
        """Whether it was told to fit only on rows without missing values."""
        return getattr(self.estimator, "missing", None) == "drop"

    def own_curve(self, column: Any, values: Any, level: float, target_class: int | None) -> Any:
        return self.estimator._own_curve(column, values, level, target_class)

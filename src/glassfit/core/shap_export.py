"""Convert an explanation to the type that the shap package plots."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.tables.columns import distinct_levels, read_measure

if TYPE_CHECKING:
    from glassfit.core.explanation import Explanation


def to_shap(explanation: "Explanation") -> Any:
    """Return a `shap.Explanation`. Its `data` sets colours and its `display_data` sets labels."""
    try:
        import shap
    except ImportError as error:
        raise ImportError("to_shap() needs the shap package: pip install shap") from error
    return shap.Explanation(
        values=explanation.contributions.to_numpy(copy=True),
        base_values=explanation.base.copy(),
        data=np.column_stack([_numbers(cells) for _, cells in explanation.values.items()]),
        display_data=explanation.values.to_numpy(object),
        feature_names=[str(name) for name in explanation.contributions.columns],
    )


def _numbers(cells: "pd.Series[Any]") -> Any:
    if measure := read_measure(cells):
        return measure[1].astype(float)
    positions, _ = distinct_levels(cells)
    return np.where(positions < 0, np.nan, positions)

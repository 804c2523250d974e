"""What `LinearRegression.diagnose` returns."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.core.summary import Block, Grid, Summarised, Summary
from glassfit.errors import counted
from glassfit.models.linear.assumption_checks import (
    Check,
    check_blocks,
    column_inflation,
    run_checks,
)
from glassfit.models.linear.assumption_tests import variance_inflation
from glassfit.models.linear.coefficient_summary import number_cell
from glassfit.models.linear.influence import influence
from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.chunks import Source
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.tables.formulas.design import Design

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COLUMNS_SHOWN = 10
_MOST_ROWS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Summarised):
    """A linear model's assumptions, checked on its training rows. It prints as a summary does.

    Attributes
    ----------
    checks : DataFrame
        By assumption: test, statistic, p_value, effect, effect_size, verdict and remedy. A verdict
        is "no sign" (of trouble), "slight", "problem" or "not tested".
    influence : DataFrame
        By row: fitted, residual, leverage, standardised, studentised and cooks_distance, as R
        defines them. NaN for a row of zero weight.
    vif : Series
        Each term's variance inflation factor.
    gvif : DataFrame
        By column or interaction: the generalised factor `gvif`, its number of terms `df`, and
        `per_term`, which is gvif^(1/df) and reads like a VIF.
    """

    checks: pd.DataFrame
    influence: pd.DataFrame
    vif: "pd.Series[float]"
    gvif: pd.DataFrame
    _target: str

    def plot(self) -> "Figure":
        """Draw residuals against fitted values, normal quantiles, scale-location and leverage."""
        from glassfit.display.residual_plots import plot_diagnostics

        return plot_diagnostics(self.influence, self._target)

    def _summary(self) -> Summary:
        checks = [Check(*row) for row in self.checks.itertuples()]
        blocks: list[Block] = [*check_blocks(checks, ["problem", "slight"])]
        columns = self.gvif.dropna().sort_values("per_term", ascending=False)[:_MOST_COLUMNS_SHOWN]
        rows = self.influence.dropna().nlargest(_MOST_ROWS_SHOWN, "cooks_distance")
        for title, header, frame in (
            ("Most inflated columns", ("column", "GVIF", "terms", "per term"), columns),
            (
                "Most influential rows",
                ("row", "fitted", "residual", "leverage", "studentised", "Cook's D"),
                rows.drop(columns="standardised"),
            ),
        ):
            if lines := [(str(key), *map(number_cell, rest)) for key, *rest in frame.itertuples()]:
                blocks.append(Grid(title, header, tuple(lines)))
        size = counted(len(self.influence), "row")
        return Summary(f"Checks of the linear model of {self._target}, on {size}", tuple(blocks))


def diagnose_fit(
    design: Design,
    fit: LeastSquares,
    source: Source,
    covariance: str,
    y: "pd.Series[Any]",
) -> Diagnosis:
    """Check a fit to the rows of `source`, whose target `y` carries their labels."""
    rows = influence(fit, source)
    checks = run_checks(design, fit, source, rows, covariance)
    measures: dict[str, Floats] = {
        "fitted": rows.fitted,
        "residual": np.subtract(y.to_numpy(), rows.fitted),
        "leverage": rows.leverage,
        "standardised": rows.standardised,
        "studentised": rows.studentised,
        "cooks_distance": rows.cooks_distance,
    }
    inflation = variance_inflation(fit)[int(fit.intercept) :]
    return Diagnosis(
        checks=pd.DataFrame(map(asdict, checks)).set_index("assumption"),
        influence=pd.DataFrame(measures, y.index, copy=False),
        vif=pd.Series(inflation, pd.Index(design.names, name="term"), name="vif"),
        gvif=column_inflation(design, fit),
        _target=str(y.name),
    )

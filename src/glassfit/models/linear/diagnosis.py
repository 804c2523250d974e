"""The assumption checks and influence measures that `LinearRegression.diagnose` returns."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import pandas as pd

from glassfit.core.summary import Block, Grid, Summarised, Summary
from glassfit.errors import GlassfitError, counted
from glassfit.models.linear.assumption_checks import (
    Check,
    check_blocks,
    column_inflation,
    run_checks,
)
from glassfit.models.linear.assumption_tests import variance_inflation
from glassfit.models.linear.coefficient_summary import number_cell
from glassfit.models.linear.influence import influence
from glassfit.models.linear.linear_fit import LinearState
from glassfit.models.linear.ols_fit import chunks_of, solve
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.parts import Whole
from glassfit.tables.partitions.training_parts import Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COLUMNS_SHOWN = 10
_MOST_ROWS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Summarised):
    """The checks of a linear model's assumptions on its training rows.

    `LinearRegression.diagnose` returns it. Print it, or display it in a notebook, to read the
    verdicts and remedies.

    Attributes
    ----------
    checks : DataFrame
        A row for each assumption, with `test`, `statistic`, `p_value`, `effect`, `effect_size`,
        `verdict` and `remedy`. The verdict is "no sign" (of a violation), "slight", "problem" or
        "not tested".
    influence : DataFrame
        A row for each training row, with `fitted`, `residual`, `leverage`, `standardised`,
        `studentised` and `cooks_distance`, as R defines them. A row of zero weight has NaN.
    vif : Series
        The variance inflation factor of each term.
    gvif : DataFrame
        A row for each column or interaction, with its generalised variance inflation factor
        `gvif`, its number of terms `df`, and `per_term`. The last is gvif^(1/df), which is on the
        scale of a VIF.

    See Also
    --------
    LinearRegression.diagnose : Compute a diagnosis.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> diagnosis = gf.LinearRegression().fit(X, y).diagnose(X, y)
    >>> diagnosis.vif.nlargest(2).round(1).to_dict()
    {'s1': 59.2, 's2': 39.2}
    """

    checks: pd.DataFrame
    influence: pd.DataFrame
    vif: "pd.Series[float]"
    gvif: pd.DataFrame
    _target: str

    def plot(self) -> "Figure":
        """Draw the four residual plots of R's `plot.lm`.

        For a large table, the plots show a sample of the rows and the most extreme ones. An exact
        fit has no residuals to plot, and raises an error.

        Returns
        -------
        matplotlib.figure.Figure
            Residuals against fitted values, normal quantiles, scale-location, and leverage.

        See Also
        --------
        LinearRegression.diagnose : Compute a diagnosis.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> figure = gf.LinearRegression().fit(X, y).diagnose(X, y).plot()
        >>> len(figure.axes)
        4
        """
        from glassfit.display.residual_plots import plot_diagnostics

        return plot_diagnostics(self.influence, self._target)

    def _summary(self) -> Summary:
        checks = [Check(*row) for row in self.checks.itertuples()]
        blocks: list[Block] = [*check_blocks(checks, ["problem", "slight"])]
        columns = self.gvif.dropna().sort_values("per_term", ascending=False)[:_MOST_COLUMNS_SHOWN]
        rows = self.influence.dropna().nlargest(_MOST_ROWS_SHOWN, "cooks_distance")
        header: tuple[str, ...] = ("column", "GVIF", "terms", "per term")
        blocks += _grid("Largest variance inflation factors", header, columns)
        header = ("row", "fitted", "residual", "leverage", "studentised", "Cook's D")
        blocks += _grid("Most influential rows", header, rows.drop(columns="standardised"))
        size = counted(len(self.influence), "row")
        return Summary(f"Checks of the linear model of {self._target}, on {size}", tuple(blocks))


def _grid(title: str, header: tuple[str, ...], frame: pd.DataFrame) -> list[Grid]:
    """Return a frame as a summary's table, or nothing if it has no rows."""
    lines = tuple((str(key), *map(number_cell, rest)) for key, *rest in frame.itertuples())
    return [Grid(title, header, lines)] if lines else []


def diagnose_fit(state: LinearState, part: Part, target: str, training_rows: int) -> Diagnosis:
    """Return the diagnosis of a fit, after checking that `part` holds its training rows."""
    if state.absorbed is not None:
        raise GlassfitError(
            "diagnose cannot check a model with absorbed fixed effects. If there are few levels, "
            "fit the same model with C(column) terms instead of |, and diagnose that."
        )
    if state.uneven_weights and part.weights is None:
        raise GlassfitError("The model was fitted with sample_weight, so diagnose needs it too.")
    if len(part.y) >= state.fit.n_rows and not any(state.design.undefined(part.table)):
        fit, moments = solve(state.design, Whole(part))
        if state.moments.match(moments):
            return _diagnose(state, fit, part, target)
    raise GlassfitError(
        f"diagnose needs the {counted(training_rows, 'row')} that the model was fitted on, with "
        f"the same target and weights, and these {len(part.y):,} differ. With new rows, use "
        "evaluate to measure the model's accuracy instead."
    )


def _diagnose(state: LinearState, fit: LeastSquares, part: Part, target: str) -> Diagnosis:
    design, source = state.design, chunks_of(state.design, part)
    rows = influence(fit, source)
    checks = run_checks(design, fit, source, rows, state.covariance_kind)
    measures = pd.DataFrame(vars(rows), part.table.frame.index, copy=False)
    measures["residual"] = part.y - rows.fitted  # in the target's units, not multiplied by √w
    inflation = variance_inflation(fit)[int(fit.intercept) :]
    return Diagnosis(
        checks=pd.DataFrame(map(asdict, checks)).set_index("assumption"),
        influence=measures,
        vif=pd.Series(inflation, pd.Index(design.names, name="term"), name="vif"),
        gvif=column_inflation(design, fit),
        _target=target,
    )

"""Which pairs of columns interact: where the effect of one depends on the value of the other."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.fitted_model import FittedModel
from glassfit.core.model_output import ModelOutput
from glassfit.core.options import check_count
from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, counted, listing
from glassfit.explanation.column_values import (
    class_position,
    code_rows,
    column_position,
    link_option,
    output_name,
    own_model,
    predictable,
    shuffled,
)
from glassfit.explanation.curves import EffectCurve, coded_curve, default_cells, line_cells
from glassfit.explanation.near_copies import correlated_pairs
from glassfit.explanation.pair_draws import DRAWS, Draws, screening_draws
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column
from glassfit.tables.formatting import format_percent
from glassfit.tables.target import Classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Every pair is measured on some draws, and the strongest are measured again on all of them.
_MEASURED_AGAIN = 10
_ROWS_FOR_CURVES, _MOST_LINES, _MOST_LEVELS = 50, 5, 12


@dataclass(frozen=True, eq=False, repr=False)
class Interactions(Summarised):
    """Pairs of columns, ranked by the strength of their interaction in a model.

    Attributes
    ----------
    table : DataFrame
        One row for each pair, the strongest first. `first` and `second` name the columns.
        `strength` is the standard deviation of the part of the output that depends on both at once,
        is 0 if their effects add up, and is NaN if one is nearly a copy of the other.
        `lower` and `upper` are its interval, for the ten strongest
        pairs of a model with a covariance. `share` is its square over the output's variance.
    scale : str
        The scale of the output, such as "target", "log" or "log-odds".

    See Also
    --------
    interactions : Make one.

    Examples
    --------
    >>> import glassfit as gf
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> model = gf.LinearRegression(formula="x0 * x2 + x1").fit(X, X[:, 0] * X[:, 2] + X[:, 1] ** 2)
    >>> gf.interactions(model, X).table.loc[0, ["first", "second"]].tolist()
    ['x0', 'x2']
    """

    table: pd.DataFrame
    scale: Scale
    _model: FittedModel = field(repr=False)
    _output: ModelOutput = field(repr=False)
    _rows: Floats = field(repr=False)
    _level: float = field(repr=False)
    _left_out: int = field(repr=False)

    def plot(self, rank: int = 0) -> "Figure":
        """Draw the ranking, and one pair as curves of one column at several values of the other.

        Parameters
        ----------
        rank : int, default=0
            The row of `table` to draw. The default is the strongest pair.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. Where the curves differ, the columns interact.

        See Also
        --------
        GPXRegressor.curve : With `by`, the same curves as a frame.

        Examples
        --------
        >>> import glassfit as gf
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> model = gf.TreeRegressor().fit(X, X[:, 0] * (X[:, 2] > 0))
        >>> len(gf.interactions(model, X).plot().axes)
        2
        """
        from glassfit.display.curve_plots import plot_interactions

        return plot_interactions(self.table, pair_curve(self, rank))

    def _summary(self) -> Summary:
        quantity = output_name(self._model, self._output)
        strong = self.table[self.table["strength"] > 0].head(_MEASURED_AGAIN)
        blocks: list[Block] = [Note("There are none: on this scale, the columns' effects add up.")]
        if len(strong):
            interval = (f"{format_percent(self._level)} from", "to") * self._output.has_errors
            rows = tuple(
                (f"{a} × {b}", size, *(low, high)[: len(interval)], f"{share:.1%}")
                for a, b, size, low, high, share in strong.itertuples(index=False)
            )
            text = (
                f"The strength is the standard deviation of the part of {quantity} that depends on "
                "both columns at once. It describes the model, not causes."
            )
            header = ("pair", "strength", *interval, "share of variance")
            blocks = [Grid("The strongest pairs", header, rows), Note(text)]
        if len(copies := self.table[self.table["strength"].isna()]):
            names = listing(f"{a} × {b}" for a, b, *_ in copies.itertuples(index=False))
            text = "These columns always move together, so their interaction cannot be measured"
            blocks.append(Note(f"{text}: {names}."))
        if self._left_out:
            weak = counted(self._left_out, "column")
            blocks.append(Note(f"The pairs of the {weak} with the least effect were not measured."))
        return Summary(f"Interactions in {quantity}", tuple(blocks))


def interactions(
    model: Any,
    X: Any,
    *,
    columns: Any = None,
    scale: Any = None,
    target_class: Any = None,
    level: float = 0.95,
) -> Interactions:
    """Rank the pairs of columns by how much the effect of one depends on the other.

    Parameters
    ----------
    model : fitted glassfit model
        The model to describe.
    X : DataFrame or array of shape (n_rows, n_columns)
        Typical rows, such as the training rows. A fixed sample of them is used.
    columns : list of str, default=None
        The columns whose pairs are ranked. The default is the 25 with the most effect.
    scale : {"link", "target", "probability"}, default=None
        The scale on which effects should add up. The default is the model's own, such as the
        log-odds, on which an additive model has no interactions.
    target_class : class label, default=None
        A classifier's class. The default is the positive class of two, or else the most common.
    level : float, default=0.95
        The confidence level of the intervals.

    Returns
    -------
    Interactions
        The ranking in its `table`, and a `plot` of the strongest pair.

    See Also
    --------
    GPXRegressor.curve : With `by`, one column's effect at several values of another.

    Examples
    --------
    >>> import glassfit as gf
    >>> import numpy as np
    >>> import pandas as pd
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])
    >>> model = gf.LinearRegression(formula="a * b + c").fit(X, 2 * X.a * X.b + np.sin(X.c))
    >>> gf.interactions(model, X).table[["first", "second", "strength"]].round()
      first second  strength
    0     a      b       2.0
    1     a      c       0.0
    2     b      c       0.0
    """
    fitted = own_model(model, "interactions")
    target, schema = fitted.target, fitted.schema
    if isinstance(target, Classes) and target_class is None and fitted.positive_class is None:
        target_class = target.labels[int(np.argmax(target.shares))]
    output = link_option(fitted, scale, class_position(fitted, target_class))
    factor = interval_factor(level, output.degrees_of_freedom)
    names = schema.used if columns is None else [columns] if isinstance(columns, str) else columns
    positions = sorted({column_position(schema, name, "columns") for name in names})
    if len(positions) < 2:
        raise GlassfitError("An interaction needs two columns, but there is only one.", "columns")
    table = code_rows(fitted, X)
    rows = shuffled(table.values()[predictable(fitted, table)])[: 2 * DRAWS]
    if len(rows) < 2:
        raise GlassfitError("Interactions are measured between rows, but X has only one.", "X")

    draws = Draws(output, rows)
    kept = positions if columns is not None else draws.most_important(positions)
    copies = correlated_pairs(schema, rows, kept)
    pairs = [pair for pair in combinations(kept, 2) if pair not in copies]
    count = screening_draws(len(pairs))
    strength = np.array([draws.strength(pair, count) for pair in pairs])
    # Measure again until the leaders of the ranking all rest on every draw.
    done = np.full(len(pairs), count == DRAWS)
    while not done[top := np.argsort(-strength, kind="stable")[:_MEASURED_AGAIN]].all():
        for i in top[~done[top]]:
            strength[i], done[i] = draws.strength(pairs[i], DRAWS), True
    bounds = np.full((len(pairs) + len(copies), 2), np.nan)
    for i in top[strength[top] > 0] if output.has_errors else ():
        bounds[i] = draws.interval(pairs[i], strength[i], factor)
    pairs, strength = pairs + copies, np.r_[strength, [np.nan] * len(copies)]
    frame = pd.DataFrame([[schema.used[j] for j in p] for p in pairs], columns=["first", "second"])
    share = strength**2 / (np.nanvar(draws.outputs((), DRAWS)) or np.nan)
    frame = frame.assign(strength=strength, lower=bounds[:, 0], upper=bounds[:, 1], share=share)
    frame = frame.sort_values("strength", ascending=False, kind="stable", ignore_index=True)
    return Interactions(
        frame, output.scale, fitted, output, rows, level, len(positions) - len(kept)
    )


def pair_curve(found: Interactions, rank: int = 0, scale: Any = None) -> EffectCurve:
    """Return the curves of one pair, along the column with more values, on any scale."""
    check_count("rank", rank, 0)
    if rank >= len(found.table):
        raise GlassfitError(f"rank must be below {len(found.table)}, the number of pairs.", "rank")
    model, output, rows, level = found._model, found._output, found._rows, found._level  # noqa: SLF001
    output = output if scale is None else model.output(scale, output.target_class)
    columns, reference = model.schema.columns, model.reference_row()

    def detail(j: int) -> tuple[bool, int]:
        count = len(np.unique(rows[:, j]))
        return not isinstance(columns[j], Categorical) and count > 2, min(count, _MOST_LEVELS)

    pair = [model.schema.used.index(found.table[side][rank]) for side in ("first", "second")]
    j, k = sorted(pair, key=detail, reverse=True)
    return coded_curve(
        model,
        output,
        j,
        rows[:_ROWS_FOR_CURVES],
        cells=_cells_to_draw(columns[j], reference[j], rows[:, j]),
        k=k,
        by_cells=line_cells(columns[k], reference[k], rows[:, k], _MOST_LINES),
        level=level,
    )


def _cells_to_draw(column: Column, origin: float, seen: Floats) -> Floats:
    if isinstance(column, Categorical):
        return line_cells(column, origin, seen, _MOST_LEVELS)
    return default_cells(column, origin, seen, points=20)

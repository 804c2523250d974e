"""The goal and the result of `what_would_change`."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.core.model_output import ModelOutput
from glassfit.core.options import check_count
from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, counted
from glassfit.explanation.changed_rows import differing
from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import format_number, format_probability, format_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_CAUSES = (
    "This describes the model, not causes: it says what the model would predict for a changed row, "
    "and not what would happen if someone made the change."
)
_MOST_ROWS_PRINTED = 20


@dataclass(frozen=True)
class Goal:
    """An output strictly between `above` and `below`, one of which may be infinite."""

    above: float
    below: float

    def __str__(self) -> str:
        ends = [(word, end) for word, end in vars(self).items() if math.isfinite(end)]
        # A threshold that was computed, such as 1/6, does not need all its digits.
        return " and ".join(
            f"{word} {format_number(end, 6 if abs(end) < 0.99 else 10)}" for word, end in ends
        )

    def shortfall(self, outputs: Floats) -> Floats:
        """Return how far each output is from the goal. It is negative if the goal is met."""
        with np.errstate(invalid="ignore"):
            gaps = np.maximum(self.above - outputs, outputs - self.below)
        return np.where(np.isfinite(outputs), gaps, np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Changes(Summarised):
    """The changes to each row that bring a model's prediction to a goal.

    They describe the model, not causes.

    Attributes
    ----------
    rows : DataFrame
        `X` with the changes. A row is unchanged if it meets the goal already, or cannot reach it.
    found : Series of bool
        Whether each of the `rows` meets the goal, with the index of `X`.
    table : DataFrame
        One line for each change: `row`, `column`, the `old` and `new` values, the row's prediction
        `before` and `after` all its changes, and `probability`.
    outcomes : DataFrame
        One line for each row, with the index of `X`: `found`, `before`, `after`, `probability` and
        a `note` in words. `probability` is the model's probability that the true mean (or the true
        probability of the class) meets the goal. It is NaN if the model has no covariance.

    See Also
    --------
    what_would_change : Make one.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
    >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
    >>> gf.what_would_change(model, X.head(3), above=215, vary=["garden"]).found.tolist()
    [False, False, True]
    """

    rows: pd.DataFrame
    found: "pd.Series[bool]"
    table: pd.DataFrame
    outcomes: pd.DataFrame
    _goal: Goal = field(repr=False)
    _quantity: str = field(repr=False)
    _before: Floats = field(repr=False)
    _after: Floats = field(repr=False)
    _output: ModelOutput = field(repr=False)

    def plot(self, row: int | None = None) -> "Figure":
        """Draw how one row's changes, made one after another, move its prediction to the goal.

        Parameters
        ----------
        row : int, default=None
            The position of the row in `X`. The default is the first row that has a change.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, with 95% intervals if the model has a covariance.

        See Also
        --------
        Explanation.plot : Draw the contributions to a prediction.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> len(gf.what_would_change(model, X, above=250, vary=["area"]).plot().axes)
        1
        """
        from glassfit.display.change_plots import plot_changes

        changed = differing(self._after, self._before)
        row = int(changed.any(axis=1).argmax()) if row is None else row
        check_count("row", row, 0)
        if row >= len(changed):
            raise GlassfitError(f"There is no row {row}: X has {counted(len(changed), 'row')}.")
        steps = [self._before[row]]
        for j in np.flatnonzero(changed[row]):
            steps.append(np.where(np.arange(changed.shape[1]) == j, self._after[row], steps[-1]))
        lines = self.table[changed.nonzero()[0] == row].itertuples()
        labels = [f"{c.column}: {format_value(c.old)} → {format_value(c.new)}" for c in lines]
        title = f"Row {self.rows.index[row]}: " + (
            f"what brings it {self._goal}" if labels else self.outcomes["note"].iloc[row]
        )
        found = self._output.combine(np.array(steps)[:, None], np.ones((1, 1)))
        return plot_changes(found, self._output, labels, self._goal, title, self._quantity)

    def _summary(self) -> Summary:
        changes = differing(self._after, self._before).sum(axis=1)
        found, lines = self.found.to_numpy(), self.table.itertuples()
        rows: list[tuple[Any, ...]] = []
        for count, outcome in zip(
            changes, self.outcomes[:_MOST_ROWS_PRINTED].itertuples(), strict=False
        ):
            own = [next(lines) for _ in range(count)]
            words = [f"{c.column}: {format_value(c.old)} → {format_value(c.new)}" for c in own]
            chance: Any = outcome.probability
            shown = [format_probability(chance) if chance >= 0 else ""] * self._output.has_errors
            text = "; ".join(words) + f" (note: {outcome.note})" * bool(outcome.note)
            rows.append(
                (
                    str(outcome.Index),
                    outcome.before,
                    outcome.after,
                    *shown,
                    text if words else outcome.note,
                )
            )
        header = (
            "row",
            "before",
            "after",
            *["goal really met"] * self._output.has_errors,
            "changes",
        )
        counts = (
            f"Of {counted(len(found), 'row')}: {(changes > 0).sum():,} changed, "
            f"{(found & (changes == 0)).sum():,} already there, {(~found).sum():,} out of reach"
        )
        if len(found) > len(rows):
            counts += f" (the first {len(rows)} are shown)"
        blocks: list[Block] = [Grid(counts, header, tuple(rows)), Note(NOT_CAUSES)]
        return Summary(f"What would bring {self._quantity} {self._goal}", tuple(blocks))

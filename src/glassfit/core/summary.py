"""The summary of a fitted model, and the few types of block that it is made of.

The terminal, notebooks and the report can show these blocks, so they need no code for each model.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from typing import TypeAlias

import numpy as np
from rich.cells import cell_len

from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import format_number, format_percent, shorten
from glassfit.tables.training import Note as Note

_CELL_WIDTH = 60


def align(rows: list[list[str]], to_right: list[bool]) -> list[str]:
    """Pad the cells so that their columns line up in a terminal, and return indented lines."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        spaces = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, spaces, to_right, strict=True)
        padded = (space + cell if right else cell + space for cell, space, right in cells)
        lines.append(("  " + "  ".join(padded)).rstrip())
    return lines


@dataclass(frozen=True)
class Grid:
    """A table of text and numbers. An empty `header` makes it a list of facts."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str | int | float, ...], ...]

    def _cells(self) -> tuple[list[list[str]], list[bool]]:
        """Return the rows as text, and for each column whether it holds numbers."""
        texts = [[c if isinstance(c, str) else format_number(c) for c in row] for row in self.rows]
        numeric = [
            bool(self.header) and not all(isinstance(cell, str) for cell in column)
            for column in zip(*self.rows or [self.header], strict=True)
        ]
        return texts, numeric

    def text_form(self) -> str:
        """Return the block as plain text."""
        texts, numeric = self._cells()
        rows = [list(self.header), *texts] if self.header else texts
        rows = [[shorten(cell, _CELL_WIDTH) for cell in row[:-1]] + row[-1:] for row in rows]
        return "\n".join([self.title, *align(rows, numeric)])

    def html_form(self) -> str:
        """Return the block as HTML."""
        texts, numeric = self._cells()

        def line(tag: str, row: list[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{"right" if right else "left"}">{escape(cell)}</{tag}>'
                for cell, right in zip(row, numeric, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = f"<thead>{line('th', list(self.header))}</thead>" if self.header else ""
        body = "".join(line("td", row) for row in texts)
        return f"<table><caption>{escape(self.title)}</caption>{head}<tbody>{body}</tbody></table>"


@dataclass(frozen=True)
class Intervals:
    """Labelled estimates of one `quantity`, with their intervals. `plot(name)` draws them."""

    name: str
    title: str
    quantity: str
    labels: tuple[str, ...]
    estimate: Floats
    lower: Floats
    upper: Floats
    level: float = 0.95

    def _as_grid(self) -> Grid:
        share = format_percent(self.level)
        lower, upper = (
            ["" if np.isnan(b) else b for b in each] for each in (self.lower, self.upper)
        )
        rows = zip(self.labels, self.estimate, lower, upper, strict=True)
        return Grid(self.title, ("", self.quantity, f"{share} from", "to"), tuple(rows))

    def text_form(self) -> str:
        """Return the block as plain text."""
        return self._as_grid().text_form()

    def html_form(self) -> str:
        """Return the block as HTML."""
        return self._as_grid().html_form()


@dataclass(frozen=True)
class Line:
    """One line of a `Curve`, with an optional confidence band."""

    label: str
    y: Floats
    lower: Floats | None = None
    upper: Floats | None = None


@dataclass(frozen=True)
class Curve:
    """Lines that share their x values, the most important first. `plot(name)` draws them.

    `chosen` is an x value to mark, and `discrete` says that x takes whole numbers.
    """

    name: str
    title: str
    x_label: str
    y_label: str
    x: Floats
    lines: tuple[Line, ...]
    chosen: float | None = None
    log_x: bool = False
    discrete: bool = False

    def text_form(self) -> str:
        """Return a sentence that says how to draw the curve."""
        return f"{self.title}: see plot({self.name!r})."

    def html_form(self) -> str:
        """Return the same as HTML."""
        return Note(self.text_form()).html_form()


@dataclass(frozen=True)
class Node:
    """A node of a `Tree`. `condition` leads to it from its parent, and `text` describes it."""

    depth: int
    condition: str
    text: str
    value: float


@dataclass(frozen=True)
class Tree:
    """Nodes in depth-first order, the root first. `plot(name)` draws them, shaded by value."""

    name: str
    title: str
    nodes: tuple[Node, ...]

    def text_form(self) -> str:
        """Return the block as indented lines."""
        lines = (
            f"  {'|  ' * n.depth}{shorten(n.condition, 200)}: {shorten(n.text, 200)}"
            for n in self.nodes
        )
        return "\n".join([self.title, *lines])

    def html_form(self) -> str:
        """Return the same as HTML."""
        return f"<pre>{escape(self.text_form())}</pre>"


Picture: TypeAlias = Intervals | Curve | Tree
Block: TypeAlias = Note | Grid | Picture


@dataclass(frozen=True, repr=False)
class Summary:
    """A description of a fitted model, which prints as text and shows as tables in a notebook.

    Every model's `summary` method returns one. It lists the warnings from the fit, what the model
    learned, and how each column was treated. It is meant for reading: to use the numbers in code,
    take them from the model's attributes, such as `coefficients_`.

    See Also
    --------
    glassfit.Explanation : The contributions to individual predictions.
    glassfit.report : An HTML report that also measures accuracy.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
    >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
    >>> print(model.summary())
    Linear ... of y, fitted on 6 rows
    ...
    Columns
      column  kind      missing  reference  values seen
      area    number          0  75         50 to 100
      garden  category        0  False      'False', 'True'
    """

    _title: str
    _blocks: tuple[Block, ...]

    def __repr__(self) -> str:
        return "\n\n".join([self._title, *(block.text_form() for block in self._blocks)])

    def _repr_html_(self) -> str:
        blocks = "".join(block.html_form() for block in self._blocks)
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        heading = f"<h4>{escape(self._title)}</h4>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{blocks}</div>'


class Summarised(ABC):
    """A result that prints as its summary, and shows as its summary in a notebook."""

    @abstractmethod
    def _summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()

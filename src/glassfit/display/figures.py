"""What all plots share: a figure free of pyplot's state, colours, and text that stays text."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from glassfit.tables.formatting import format_number

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
UP, DOWN, INK, FAINT = "#0072B2", "#E69F00", "#222222", "#888888"
PALETTE = (UP, DOWN, "#009E73", "#CC79A7", "#56B4E9", "#D55E00", INK)
WIDTH = 7.0

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a column called cost_$_per_$ is not mathematics
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "legend.frameon": False,
}


class Plot(Figure):
    """A matplotlib figure that a notebook shows without pyplot having been imported."""

    def _repr_svg_(self) -> str:
        return to_svg(self)


@contextmanager
def new_plot(height: float, width: float = WIDTH) -> Iterator[Plot]:
    """Make an empty figure, sized in inches, with the house style for what is drawn in it."""
    with matplotlib.rc_context(_STYLE):
        yield Plot(figsize=(width, height), layout="constrained")


def plain_numbers(axes: Axes, which: str = "x") -> None:
    """Label ticks with whole values, without an offset or a power of ten in the corner."""
    for name in which:
        axis = axes.xaxis if name == "x" else axes.yaxis
        axis.set_major_formatter(lambda value, _: format_number(value, digits=12))
        axis.set_minor_formatter(NullFormatter())
        if axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(nbins=6, steps=[1, 2, 5, 10]))


def label_rows(axes: Axes, labels: list[str]) -> None:
    """Name the rows of a horizontal chart from the top down, and mark zero."""
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=FAINT, linewidth=0.8)
    plain_numbers(axes)


def to_svg(figure: Figure) -> str:
    """Return the figure as an <svg> element whose text the browser sets in its own fonts."""
    buffer = io.StringIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "glassfit"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from|Matplotlib currently does not support"
        )
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    text = buffer.getvalue()
    return text[text.index("<svg") :]

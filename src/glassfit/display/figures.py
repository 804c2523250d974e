"""What all plots share: colours, style, and figures that do not use pyplot's global state."""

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
    "text.parse_math": False,  # so that a name like cost_$_per_$ is not set as a formula
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "legend.frameon": False,
}


class Plot(Figure):
    """A matplotlib figure that a notebook can show even if pyplot has not been imported."""

    def _repr_svg_(self) -> str:
        return to_svg(self)


@contextmanager
def new_plot(height: float, width: float = WIDTH, title: str = "") -> Iterator[Plot]:
    """Make a figure, sized in inches. What is drawn inside the context gets the shared style."""
    with matplotlib.rc_context(_STYLE):
        figure = Plot(figsize=(width, height), layout="constrained")
        if title:
            figure.suptitle(title, x=0.01, ha="left")
        yield figure


def draw_points(axes: Axes, x: Any, y: Any, alpha: float = 0.5, label: str | None = None) -> None:
    """Draw one small, translucent point for each row."""
    axes.plot(x, y, "o", color=UP, alpha=alpha, markersize=3.5, markeredgewidth=0, label=label)


def plain_numbers(axes: Axes, which: str = "x") -> None:
    """Write tick labels in full, without an offset or a power of ten in the corner."""
    for name in which:
        axis = axes.xaxis if name == "x" else axes.yaxis
        axis.set_major_formatter(lambda value, _: format_number(value, digits=12))
        axis.set_minor_formatter(NullFormatter())
        if axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(nbins=6, steps=[1, 2, 5, 10]))


def label_rows(axes: Axes, labels: list[str]) -> None:
    """Label the rows of a horizontal chart from the top down, and draw a line at zero."""
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=FAINT, linewidth=0.8)
    plain_numbers(axes)


def to_svg(figure: Figure) -> str:
    """Return the figure as an <svg> element whose text is drawn in the browser's own fonts."""
    buffer, metadata = io.StringIO(), dict.fromkeys(["Date", "Creator", "Format", "Type"])
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "glassfit"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from|Matplotlib currently does not support"
        )
        figure.savefig(buffer, format="svg", metadata=metadata)
    text = buffer.getvalue()
    return text[text.index("<svg") :]

"""A tree as boxes, from the root on the left to the leaves on the right."""

import textwrap

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import FancyBboxPatch

from glassfit.core.summary import Tree
from glassfit.display.figures import FAINT, INK, UP, WIDTH, Plot, new_plot
from glassfit.errors import GlassfitError
from glassfit.tables.formatting import shorten

# In inches, which are also the axes' units.
_BOX_WIDTH, _BOX_HEIGHT, _ACROSS, _DOWN = 1.42, 0.52, 1.6, 0.6
_CHARACTERS = 22
_READABLE_DEPTH, _READABLE_NODES, _DRAWABLE_DEPTH = 6, 47, 30


def fits_a_page(tree: Tree) -> bool:
    """Return whether the plot can still be read when it is scaled to the width of a page."""
    return len(tree.nodes) <= _READABLE_NODES and _depth(tree) <= _READABLE_DEPTH


def plot_tree(tree: Tree) -> Plot:
    """Draw each node's condition and prediction in a box, which is darker for a higher value."""
    if _depth(tree) > _DRAWABLE_DEPTH:
        raise GlassfitError(
            f"A tree deeper than {_DRAWABLE_DEPTH} is too large to draw. Print the summary instead."
        )
    children, heights = _layout(tree)
    values = np.array([node.value for node in tree.nodes])
    shades = 0.05 + 0.5 * (values - values.min()) / (np.ptp(values) or 1)
    width, height = max(WIDTH, _ACROSS * (_depth(tree) + 1)), max(heights) + _DOWN
    with new_plot(height + 0.45, width, shorten(tree.title, 80)) as figure:
        axes = figure.subplots()
        axes.set(xlim=(-0.05, width - 0.1), ylim=(height - _DOWN / 2, -_DOWN / 2))
        axes.set_axis_off()
        for node, below, y, shade in zip(tree.nodes, children, heights, shades, strict=True):
            x = node.depth * _ACROSS
            fork = x + (_BOX_WIDTH + _ACROSS) / 2
            for child in below:
                ys = [y, y, heights[child], heights[child]]
                axes.plot([x + _BOX_WIDTH, fork, fork, x + _ACROSS], ys, color=FAINT, linewidth=0.8)
            box = FancyBboxPatch(
                (x, y - _BOX_HEIGHT / 2),
                _BOX_WIDTH,
                _BOX_HEIGHT,
                boxstyle="round,pad=0,rounding_size=0.05",
                facecolor=tuple(1 - shade * (1 - np.array(to_rgb(UP)))),
                edgecolor="none" if below else INK,
                linewidth=0.8,
            )
            axes.add_patch(box)
            label = "\n".join([*_two_lines(node.condition), shorten(node.text, _CHARACTERS + 3)])
            axes.text(x + _BOX_WIDTH / 2, y, label, ha="center", va="center", size=7.5, color=INK)
    return figure


def _depth(tree: Tree) -> int:
    return max(node.depth for node in tree.nodes)


def _layout(tree: Tree) -> tuple[list[list[int]], list[float]]:
    """Return each node's children and height. A parent is centred on its children."""
    children: list[list[int]] = [[] for _ in tree.nodes]
    latest: dict[int, int] = {}
    for i, node in enumerate(tree.nodes):
        latest[node.depth] = i
        if node.depth:
            children[latest[node.depth - 1]].append(i)
    heights = _DOWN * (np.cumsum([not below for below in children]) - 1.0)
    for i in reversed(range(len(children))):
        if children[i]:
            heights[i] = heights[children[i]].mean()
    return children, heights.tolist()


def _two_lines(condition: str) -> list[str]:
    """Wrap a condition. A long one loses its middle, since the threshold is at its end."""
    first, *rest = textwrap.wrap(shorten(condition, 200), _CHARACTERS) or [""]
    second = " ".join(rest)
    if len(second) > _CHARACTERS:
        second = "…" + second[1 - _CHARACTERS :]
    return [first, second] if rest else [first]

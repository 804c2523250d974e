"""Arithmetic on the cells of one coded row, kept as a graph so that it can be translated.

NaN stands for a missing or undefined value. It passes through arithmetic, and it fails every
comparison. An operation on constants is computed at once, so the graph holds only real work.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from glassfit.numerics.arrays import Floats

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal")


@dataclass(frozen=True, eq=False)
class Node:
    """An operation on other nodes, a "number", or the cell of the "column" at position `value`.

    An operation is one of `_OWN`, or has the name of a function in NumPy or `scipy.special`.
    `columns` has the positions of all the columns on which the node depends.
    """

    operation: str
    operands: tuple["Node", ...] = ()
    value: float = 0.0
    columns: frozenset[int] = frozenset()

    # NumPy's numbers must leave arithmetic with a node to the methods below.
    __array_ufunc__ = None

    @property
    def constant(self) -> bool:
        return self.operation == "number"

    def __add__(self, other: "Value") -> "Node":
        return total([self, other])

    def __sub__(self, other: "Value") -> "Node":
        return self if _is(other, 0) else apply("subtract", self, other)

    def __mul__(self, other: "Value") -> "Node":
        return product([self, other])

    def __truediv__(self, other: "Value") -> "Node":
        """Divide by something that cannot be zero. The operation "divide" allows zero."""
        return self if _is(other, 1) else apply("ratio", self, other)

    def __neg__(self) -> "Node":
        return apply("negative", self)

    def __lt__(self, other: "Value") -> "Node":
        return apply("less", self, other)

    def __le__(self, other: "Value") -> "Node":
        return apply("less_equal", self, other)

    def __gt__(self, other: "Value") -> "Node":
        return apply("greater", self, other)

    def __ge__(self, other: "Value") -> "Node":
        return apply("greater_equal", self, other)


Value: TypeAlias = Node | float


def _select(first: float, index: Any, *options: Any) -> Any:
    chosen = [index == first + i for i in range(len(options) - 1)]
    return np.select(chosen, options[:-1], options[-1])


_OWN: dict[str, Callable[..., Any]] = {
    "sum": lambda *parts: reduce(np.add, parts),
    "product": lambda *parts: reduce(np.multiply, parts),
    "greatest": lambda *parts: reduce(np.maximum, parts),
    "all": lambda *parts: reduce(np.logical_and, parts),
    "any": lambda *parts: reduce(np.logical_or, parts),
    "ratio": np.divide,
    "missing": np.isnan,
    "fill": lambda x, other: np.where(np.isnan(x), other, x),
    "case": lambda *parts: np.select([c == 1 for c in parts[:-1:2]], parts[1::2], parts[-1]),
    # It marks a result that may be ∞ − ∞ or the like, which databases do not treat as missing.
    "checked": lambda x: x,
}


def _compute(operation: str, value: float, operands: Sequence[Any]) -> Any:
    with np.errstate(all="ignore"):
        if operation == "select":
            return _select(value, *operands)
        function = _OWN.get(operation) or getattr(np, operation, None)
        return np.asarray((function or getattr(special, operation))(*operands), dtype=float)


def _is(given: Value, number: float) -> bool:
    return (node := as_node(given)).constant and node.value == number


def as_node(given: Value) -> Node:
    """Return a number as a node, and a node as it is."""
    return given if isinstance(given, Node) else Node("number", value=float(given))


def cell(column: int) -> Node:
    """Return the coded cell of the column at a position."""
    return Node("column", value=column, columns=frozenset([column]))


def apply(operation: str, *given: Value, value: float = 0.0) -> Node:
    """Return an operation on some values, leaving out whatever is already decided."""
    operands = [as_node(each) for each in given]
    if all(each.constant for each in operands):
        return as_node(_compute(operation, value, [np.float64(each.value) for each in operands]))
    first = operands[0]
    if operation == "select" and first.constant:
        position = first.value - value
        return operands[1 + int(position) if 0 <= position < len(operands) - 2 else -1]
    if operation == "case":
        for i in reversed(range(0, len(operands) - 1, 2)):
            if operands[i].constant:
                holds = operands[i].value == 1
                operands[i:] = [operands[i + 1]] if holds else operands[i + 2 :]
    if operation in ("all", "any"):
        decisive = float(operation == "any")
        if any(_is(each, decisive) for each in operands):
            return as_node(decisive)
        operands = [each for each in operands if not each.constant]
    if operation in ("sum", "product"):
        neutral = float(operation == "product")
        operands = [each for each in operands if not _is(each, neutral)]
    if len(operands) == 1 and operation in ("sum", "product", "case", "all", "any", "greatest"):
        return operands[0]
    columns = frozenset[int]().union(*(each.columns for each in operands))
    return Node(operation, tuple(operands), value, columns)


def total(parts: Iterable[Value]) -> Node:
    """Return the sum of some values."""
    return apply("sum", 0.0, *parts)


def product(parts: Iterable[Value]) -> Node:
    """Return the product of some values."""
    return apply("product", 1.0, *parts)


def case(*branches: tuple[Node, Value], otherwise: Value = math.nan) -> Node:
    """Return the value of the first branch whose condition holds."""
    return apply("case", *(part for branch in branches for part in branch), otherwise)


def select(index: Node, options: Iterable[Value], otherwise: Value = math.nan) -> Node:
    """Return the option at a position, or `otherwise` if there is none, as for an unseen level."""
    return apply("select", index, *options, otherwise)


def is_missing(x: Node) -> Node:
    """Return the condition that a value is missing or undefined."""
    return apply("missing", x)


def fill(x: Node, other: Value) -> Node:
    """Return a value, or another where it is missing."""
    return apply("fill", x, other)


def clip(x: Node, low: float, high: float) -> Node:
    """Return a value that is moved into a range."""
    return case((x < low, low), (x > high, high), otherwise=x)


def finite(x: Node) -> Node:
    """Return a value, or NaN if it is infinite."""
    return case((apply("abs", x) < math.inf, x))


def polynomial(x: Node, coefficients: Iterable[Value]) -> Node:
    """Return a polynomial by Horner's rule. The coefficient of the highest power comes first."""
    return reduce(lambda so_far, next_one: so_far * x + next_one, map(as_node, coefficients))


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Return every node under the roots once, each after its operands."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, ready = stack.pop()
        if ready:
            done[node] = None
        elif node not in done:
            stack += [(node, True), *((each, False) for each in reversed(node.operands))]
    return list(done)


def evaluate(root: Node, cells: Mapping[int, Floats]) -> Floats:
    """Return the values of a node for some cells, which are keyed by their column's position."""
    found: dict[Node, Any] = {}
    for node in in_order([root]):
        if node.operands:
            found[node] = _compute(node.operation, node.value, [found[x] for x in node.operands])
        else:
            found[node] = np.float64(node.value) if node.constant else cells[int(node.value)]
    return np.asarray(found[root], dtype=float)


def substitute(root: Node, cells: Mapping[int, float]) -> Node:
    """Return a node with the cells of some columns fixed."""
    found: dict[Node, Node] = {}
    for node in in_order([root]):
        if node.columns.isdisjoint(cells):
            found[node] = node
        elif node.operands:
            operands = (found[each] for each in node.operands)
            found[node] = apply(node.operation, *operands, value=node.value)
        else:
            found[node] = as_node(cells[int(node.value)])
    return found[root]

"""Rewrite arithmetic in operations that every engine has, and that cannot stop a query.

NumPy answers log(0), exp(1000) or 1/0 with an infinity or NaN, where a database may raise an error.
So each such function gets an argument that is safe in every row, and a CASE supplies the rest. The
guard is inside the call, because a value may be computed in an earlier step than its CASE.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from scipy import special

from glassfit.numerics.arrays import Floats
from glassfit.numerics.symbolic import (
    Node,
    apply,
    case,
    clip,
    finite,
    in_order,
    polynomial,
)

_LARGEST_LOG = 709.782712893
# PostgreSQL raises an error if a product underflows, so what is below 1e-304 becomes zero.
_SMALLEST_LOG = -700.0
_LONGEST_LOOKUP = 64
_NORMAL_DEGREE, _NORMAL_MIDDLE, _NORMAL_END = 20, 5.0, 38.0

_abs, _floor, _equal = (partial(apply, name) for name in ("abs", "floor", "equal"))


def portable(roots: Sequence[Node]) -> list[Node]:
    """Return the same values in portable operations, with equal parts merged into one node."""
    found: dict[Node, Node] = {}
    for node in in_order(roots):
        operands = [found[each] for each in node.operands]
        if node.operation in _REWRITTEN:
            found[node] = _REWRITTEN[node.operation](*operands)
        else:
            found[node] = apply(node.operation, *operands, value=node.value) if operands else node
    return _merged([found[root] for root in roots])


def _merged(roots: list[Node]) -> list[Node]:
    found: dict[Node, Node] = {}
    distinct: dict[object, Node] = {}
    for node in in_order(roots):
        operands = tuple(found[each] for each in node.operands)
        key = node.operation, operands, repr(node.value)
        if key not in distinct:
            distinct[key] = Node(node.operation, operands, node.value, node.columns)
        found[node] = distinct[key]
    return [found[root] for root in roots]


def _select(index: Node, *options: Node) -> Node:
    """Look in a long list by blocks, because an engine tries the branches of a CASE in turn."""
    *known, otherwise = options
    size = max(_LONGEST_LOOKUP, math.isqrt(len(known)))
    blocks = [
        (index < i + size, apply("select", index, *known[i : i + size], otherwise, value=i))
        for i in range(0, len(known), size)
    ]
    return case(*blocks[:-1], otherwise=blocks[-1][1])


def _sign(x: Node) -> Node:
    return case((x > 0, 1), (x < 0, -1), otherwise=x)


def _divide(a: Node, b: Node) -> Node:
    if b.constant and 0 < abs(b.value) < math.inf:
        return a / b
    zero = _equal(b, 0)
    by_zero = case((a > 0, math.inf), (a < 0, -math.inf))
    return case((zero, by_zero), otherwise=apply("checked", a / case((_abs(b) > 0, b))))


def _exp(x: Node) -> Node:
    inside = apply("exp", clip(x, _SMALLEST_LOG, _LARGEST_LOG))
    return case((x < _SMALLEST_LOG, 0), (x > _LARGEST_LOG, math.inf), otherwise=inside)


def _expit(x: Node) -> Node:
    return apply("ratio", 1, apply("exp", -clip(x, _SMALLEST_LOG, -_SMALLEST_LOG)) + 1)


def _log(x: Node) -> Node:
    return case((_equal(x, 0), -math.inf), otherwise=apply("log", case((x > 0, x))))


def _log_to_base(base: int, x: Node) -> Node:
    """Divide natural logarithms, but keep a whole power exact, as floor(log10(x)) needs."""
    rough = _log(x) / math.log(base)
    whole = _floor(clip(rough, -300, 300) + 0.5)
    return case((_equal(apply("power", base, whole), x), whole), otherwise=rough)


def _near_zero(x: Node, series: Sequence[float], elsewhere: Node) -> Node:
    """Use a series for small x, where adding or subtracting 1 would lose digits."""
    small = clip(x, -1e-4, 1e-4)
    return case((_abs(x) < 1e-4, polynomial(small, series) * small), otherwise=elsewhere)


def _power(a: Node, b: Node) -> Node:
    fractional = b > _floor(b)
    base = case((a > 0, a), (apply("all", a < 0, _equal(b, _floor(b))), a))
    size = apply("checked", apply("log", _abs(base)) * b)
    odd = apply("all", a < 0, b > _floor(b / 2) * 2)
    safe = case((apply("all", size >= _SMALLEST_LOG, size <= _LARGEST_LOG), base))
    return case(
        (apply("any", _equal(b, 0), _equal(a, 1)), 1),
        (apply("all", a < 0, fractional), math.nan),
        (_equal(a, 0), case((b > 0, 0), (b < 0, math.inf))),
        (size > _LARGEST_LOG, case((odd, -math.inf), otherwise=math.inf)),
        (size < _SMALLEST_LOG, 0),
        otherwise=apply("power", safe, b),
    )


def _halves(x: Node) -> tuple[Node, Node]:
    """Split a number in two parts of 26 bits, whose products are exact (Veltkamp's method)."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _divmod(a: Node, b: Node) -> tuple[Node, Node]:
    """Return NumPy's quotient and remainder. A rounded a / b can be whole, as 1 / 0.1 is."""
    a, divisor = finite(a), case((_abs(b) > 0, finite(b)))
    quotient = _floor(a / divisor)
    remainder = case((_abs(quotient) < 2.0**52, a))  # a larger quotient has lost its last digits
    for part in _halves(quotient):
        for other in _halves(divisor):
            remainder = remainder - part * other
    excess = case((remainder * _sign(divisor) < 0, 1), otherwise=0)
    whole = case((_equal(b, 0), _divide(a, b)), otherwise=quotient - excess)
    return whole, remainder + excess * divisor


def _rint(x: Node) -> Node:
    """Round halves to the even number, which the engines' own ROUND does not do."""
    low = _floor(x)
    even = _floor((low + 1) / 2) * 2
    return case((x < low + 0.5, low), (x > low + 0.5, low + 1), (x > low, even), otherwise=x)


@cache
def _normal_tail() -> Floats:
    """Return Φ(−a) exp(a²/2) (a + m) as a polynomial in (a − m)/(a + m), to about 1e-14."""

    def smooth(t: Floats) -> Floats:
        a = _NORMAL_MIDDLE * (1 + t) / (1 - t)
        return special.erfcx(a / np.sqrt(2)) / 2 * (a + _NORMAL_MIDDLE)

    end = (_NORMAL_END - _NORMAL_MIDDLE) / (_NORMAL_END + _NORMAL_MIDDLE)
    series = np.polynomial.Chebyshev.interpolate(smooth, _NORMAL_DEGREE, [-1, end])
    return np.asarray(series.convert(kind=np.polynomial.Polynomial).coef[::-1], dtype=float)


def _ndtr(x: Node) -> Node:
    """Return the normal distribution function. The engines have no error function."""
    a = _abs(clip(x, -_NORMAL_END, _NORMAL_END))
    shifted = a + _NORMAL_MIDDLE
    tail = polynomial((a - _NORMAL_MIDDLE) / shifted, _normal_tail()) / shifted * _exp(a * a * -0.5)
    return case((_equal(x, 0), 0.5), (x < 0, tail), otherwise=-tail + 1)


def _of_finite(name: str, x: Node) -> Node:
    return apply(name, finite(x))


_REWRITTEN: dict[str, Callable[..., Node]] = {
    "select": _select,
    "divide": _divide,
    "power": _power,
    "exp": _exp,
    "log": _log,
    "sign": _sign,
    "rint": _rint,
    "ndtr": _ndtr,
    "log2": partial(_log_to_base, 2),
    "log10": partial(_log_to_base, 10),
    "log1p": lambda x: _near_zero(x, [-1 / 4, 1 / 3, -1 / 2, 1], _log(x + 1)),
    "expm1": lambda x: _near_zero(x, [1 / 24, 1 / 6, 1 / 2, 1], _exp(x) - 1),
    "logit": lambda x: _log(_divide(x, -x + 1)),
    "expit": _expit,
    "sqrt": lambda x: apply("sqrt", case((x >= 0, x))),
    "arcsin": lambda x: apply("arcsin", case((_abs(x) <= 1, x))),
    "minimum": lambda a, b: case((a <= b, a), (a > b, b)),
    "maximum": lambda a, b: case((a >= b, a), (a < b, b)),
    "ceil": lambda x: -_floor(-x),
    "trunc": lambda x: _sign(x) * _floor(_abs(x)),
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "mod": lambda a, b: _divmod(a, b)[1],
    **{name: partial(_of_finite, name) for name in ("sin", "cos", "tan")},
}

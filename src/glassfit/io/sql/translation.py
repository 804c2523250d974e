"""Write a graph of portable arithmetic as sqlglot expressions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from sqlglot import exp

from glassfit.io.sql.engines import Sql, call, chain, double, in_groups, is_null, when, whole
from glassfit.io.sql.query_steps import QuerySteps
from glassfit.numerics.symbolic import Node, in_order

# Each operator with its precedence.
_OPERATORS = {
    "any": (exp.Or, 1),
    "all": (exp.And, 2),
    "less": (exp.LT, 3),
    "less_equal": (exp.LTE, 3),
    "greater": (exp.GT, 3),
    "greater_equal": (exp.GTE, 3),
    "equal": (exp.EQ, 3),
    "sum": (exp.Add, 4),
    "subtract": (exp.Sub, 4),
    "product": (exp.Mul, 5),
    "ratio": (exp.Div, 5),
}
_FUNCTIONS = {"log": "LN", "arcsin": "ASIN", "arctan": "ATAN", "arcsinh": "ASINH"}
_FUNCTIONS |= {"fill": "COALESCE"}
_FUNCTIONS |= {name: name.upper() for name in ("exp", "sqrt", "abs", "floor", "power")}
_FUNCTIONS |= {name: name.upper() for name in ("sin", "cos", "tan", "sinh", "tanh")}
# SQLite's parser has a stack of 100 symbols. The query around a value takes about 30, a CASE about
# 6, and other operations about 3. Brackets in a long sum take a few more.
_DEEPEST, _CASE_DEPTH, _OTHER_DEPTH = 45, 6, 3
# Each named part takes a column, and engines limit their number. So a large model repeats more.
_SAVINGS, _MOST_NAMED = (3, 10, 30, 100, 300, 1000), 1200


def translate(
    roots: Sequence[Node], steps: QuerySteps, cells: Mapping[int, Sql], names: Sequence[str]
) -> list[Sql]:
    """Return an expression for each root, given one for each coded cell and the columns' names."""
    nodes = in_order(roots)
    uses = Counter([*roots, *(each for node in nodes for each in node.operands)])
    for saving in _SAVINGS:
        if len(named := _worth_naming(nodes, uses, saving)) <= _MOST_NAMED:
            break
    writer = _Writer(steps, {n: cells[int(n.value)] for n in nodes if n.operation == "column"})
    for node in named:
        hint = names[min(node.columns)] if len(node.columns) == 1 else "value"
        writer.named[node] = steps.define(hint, writer.write(node))
    return [writer.write(root) for root in roots]


def _worth_naming(nodes: list[Node], uses: Mapping[Node, int], saving: int) -> list[Node]:
    """Return the parts that are deeply nested, or whose repeats would have over `saving` nodes."""
    sizes: dict[Node, int] = {}
    depths: dict[Node, int] = {}
    named = []
    for node in nodes:
        own = _CASE_DEPTH if node.operation in ("case", "select") else _OTHER_DEPTH
        size = 1 + sum(sizes[each] for each in node.operands)
        depth = max((own + depths[each] for each in node.operands), default=0)
        if depth > _DEEPEST - _CASE_DEPTH or (size > 3 and (uses[node] - 1) * size > saving):
            named.append(node)
            size, depth = 1, 0
        sizes[node], depths[node] = size, depth
    return named


class _Writer:
    def __init__(self, steps: QuerySteps, named: dict[Node, Sql]) -> None:
        self.engine, self.named = steps.engine, named

    def write(self, node: Node, precedence: int = 0) -> Sql:
        """Return a node's SQL, in brackets if its operator binds less tightly than `precedence`."""
        if node in self.named:
            return exp.Column(this=exp.Identifier(this=self.named[node].name, quoted=False))
        name, engine = node.operation, self.engine
        if name in _OPERATORS:
            (operator, own), (first, *others) = _OPERATORS[name], node.operands
            parts = [self.write(first, own), *(self.write(each, own + 1) for each in others)]
            result = engine.divide(*parts) if name == "ratio" else chain(operator, parts)
            return exp.Paren(this=result) if own < precedence else result
        if name in ("case", "select"):
            return self._case(node)
        if name == "negative":
            inner = self.write(node.operands[0])
            return exp.Neg(this=inner if isinstance(inner, exp.Column) else exp.Paren(this=inner))
        if name == "missing":
            return is_null(self.write(node.operands[0], 4))
        if name == "checked" and engine.dialect == "sqlite":  # which has no NaN
            return self.write(node.operands[0], precedence)
        parts = [self.write(each) for each in node.operands]
        if name == "checked":
            return call("NULLIF", *parts, double(exp.Literal.string("NaN")))
        if name == "greatest":
            function = partial(call, "MAX" if engine.dialect == "sqlite" else "GREATEST")
            return function(*in_groups(parts, lambda group: function(*group)))
        return engine.number(node.value) if node.constant else call(_FUNCTIONS[name], *parts)

    def _case(self, node: Node) -> Sql:
        *parts, default = node.operands
        otherwise = self.write(default)
        if default.constant and self.engine.dialect == "postgres":
            otherwise = double(otherwise)  # or a choice among literals would be NUMERIC
        elif isinstance(otherwise, exp.Null):
            otherwise = None
        if node.operation == "case":
            written = [self.write(each) for each in parts]
            return when(*zip(written[::2], written[1::2], strict=True), otherwise=otherwise)
        options = enumerate(parts[1:], int(node.value))
        branches = ((whole(i), self.write(option)) for i, option in options)
        return when(*branches, otherwise=otherwise, of=self.write(parts[0]))

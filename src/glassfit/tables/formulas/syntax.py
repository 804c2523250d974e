"""Read the text of a formula into a tree, with R's grammar and a few of Python's spellings.

As in R, an operator is a call, and so is a pair of brackets. Python's own parser cannot be used,
because it would read `a > 1 & b < 2` as `a > (1 & b) < 2`.
"""

import re
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Word:
    """A name, usually that of a column."""

    text: str


@dataclass(frozen=True)
class Constant:
    """A number, or text in quotes."""

    value: int | float | str


@dataclass(frozen=True)
class Call:
    """A function or an operator with its arguments. A list, such as `[1, 2]`, is a call of `c`."""

    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()


Node: TypeAlias = Word | Constant | Call

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# From the loosest to the tightest. "not" and "sign" stand for the operators with one operand.
_ORDER = (
    *(("~",), ("|",), ("&",), ("not",), COMPARISONS, ("+", "-"), ("*", "/")),
    *(("%in%", "%%", "%/%"), (":",), ("sign",), ("^",)),
)
_RANKS = {operator: rank for rank, operators in enumerate(_ORDER) for operator in operators}
_SPELLINGS = {"**": "^", "&&": "&", "||": "|", "%": "%%", "//": "%/%"}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TOKEN = re.compile(
    r"""\s*(?:`(?P<quoted>[^`]*)`|(?P<text>"[^"\\]*"|'[^'\\]*')"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)L?"
    r"|(?P<word>(?:\w+::)?(?:[^\W\d]|\.)[\w.]*)"
    r"|(?P<symbol>%in%|%/%|%%|\*\*|&&|\|\||//|[<>=!]=|\S))"
)


def read_tree(text: str) -> Node:
    """Return the tree of a formula, or raise `SyntaxError`."""
    parser = _Parser(text)
    tree = parser.expression(0)
    if parser.tokens:
        raise SyntaxError
    return tree


class _Parser:
    """An operator-precedence parser. `tokens` has the kind and text of those left, last first."""

    def __init__(self, text: str) -> None:
        found = ((str(m.lastgroup), m) for m in _TOKEN.finditer(text.rstrip()))
        self.tokens = [(kind, match[kind]) for kind, match in found][::-1]

    def expression(self, loosest: int) -> Node:
        left = self._operand()
        while self.tokens and self.tokens[-1][0] == "symbol":
            operator = _SPELLINGS.get(self.tokens[-1][1], self.tokens[-1][1])
            if _RANKS.get(operator, -1) < loosest:
                break
            self.tokens.pop()
            right = self.expression(_RANKS[operator] + (operator != "^"))
            if operator in COMPARISONS and isinstance(left, Call) and left.function in COMPARISONS:
                raise SyntaxError  # a < b < c
            left = Call(operator, (left, right))
        return left

    def _take(self, symbol: str) -> bool:
        if found := self.tokens[-1:] == [("symbol", symbol)]:
            self.tokens.pop()
        return found

    def _operand(self) -> Node:
        if not self.tokens:
            raise SyntaxError
        kind, text = self.tokens.pop()
        if kind == "number":
            return Constant(int(text) if text.isdigit() else float(text))
        if kind == "text":
            return Constant(text[1:-1])
        if kind == "word" and self._take("("):
            match call := self._call(text, ")"):
                case Call("Q", (Constant(str(name)),), ()):  # patsy's way to quote a name
                    return Word(name)
            return call
        if kind != "symbol":
            return Word(text)
        if text in ("+", "-", "!", "~"):
            return Call(text, (self.expression(_prefix_rank(text)),))
        if text not in _CLOSERS:
            raise SyntaxError
        call = self._call(text, _CLOSERS[text])
        if call.keywords or not call.arguments:
            raise SyntaxError
        return call if text != "[" and len(call.arguments) == 1 else Call("c", call.arguments)

    def _call(self, function: str, closer: str) -> Call:
        arguments, keywords = [], []
        while not self._take(closer):
            if self.tokens[-2:-1] == [("symbol", "=")] and self.tokens[-1][0] == "word":
                (_, keyword), _ = self.tokens.pop(), self.tokens.pop()
                keywords.append((keyword, self.expression(1)))
            else:
                arguments.append(self.expression(1))
            if not self._take(",") and self.tokens[-1:] != [("symbol", closer)]:
                raise SyntaxError
        return Call(function, tuple(arguments), tuple(keywords))


def _prefix_rank(operator: str) -> int:
    return {"~": 1, "!": _RANKS["not"]}.get(operator, _RANKS["sign"])


def without_brackets(node: Node) -> Node:
    """Return what is inside any brackets around the whole of a node."""
    while isinstance(node, Call) and node.function in ("(", "{"):
        node = node.arguments[0]
    return node


def written(node: Node, loosest: int = 0) -> str:
    """Return a node as text, with standard spacing and only the brackets that it needs."""
    match without_brackets(node):
        case Word(text):
            return text
        case Constant(value):
            return f'"{value}"' if isinstance(value, str) else repr(value)
        case Call("+" | "-" | "!" | "~" as operator, (operand,)):
            rank = _prefix_rank(operator)
            text = operator + written(operand, rank)
        case Call(operator, (left, right)) if not operator[0].isalpha() and operator in _RANKS:
            rank, power = _RANKS[operator], operator == "^"
            between = operator if operator in ("^", ":") else f" {operator} "
            text = written(left, rank + power) + between + written(right, rank + (not power))
        case Call(function, arguments, keywords):
            named = (f"{keyword}={written(value)}" for keyword, value in keywords)
            return f"{function}({', '.join([*map(written, arguments), *named])})"
    return f"({text})" if rank < loosest else text

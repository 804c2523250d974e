"""Read an R-style formula into variables and their products.

Only the syntax tree comes from formulaic, because its own expansion has no limit on size and its
transforms call `eval`.
"""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from glassfit.errors import GlassfitError, did_you_mean
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import shorten
from glassfit.tables.formulas.arithmetic import Step, Steps, columns_in, compile_steps

MAX_CHARACTERS = 50_000
MAX_PRODUCTS = 2_000
MAX_DEGREE = 20
# Explaining a product visits every subset of its columns.
MAX_COLUMNS_IN_A_PRODUCT = 10
# The most variables that the expansion may handle. Duplicates and subtractions can take a long
# time and still leave few terms.
_MOST_WORK = 2_000_000

_WORD = re.compile(
    r"`(?P<quoted>[^`]*)`|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
    r"|(?P<bare>(?:[^\W\d]|\.)[\w.]*)(?P<callee>\s*[(=])?"
)
_TRUTH = {"TRUE": True, "T": True, "True": True, "FALSE": False, "F": False, "False": False}


@dataclass(frozen=True)
class Variable:
    """A column, or arithmetic on columns.

    `category` is set for `C(x)`. `degree` and `raw` are set for `poly(x, degree, raw)`.
    """

    name: str
    steps: Steps
    category: bool = False
    degree: int = 0
    raw: bool = False


@dataclass(frozen=True)
class Formula:
    """A formula's left side, if it has one, and its right side's products in R's order."""

    target: str | None
    intercept: bool
    products: tuple[tuple[Variable, ...], ...]

    @property
    def variables(self) -> list[Variable]:
        """The distinct variables, in order of first appearance."""
        return list(dict.fromkeys(variable for product in self.products for variable in product))

    @property
    def columns(self) -> list[int]:
        """The positions of the columns in use, ascending."""
        return sorted({j for variable in self.variables for j in columns_in(variable.steps)})


def read_formula(text: Any, names: Sequence[Name], dot: Sequence[int]) -> Formula:
    """Read a formula for a table whose columns have these `names`.

    A `.` in the formula stands for the columns at the positions `dot`. None means the same as ".".
    """
    if text is None:
        return Formula(None, True, tuple((_column(names, j),) for j in dot))
    if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
        raise GlassfitError(
            f"formula must be text of at most {MAX_CHARACTERS:,} characters, such as 'a + log(b)'.",
            "formula",
        )
    # formulaic is slow to import, and most fits have no formula.
    from formulaic.errors import FormulaicError

    try:
        return _Reader(names, dot).read(text)
    except GlassfitError as error:
        reason = str(error)
    # Python's parser reports deep nesting as a MemoryError.
    except (FormulaicError, MemoryError, SyntaxError, ValueError, OverflowError, RecursionError):
        reason = (
            "It cannot be read. Check its brackets, join terms with + - * : / ^, and put backticks "
            "around a name that contains spaces or symbols."
        )
    raise GlassfitError(f"In the formula {shorten(text, 60)!r}: {reason}")


def _column(names: Sequence[Name], j: int) -> Variable:
    return Variable(str(names[j]), (Step("column", j),))


_Products: TypeAlias = list[frozenset[Variable]]


class _Reader:
    """A formula parser. It first replaces names by v0, v1 and so on, so any name is allowed."""

    def __init__(self, names: Sequence[Name], dot: Sequence[int]) -> None:
        self.names, self.dot = names, [_column(names, j) for j in dot]
        self.positions = {str(name): j for j, name in enumerate(names)}
        self.words: dict[str, str] = {}
        self.order: dict[Variable, int] = {}
        self.intercept, self.work = True, 0

    def read(self, text: str) -> Formula:
        from formulaic.parser import DefaultFormulaParser

        left, _, right = _WORD.sub(self._swap, text).replace("^", "**").rpartition("~")
        if "\\" in right:  # Python's parser would warn of an escape before refusing it
            raise SyntaxError
        target = self.words.get(left.strip())
        if left.strip() and target is None:
            raise GlassfitError(
                "The left side must be the target's name alone. To model a function of the "
                "target, transform it before fitting."
            )
        self.dot = [column for column in self.dot if column.name != target]
        try:
            tree = DefaultFormulaParser(include_intercept=False).get_ast(right)
        except AttributeError:  # formulaic raises this for mismatched brackets, as in (a]
            raise SyntaxError from None
        products = [] if tree is None else sorted(self._sum(tree, True), key=len)
        ordered = tuple(tuple(sorted(p, key=self.order.__getitem__)) for p in products)
        formula = Formula(target, self.intercept, ordered)
        self._check(formula)
        return formula

    def _swap(self, match: re.Match[str]) -> str:
        word = match["bare"] if match["quoted"] is None else match["quoted"]
        if word is None:
            return match[0]
        if match["callee"]:
            return f" {match[0]}"
        key = f"v{len(self.words)}"
        self.words[key] = word
        return f" {key} "

    def _position(self, key: str) -> int:
        word = self.words.get(key, key)
        if word not in self.positions:
            raise GlassfitError(f"There is no column {word!r}. {did_you_mean(word, self.names)}")
        return self.positions[word]

    def _sum(self, node: Any, sign: bool | None) -> _Products:
        """Expand a sequence of additions and subtractions.

        `sign` says whether the whole sequence is added or subtracted. It is None inside a product.
        """
        parts = []
        while _symbol(node) in ("+", "-") and len(node.args) == 2:
            parts.append((_symbol(node) == "+", node.args[1]))
            node = node.args[0]
        unary = _symbol(node) in ("+", "-")
        parts.append((_symbol(node) != "-", node.args[0] if unary else node))
        products: dict[frozenset[Variable], None] = {}
        for added, part in reversed(parts):
            found = self._expand(part, None if sign is None else sign == added)
            if added:
                products |= dict.fromkeys(found)
            else:
                for product in found:
                    products.pop(product, None)
        return self._distinct(products)

    def _expand(self, node: Any, sign: bool | None) -> _Products:
        symbol = _symbol(node)
        if symbol is None:
            if node.token == "1" and sign is not None:  # the parser writes 0 as −1
                self.intercept = sign
                return []
            variables = self._variables(node.token)
            for variable in variables:
                self.order.setdefault(variable, len(self.order))
            return self._distinct(frozenset([variable]) for variable in variables)
        if symbol in ("+", "-"):
            return self._sum(node, sign)
        if symbol not in ("**", ":", "*", "/"):
            raise SyntaxError
        left = self._expand(node.args[0], None)
        if symbol == "**":
            power = getattr(node.args[1], "token", "")
            if not power.isdigit():
                raise GlassfitError("^ takes a whole number. For a power of a column, use I(x^2).")
            if len(left) == 1:
                raise GlassfitError(
                    "^ makes interactions between terms, so it has no effect on a single term. For "
                    "a power of a column, use I(x^2) or poly(x, 2)."
                )
            products = left
            for _ in range(min(int(power), len(left)) - 1):
                products = self._distinct(a | b for a in left for b in products)
            return products
        right = self._expand(node.args[1], None)
        if symbol == "/":
            outer = frozenset[Variable]().union(*left)
            return self._distinct([*left, *(outer | b for b in right)])
        crossed = self._distinct(a | b for a in left for b in right)
        return crossed if symbol == ":" else self._distinct([*left, *right, *crossed])

    def _distinct(self, products: Iterable[frozenset[Variable]]) -> _Products:
        """Drop duplicate products, and raise an error as soon as there are too many."""
        found: dict[frozenset[Variable], None] = {}
        for product in products:
            found[product] = None
            self.work += len(product)
            if len(found) > MAX_PRODUCTS or self.work > _MOST_WORK:
                raise GlassfitError(
                    f"It expands to more than the limit of {MAX_PRODUCTS:,} terms, or to very many "
                    "duplicate terms. Use fewer columns or fewer interactions."
                )
        return list(found)

    def _variables(self, token: str) -> list[Variable]:
        if self.words.get(token) == ".":
            return self.dot
        node = ast.parse(token.strip(), mode="eval").body
        name = re.sub(
            r"\bv\d+\b",
            lambda m: self.words.get(m[0], m[0]),
            ast.unparse(node).replace(" ** ", "^"),
        )
        match node:
            case ast.Call(ast.Name("C" | "factor"), [ast.Name(key)], []):
                column = _column(self.names, self._position(key))
                return [Variable(column.name, column.steps, category=True)]
            case ast.Call(ast.Name("poly"), [inner, *rest], keywords):
                steps = compile_steps(inner, self._position)
                variable = Variable(name, steps, False, *self._poly_options(rest, keywords))
            case _:
                variable = Variable(name, compile_steps(node, self._position))
        if not columns_in(variable.steps):
            raise GlassfitError(f"The term {name} has no column in it. Put arithmetic inside I().")
        return [variable]

    def _poly_options(self, rest: list[ast.expr], keywords: list[ast.keyword]) -> tuple[int, bool]:
        options = {keyword.arg: keyword.value for keyword in keywords}
        raw = options.pop("raw", None)
        truth = False if raw is None else _TRUTH.get(self.words.get(ast.unparse(raw), ""))
        match [*rest, *options.values()]:
            case [ast.Constant(int(degree))] if set(options) <= {"degree"} and truth is not None:
                if 1 <= degree <= MAX_DEGREE:
                    return degree, truth
        raise GlassfitError(
            f"Write poly(x, k) or poly(x, k, raw=TRUE), with a degree k of 1 to {MAX_DEGREE}."
        )

    def _check(self, formula: Formula) -> None:
        variables = formula.variables
        if not variables:
            raise GlassfitError("The right side must keep at least one column.")
        for product in formula.products:
            if len({j for v in product for j in columns_in(v.steps)}) > MAX_COLUMNS_IN_A_PRODUCT:
                raise GlassfitError(
                    f"A term may use at most {MAX_COLUMNS_IN_A_PRODUCT} columns. Compute it as a "
                    "column of its own."
                )
        numbers = {j for v in variables if not v.category for j in columns_in(v.steps)}
        for variable in variables:
            if variable.category and variable.steps[0].column in numbers:
                name = variable.name
                raise GlassfitError(
                    f"Column {name!r} is used both inside C() and outside it. Use a copy of the "
                    f"column for one of them. If the formula has a dot, write "
                    f"'. - {name} + C({name})'."
                )


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if hasattr(node, "operator") else None

"""Expand an R-style formula into variables and their products, within limits on its size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from glassfit.errors import GlassfitError, did_you_mean
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import shorten
from glassfit.tables.formulas.arithmetic import Step, columns_in
from glassfit.tables.formulas.expressions import Compiler, function_of, is_condition
from glassfit.tables.formulas.left_side import LeftSide, read_left_side
from glassfit.tables.formulas.syntax import (
    Call,
    Constant,
    Node,
    Word,
    read_tree,
    without_brackets,
    written,
)
from glassfit.tables.formulas.variables import Variable, read_variable

MAX_CHARACTERS = 50_000
MAX_PRODUCTS = 2_000
# Explaining a product visits every subset of its columns.
MAX_COLUMNS_IN_A_PRODUCT = 10
# The most variables that the expansion may handle. Duplicates and subtractions can take a long
# time and still leave few terms.
_MOST_WORK = 2_000_000


@dataclass(frozen=True)
class Formula:
    """A formula's left side, if it has one, and its right side's products in R's order.

    `offset` is the sum of the `offset()` terms. `absorbed` has an entry for each fixed effect after
    `|`: the position of its column, or of several columns for `firm^year`.
    """

    left: LeftSide | None
    intercept: bool
    products: tuple[tuple[Variable, ...], ...]
    offset: Variable | None = None
    absorbed: tuple[tuple[int, ...], ...] = ()

    @property
    def target(self) -> str | None:
        """The name that the left side gives to the target. There is none with `cbind`."""
        return None if self.left is None or self.left.counts else self.left.names[0]

    @property
    def variables(self) -> list[Variable]:
        """The distinct variables in order of first appearance, and then the offset."""
        used = dict.fromkeys(variable for product in self.products for variable in product)
        return [*used, self.offset] if self.offset else list(used)

    @property
    def columns(self) -> list[int]:
        """The positions of the columns in the terms and the offset, ascending."""
        return sorted({j for variable in self.variables for j in columns_in(variable.steps)})


def read_formula(text: Any, names: Sequence[Name], dot: Sequence[int]) -> Formula:
    """Read a formula for a table whose columns have these `names`.

    A `.` in the formula stands for the columns at the positions `dot`, except those that are on the
    left side or absorbed. None means the same as ".".
    """
    if text is None:
        return Formula(None, True, tuple((_column(names, j),) for j in dot))
    if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
        raise GlassfitError(
            f"formula must be text of at most {MAX_CHARACTERS:,} characters, such as 'a + log(b)'.",
            "formula",
        )
    try:
        return _Reader(names, dot).read(text)
    except GlassfitError as error:
        reason = str(error)
    except (SyntaxError, ValueError, OverflowError, RecursionError):
        reason = (
            "It cannot be read. Check its brackets, join terms with + - * : / ^, and put backticks "
            "around a name that contains spaces or symbols."
        )
    raise GlassfitError(f"In the formula {shorten(text, 60)!r}: {reason}")


def _column(names: Sequence[Name], j: int) -> Variable:
    return Variable(str(names[j]), (Step("column", j),))


def _summands(node: Node) -> list[tuple[bool, Node]]:
    """Return the parts of a sum, each with whether it is added. A sum may be thousands long."""
    parts = []
    while isinstance(node, Call) and node.function in ("+", "-"):
        parts.append((node.function == "+", node.arguments[-1]))
        if len(node.arguments) == 1:
            return parts[::-1]
        node = node.arguments[0]
    return [(True, node), *reversed(parts)]


_Products: TypeAlias = list[frozenset[Variable]]


class _Reader:
    """The state of one formula's expansion."""

    def __init__(self, names: Sequence[Name], dot: Sequence[int]) -> None:
        self.names, self.dot = names, dot
        self.positions = {str(name): j for j, name in enumerate(names)}
        self.compiler = Compiler(list(self.positions), self._position)
        self.order: dict[Variable, int] = {}
        self.offsets: list[Variable] = []
        self.intercept, self.work = True, 0
        self.constant = False  # whether the intercept is written out

    def read(self, text: str) -> Formula:
        if not text.strip():
            raise GlassfitError("The right side must keep at least one column, or be 1.")
        left, absorbed = None, tuple[tuple[int, ...], ...]()
        match right := read_tree(text):
            case Call("~", (Call("~"), _)):
                raise GlassfitError("A formula has only one ~.")
            case Call("~", (*before, right)):
                left = read_left_side(before[0]) if before else None
        match right:
            case Call("|", (right, effects)):
                absorbed = self._absorbed(effects)
        taken = {j for effect in absorbed for j in effect}
        taken |= {self.positions.get(name, -1) for name in (left.names if left else ())}
        self.dot = [j for j in self.dot if j not in taken]
        products = sorted(self._sum(right, True), key=len)
        ordered = tuple(tuple(sorted(p, key=self.order.__getitem__)) for p in products)
        formula = Formula(left, self.intercept, ordered, self._offset(), absorbed)
        self._check(formula)
        return formula

    def _position(self, name: str) -> int:
        if name not in self.positions:
            raise GlassfitError(f"There is no column {name!r}. {did_you_mean(name, self.names)}")
        return self.positions[name]

    def _absorbed(self, node: Node) -> tuple[tuple[int, ...], ...]:
        def columns(part: Node) -> set[int]:
            match without_brackets(part):
                case Word(name) | Call("C" | "factor" | "as.factor", (Word(name),), ()):
                    return {self._position(name)}
                case Call("^" | ":", (a, b)):
                    return columns(a) | columns(b)
            raise GlassfitError("After |, list the columns to absorb, as in y ~ x | firm + year.")

        parts = _summands(without_brackets(node))
        if not all(added for added, _ in parts):
            raise GlassfitError("After |, columns can only be added.")
        return tuple(dict.fromkeys(tuple(sorted(columns(part))) for _, part in parts))

    def _offset(self) -> Variable | None:
        if not self.offsets:
            return None
        first, *others = offsets = list(dict.fromkeys(self.offsets))
        added = (step for other in others for step in (*other.steps, Step("add")))
        return Variable(" + ".join(offset.name for offset in offsets), (*first.steps, *added))

    def _sum(self, node: Node, sign: bool | None) -> _Products:
        """Expand a sequence of additions and subtractions.

        `sign` says whether the whole sequence is added or subtracted. It is None inside a product.
        """
        products: dict[frozenset[Variable], None] = {}
        for added, part in _summands(node):
            found = self._expand(part, None if sign is None else sign == added)
            if added:
                products |= dict.fromkeys(found)
            else:
                for product in found:
                    products.pop(product, None)
        return self._distinct(products)

    def _expand(self, node: Node, sign: bool | None, bracketed: bool = False) -> _Products:
        match node:
            case Constant(int(0 | 1 as number)) if sign is not None:
                self.intercept = self.constant = sign == bool(number)
                return []
            case Call("(", (inner,)):
                return self._expand(inner, sign, bracketed=True)
            case Call("+" | "-"):
                return self._sum(node, sign)
            case Call("|" | "~"):
                raise GlassfitError(
                    "A formula has one ~, and at most one |, before the columns to absorb. It has "
                    "no random effects or instruments. For 'or', write I(a > 0 | b > 0)."
                )
            case Call("%in%", (_, values)) if _is_list(values):
                pass
            case Call("^" | ":" | "*" | "/" | "%in%" as operator, (left, right)):
                return self._combine(operator, self._expand(left, None), right)
            case Call(function) if function[0] in "<>=!&" and is_condition(node) and not bracketed:
                raise GlassfitError("Put a condition inside I(), as in I(x > 5).")
            case Call("offset", (inner,), ()):
                if not sign:
                    raise GlassfitError("An offset() can only be added to the other terms.")
                offset = read_variable(Call("I", (inner,)), self.compiler)
                self.offsets.append(Variable(written(node), offset.steps))
                return []
        if node == Word("."):
            variables = [_column(self.names, j) for j in self.dot]
        else:
            variables = [read_variable(node, self.compiler)]
        for variable in variables:
            self.order.setdefault(variable, len(self.order))
        return self._distinct(frozenset([variable]) for variable in variables)

    def _combine(self, operator: str, left: _Products, node: Node) -> _Products:
        if operator == "^":
            if not (isinstance(node, Constant) and isinstance(node.value, int)):
                raise GlassfitError("^ takes a whole number. For a power of a column, use I(x^2).")
            if len(left) == 1:
                raise GlassfitError(
                    "^ makes interactions between terms, so it has no effect on a single term. For "
                    "a power of a column, use I(x^2) or poly(x, 2)."
                )
            products = left
            for _ in range(min(node.value, len(left)) - 1):
                products = self._distinct(a | b for a in left for b in products)
            return products
        right = self._expand(node, None)
        if operator == "%in%":
            outer = frozenset[Variable]().union(*right)
            return self._distinct(a | outer for a in left)
        if operator == "/":
            outer = frozenset[Variable]().union(*left)
            return self._distinct([*left, *(outer | b for b in right)])
        crossed = self._distinct(a | b for a in left for b in right)
        return crossed if operator == ":" else self._distinct([*left, *right, *crossed])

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

    def _check(self, formula: Formula) -> None:
        if not (formula.products or formula.absorbed or formula.offset or self.constant):
            raise GlassfitError("The right side must keep at least one column, or be 1.")
        for product in (*formula.products, *[(formula.offset,)] * bool(formula.offset)):
            used = {j for v in product if v for j in columns_in(v.steps)}
            if len(used) > MAX_COLUMNS_IN_A_PRODUCT:
                raise GlassfitError(
                    f"A term may use at most {MAX_COLUMNS_IN_A_PRODUCT} columns. Compute it as a "
                    "column of its own."
                )
        alone = {product[0] for product in formula.products if len(product) == 1}
        forms: dict[str, Any] = {}
        for variable in (v for v in formula.variables if v.category):
            name = variable.name
            if variable in alone and Variable(name, variable.steps) in alone:
                raise GlassfitError(
                    f"Column {name!r} is a term both inside C() and outside it. Keep one of them. "
                    f"If the formula has a dot, write '. - {name} + C({name})'."
                )
            if forms.setdefault(name, variable.form) != variable.form:
                raise GlassfitError(f"Write the category {name!r} in the same way each time.")


def _is_list(node: Node) -> bool:
    """Return whether the right side of `%in%` lists values. If not, `%in%` nests terms."""
    node = without_brackets(node)
    if isinstance(node, Call) and node.function == ":":
        node = node.arguments[-1]
    return isinstance(node, Constant) or function_of(node) in ("c", "seq")

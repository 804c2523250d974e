"""A fitted model written out as an equation, from which SQL and rating tables are made.

Each score of a model is a constant plus a sum of terms, and each term is a product of factors.
A model describes its scores. The predictions and the contributions follow from them here.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from scipy import special

from glassfit.core.explanation import Scale
from glassfit.numerics.arrays import Floats
from glassfit.numerics.symbolic import (
    Node,
    apply,
    as_node,
    case,
    cell,
    fill,
    is_missing,
    product,
    select,
    substitute,
    total,
)
from glassfit.tables.formulas.arithmetic import CONDITIONS, OPERANDS, Steps
from glassfit.tables.formulas.target_transform import TargetTransform

_INVERSE_LINKS = {"log": "exp", "log-odds": "expit", "probit": "ndtr"}
_ARITHMETIC = {"add": "sum", "multiply": "product", "subtract": "subtract"}
_MAY_BE_INFINITE = {"divide", "power", "exp", "expm1", "sinh", "logit", "floor_divide"}
_MAY_BE_INFINITE |= {"log", "log1p", "log2", "log10"}


@dataclass(frozen=True)
class Summand:
    """A `weight` times a product of `factors`.

    Its columns share a change in it by their Shapley values, or else in `equal_shares`. If it
    `is_exposure`, it is the logarithm of one column.
    """

    factors: tuple[Node, ...]
    weight: float = 1.0
    equal_shares: bool = False
    is_exposure: bool = False

    @cached_property
    def value(self) -> Node:
        return product([self.weight, *self.factors])

    def shares(self, reference: Floats) -> dict[int, Node]:
        """Split the change from a coded reference row among the columns, keyed by position."""
        origin = {j: float(reference[j]) for j in sorted(self.value.columns)}
        change = self.value - substitute(self.value, origin)
        if len(origin) < 2 or self.equal_shares:
            return {j: change / len(origin) for j in origin}
        if len(self.factors) == len(origin) and all(len(f.columns) == 1 for f in self.factors):
            return self._factor_shares(origin)
        return self._coalition_shares(origin, change)

    def _factor_shares(self, origin: dict[int, float]) -> dict[int, Node]:
        """Integrate along the line from the reference's factors to the row's, which is exact."""
        starts = [substitute(factor, origin) for factor in self.factors]
        changes = [factor - start for factor, start in zip(self.factors, starts, strict=True)]
        points, weights = special.roots_sh_legendre((len(starts) + 1) // 2)
        along = [[c * t + s for c, s in zip(changes, starts, strict=True)] for t in points]
        shares = {}
        for i, factor in enumerate(self.factors):
            pairs = zip(weights, along, strict=True)
            others = total(product([weight, *each[:i], *each[i + 1 :]]) for weight, each in pairs)
            shares[min(factor.columns)] = changes[i] * others * self.weight
        return shares

    def _coalition_shares(self, origin: dict[int, float], change: Node) -> dict[int, Node]:
        """Try every mixture of the two rows. If one is undefined, moved columns share equally."""
        count, start = len(origin), substitute(self.value, origin)
        parts = {j: [change / count] for j in origin}
        for size in range(1, count):
            for chosen in combinations(origin, size):
                fixed = {j: value for j, value in origin.items() if j not in chosen}
                gain = (substitute(self.value, fixed) - start) / math.comb(count, size)
                for j, own in parts.items():
                    own.append(gain / (size if j in chosen else size - count))
        same = {j: apply("equal", cell(j), value) for j, value in origin.items()}
        moved = total(case((each, 0), otherwise=1) for each in same.values())
        equal = change / apply("greatest", moved, 1)
        return {j: case((same[j], 0), otherwise=fill(total(parts[j]), equal)) for j in origin}


@dataclass(frozen=True)
class Sum:
    """One score: a `constant` plus some summands."""

    constant: float
    summands: Sequence[Summand]

    @cached_property
    def value(self) -> Node:
        return total([self.constant, *(summand.value for summand in self.summands)])

    def contributions(self, reference: Floats) -> tuple[Node, list[Node]]:
        """Return the score of a coded reference row, and each column's part of the change."""
        parts = defaultdict(list)
        for summand in self.summands:
            for j, share in summand.shares(reference).items():
                parts[j].append(share)
        base = substitute(self.value, dict(enumerate(reference.tolist())))
        return base, [total(parts[j]) for j in range(len(reference))]


@dataclass(frozen=True)
class Equation:
    """The `scores` of a model on its `scale`, as functions of a coded row.

    There is one score for each class if the scale is "score" or "probability". Otherwise there is
    one score, which for two classes is that of the second. If a formula has a function of the
    target on its left side, the score estimates that, and `transform` leads back.
    """

    scale: Scale
    scores: Sequence[Sum]
    transform: TargetTransform | None = None

    def prediction(self, score: Node) -> Node:
        """Convert a single score to the target's units, or to a probability."""
        if self.transform is not None:
            return from_steps(self.transform.inverse, lambda _: score)
        link = _INVERSE_LINKS.get(self.scale)
        return score if link is None else apply(link, score)

    def probabilities(self) -> list[Node]:
        """Return a classifier's probability of each class."""
        scores = [score.value for score in self.scores]
        if self.scale == "probability":
            return scores
        if self.scale != "score":
            return [self.prediction(-scores[0]), self.prediction(scores[0])]
        top = apply("greatest", *scores)
        odds = [apply("exp", score - top) for score in scores]
        whole = total(odds)
        return [each / whole for each in odds]

    def explanation(self, reference: Floats, position: int | None, converts: bool) -> list[Node]:
        """Return the base and the contributions that `explain` gives for a class, or for None.

        `converts` says whether a logarithm's contributions are converted to the target's units.
        """
        score = self.scores[(position or 0) if len(self.scores) > 1 else 0]
        base, parts = score.contributions(reference)
        if position == 0 and len(self.scores) == 1:
            return [-base, *(-part for part in parts)]
        if self.scale == "log" and converts:
            change = score.value - base
            growth = case((apply("abs", change) < 1e-100, 1), otherwise=_exprel(change))
            secant = growth * apply("exp", base)
        elif self.transform is not None and self.scale != "log":
            secant = self._secant(score.value, base, self.transform.spread)
        else:
            return [base, *parts]
        scaled = (case((apply("equal", part, 0), 0), otherwise=part * secant) for part in parts)
        return [self.prediction(base), *scaled]

    def _secant(self, score: Node, base: Node, spread: float) -> Node:
        """Return the slope that `TargetTransform.secant` computes."""
        margin = case((apply("abs", score - base) < 1e-7 * spread, 1e-5 * spread), otherwise=0)
        high, low = apply("maximum", score, base) + margin, apply("minimum", score, base) - margin
        rise = apply("checked", self.prediction(high) - self.prediction(low))
        return apply("divide", rise, high - low)


def _exprel(x: Node) -> Node:
    return apply("divide", apply("expm1", x), x)


def exposure_summand(position: int) -> Summand:
    """Return the logarithm of an exposure, which is undefined unless that is above zero."""
    return Summand((apply("log", case((cell(position) > 0, cell(position)))),), is_exposure=True)


def from_steps(steps: Steps, column: Callable[[int], Node]) -> Node:
    """Return the arithmetic of a formula as a node. `column` gives the value of a column."""
    stack: list[Node] = []
    unbounded = False
    for step in steps:
        name, first = step.operation, len(stack) - OPERANDS[step.operation]
        operands = stack[first:]
        if name in ("column", "number"):
            result = column(step.column) if name == "column" else as_node(step.number)
        elif name == "lookup":
            result = select(operands[0], step.numbers)
        elif name == "where":
            zero = apply("equal", operands[0], 0)
            result = case((zero, operands[2]), (apply("abs", operands[0]) > 0, operands[1]))
        elif name in CONDITIONS:
            undefined = apply("any", *map(is_missing, operands))
            condition, if_true = _condition(name, operands)
            result = case((undefined, math.nan), (condition, if_true), otherwise=1 - if_true)
        elif name in _ARITHMETIC:
            result = apply(_ARITHMETIC[name], *operands)
            result = apply("checked", result) if unbounded else result
        else:
            result = apply(name, *operands)
        unbounded |= name in _MAY_BE_INFINITE or math.isinf(step.number)
        stack[first:] = [result]
    return stack[0]


def _condition(name: str, operands: list[Node]) -> tuple[Node, float]:
    """Return a test, and the value that the formula's condition has where the test holds."""
    if name == "not_equal":
        return apply("equal", *operands), 0
    if not name.startswith("logical"):
        return apply(name, *operands), 1
    zeros = [apply("equal", each, 0) for each in operands]
    return apply("any" if name == "logical_and" else "all", *zeros), float(name == "logical_not")

"""Read linear hypotheses such as `2 * a - g[b] = 1`. No text is evaluated.

A term's name may contain any character, so the text is split by matching the model's own names,
the longest first. A linear expression is a vector: a weight for each term, and then a constant.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, NoReturn

import numpy as np

from glassfit.errors import GlassfitError, did_you_mean, warn
from glassfit.numerics.arrays import Floats

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_OPERATOR = re.compile(r"==|[-+*/()=,;\n]")
_QUOTED = re.compile(r"`([^`]*)`(?![\[:])")
_NAME_GOES_ON = re.compile(r"[\w.:\[(]")
_UNKNOWN = re.compile(r"(?:[\w.:]|\[[^\]]*\]|\([^)]*\))+")
_DEEPEST = 50


class _Token(NamedTuple):
    """An operator, or a number or term with its vector."""

    text: str
    vector: Floats | None = None


def read_hypotheses(text: str, names: Sequence[str], absorbed: Sequence[str] = ()) -> Floats:
    """Return a vector for each equation in the text: its left side minus its right side."""
    reader = _Reader(text, list(_tokens(text, names, absorbed)))
    rows: list[Floats] = []
    while reader.tokens:
        if reader.take(",", ";", "\n"):
            continue
        with np.errstate(all="ignore"):
            sides = [reader.sum(0)]
            while reader.take("=", "=="):
                sides.append(reader.sum(0))
            rows += [left - right for left, right in pairwise(sides)] or sides
        if reader.tokens and not reader.take(",", ";", "\n"):
            reader.refuse(f"an operator such as + or * is missing before {reader.tokens[0].text!r}")
    if not rows or not all(row[:-1].any() for row in rows):
        reader.refuse("each equation needs a term that does not cancel out")
    if not np.isfinite(rows).all():
        reader.refuse("a number is too large")
    return np.array(rows)


def _tokens(text: str, names: Sequence[str], absorbed: Sequence[str]) -> Iterator[_Token]:
    def unit(position: int, size: float = 1.0) -> Floats:
        return np.where(np.arange(len(names) + 1) == position, size, 0.0)

    at = 0
    while at < len(text):
        if text[at].isspace() and text[at] != "\n":
            at += 1
            continue
        name, end = _name_at(text, at, names)
        if name is None and (quoted := _QUOTED.match(text, at)):
            name, end = quoted[1], quoted.end()
        if name is not None:
            if name not in names:
                _refuse_unknown(name, names, absorbed)
            if names.count(name) > 1:
                raise GlassfitError(f"Two terms are named {name!r}. Rename one of the columns.")
            yield _Token(name, unit(names.index(name)))
        elif found := _OPERATOR.match(text, at):
            yield _Token(found[0])
            end = found.end()
        elif found := _NUMBER.match(text, at):
            if found[0] in names:
                warn(f"{found[0]} is read as a number. To mean the term, write `{found[0]}`.")
            yield _Token(found[0], unit(len(names), float(found[0])))
            end = found.end()
        elif found := _UNKNOWN.match(text, at):
            _refuse_unknown(found[0], names, absorbed)
        else:
            raise GlassfitError(
                f"The hypothesis {text!r} cannot contain {text[at]!r}. Write an equation that is "
                "linear in the terms, such as 'a - 2 * b = 0'. Tests are two-sided."
            )
        at = end


def _name_at(text: str, at: int, names: Sequence[str]) -> tuple[str | None, int]:
    """Return the longest name that starts here, and its end. Spaces in a function do not matter."""
    best: tuple[str | None, int] = (None, at)
    for name in names:
        if not name.startswith(text[at]) or _NUMBER.fullmatch(name):
            continue
        end = at + len(name) if text.startswith(name, at) else 0
        exact = end > 0
        if not exact and "(" in name:
            loose = re.compile(" *".join(map(re.escape, name.replace(" ", "")))).match(text, at)
            end = loose.end() if loose else 0
        if end + exact > best[1] and not _NAME_GOES_ON.match(text, end):
            best = name, end
    return best


def _refuse_unknown(name: str, names: Sequence[str], absorbed: Sequence[str]) -> NoReturn:
    column = name.partition("[")[0]
    levels = [each for each in names if each.startswith(f"{column}[")]
    hint = did_you_mean(name, names)
    if column in absorbed:
        hint = f"The fixed effects of {column!r} are absorbed. Use C({column}) to test them."
    elif levels:
        shown = ", ".join(levels[:8]) + ", ..." * (len(levels) > 8)
        hint = f"The terms of {column!r} are {shown}. A reference level has no term."
    raise GlassfitError(f"The hypothesis names {name!r}, which is not a term of the model. {hint}")


class _Reader:
    """A recursive-descent parser of linear arithmetic."""

    def __init__(self, text: str, tokens: list[_Token]) -> None:
        self.text, self.tokens = text, tokens

    def refuse(self, reason: str) -> NoReturn:
        raise GlassfitError(f"The hypothesis {self.text!r} cannot be tested: {reason}.")

    def take(self, *operators: str) -> str | None:
        if self.tokens and self.tokens[0].vector is None and self.tokens[0].text in operators:
            return self.tokens.pop(0).text
        return None

    def sum(self, depth: int) -> Floats:
        total = self.product(depth)
        while sign := self.take("+", "-"):
            total = total + self.product(depth) * (1 if sign == "+" else -1)
        return total

    def product(self, depth: int) -> Floats:
        left = self.operand(depth)
        while operator := self.take("*", "/"):
            right = self.operand(depth)
            if right[:-1].any() and (operator == "/" or left[:-1].any()):
                self.refuse("it is not linear in the terms. An interaction is written as a:b")
            if operator == "/" and not right[-1]:
                self.refuse("it divides by zero")
            if right[:-1].any():
                left, right = right, left
            left = left * right[-1] if operator == "*" else left / right[-1]
        return left

    def operand(self, depth: int) -> Floats:
        if depth > _DEEPEST:
            self.refuse("it is nested too deeply")
        if sign := self.take("+", "-"):
            return self.operand(depth + 1) * (1 if sign == "+" else -1)
        if self.take("("):
            inner = self.sum(depth + 1)
            if not self.take(")"):
                self.refuse("a bracket is not closed")
            return inner
        if not self.tokens or (vector := self.tokens.pop(0).vector) is None:
            self.refuse("a term or a number is missing")
        return vector

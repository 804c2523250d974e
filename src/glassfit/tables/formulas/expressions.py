"""Compile an expression such as `log(a / b)` or `g %in% c("a", "b")` to steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from glassfit.errors import GlassfitError, counted, did_you_mean, listing
from glassfit.tables.formulas.arithmetic import (
    CONDITIONS,
    OPERANDS,
    STATISTICS,
    Step,
    Steps,
    number_step,
    run_steps,
)
from glassfit.tables.formulas.syntax import Call, Constant, Node, Word, without_brackets, written

Value: TypeAlias = float | str

CATEGORY_FUNCTIONS = ("C", "factor", "as.factor", "as.character", "relevel")
_WHOLE_TERMS = (*CATEGORY_FUNCTIONS, "poly", "bs", "ns", "cut", "offset", "cbind")
_OPERATORS = {
    **{"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "^": "power"},
    **{"%%": "mod", "%/%": "floor_divide", "&": "logical_and", "|": "logical_or"},
    **{"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"},
    **{"==": "equal", "!=": "not_equal", "!": "logical_not"},
}
_SAME_NAME = (
    *("log", "log1p", "log2", "log10", "exp", "expm1", "sqrt", "abs", "power", "sign"),
    *("sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh", "logit", "expit"),
    *("floor", "ceil", "trunc", "minimum", "maximum", "where"),
    *("mean", "sd", "median", "min", "max"),
)
_FUNCTIONS = {name: name for name in _SAME_NAME} | {
    **{"asin": "arcsin", "atan": "arctan", "asinh": "arcsinh", "qlogis": "logit"},
    **{"plogis": "expit", "ceiling": "ceil", "round": "rint", "pmin": "minimum"},
    **{"pmax": "maximum", "ifelse": "where", "std": "population_sd", "as.integer": "trunc"},
}
_OTHERS = ("I", "scale", "center", "standardize", "square", "as.numeric")
_PACKAGES = ("np.", "numpy.", "splines::", "stats::", "base::")
_TRUTH = {"TRUE": 1.0, "T": 1.0, "True": 1.0, "FALSE": 0.0, "F": 0.0, "False": 0.0}
_NAMED_NUMBERS = _TRUTH | {"pi": np.pi, "np.pi": np.pi, "Inf": np.inf, "np.inf": np.inf}
_INSTEAD = {
    "cr": "For a natural cubic spline, use ns(x, df=4).",
    "s": "For a spline, use ns(x, df=4), or let GAMRegressor choose the curve.",
    "ordered": "Use factor(column), or C(column, Poly) for polynomial contrasts.",
    "interaction": "Write a:b for the combinations of two categories.",
    "is.na": "A column with missing values gets an indicator by itself.",
}
_MOST_STEPS = 20_000


def function_of(node: Node) -> str:
    """Return the function that a node calls, without its package, or "" if it is not a call."""
    name = node.function if isinstance(node, Call) else ""
    return next((name.removeprefix(p) for p in _PACKAGES if name.startswith(p)), name)


def is_condition(node: Node) -> bool:
    """Return whether an expression is true or false, so that R would treat it as a category."""
    node = without_brackets(node)
    if isinstance(node, Call) and node.function == "I" and node.arguments:
        return is_condition(node.arguments[0])
    function = function_of(node)
    return _OPERATORS.get(function) in CONDITIONS or function.endswith(("%in%", ".isin"))


def named_arguments(call: Call, *names: str, required: int = 1) -> dict[str, Node]:
    """Match a call's arguments to `names`. Those without a keyword take the free names in order."""
    given = dict(call.keywords)
    free = [name for name in names if name not in given]
    if unknown := [keyword for keyword in given if keyword not in names]:
        raise GlassfitError(
            f"{call.function}() has no argument {unknown[0]!r}. {did_you_mean(unknown[0], names)}"
        )
    given |= zip(free, call.arguments, strict=False)
    if len(given) < len(call.arguments) + len(call.keywords) or set(names[:required]) - set(given):
        raise GlassfitError(f"The arguments of {call.function}() are {listing(names)}.")
    return given


def truth(node: Node | None, default: bool) -> bool:
    """Return the value of an argument that must be TRUE or FALSE."""
    if node is None:
        return default
    if not (isinstance(node, Word) and node.text in _TRUTH):
        raise GlassfitError(f"Write TRUE or FALSE in place of {written(node)}.")
    return bool(_TRUTH[node.text])


def constants(node: Node) -> list[Value]:
    """Return the values of an argument that is a number, a text, or a list of them."""
    match node := without_brackets(node):
        case Constant(str(text)):
            return [text]
        case Word(text) if text in _NAMED_NUMBERS:
            return [_NAMED_NUMBERS[text]]
        case Call("-", (inner,)):
            return [-number for number in numbers(inner)]
        case Call("c", items, ()):
            return [value for item in items for value in constants(item)]
        case Call(":" | "seq"):
            given = named_arguments(node, "from", "to", "by", required=2)
            start, stop = (numbers(given[name])[0] for name in ("from", "to"))
            by = numbers(given["by"])[0] if "by" in given else np.copysign(1, stop - start)
            if by and 0 <= (stop - start) / by <= 1_000:
                return [float(start + i * by) for i in range(int((stop - start) / by + 1e-10) + 1)]
        case _:
            steps = Compiler((), _no_column).steps(node)
            plain = {step.operation for step in steps}.isdisjoint(("text", *STATISTICS))
            if plain and np.isfinite(value := float(run_steps(steps, np.zeros))):
                return [value]
    raise GlassfitError(f"{written(node)} must be a number, a text or a list such as c(1, 2).")


def numbers(node: Node) -> list[float]:
    """Return the values of an argument that is one or more numbers."""
    found = constants(node)
    if not found or any(isinstance(value, str) for value in found):
        raise GlassfitError(f"{written(node)} must be a number, or numbers such as c(1, 2).")
    return [float(value) for value in found]


def _no_column(name: str) -> int:
    raise GlassfitError(f"Write out the values in place of {name}, with quotes around any text.")


@dataclass(frozen=True)
class Compiler:
    """Compiles expressions in the columns `names`. `position` finds a column or raises an error."""

    names: Sequence[str]
    position: Callable[[str], int]

    def steps(self, node: Node) -> Steps:
        """Return the steps that compute an expression."""
        node = without_brackets(node)
        if isinstance(node, Constant):
            return (_push(node.value),)
        if isinstance(node, Word):
            if node.text in _NAMED_NUMBERS and node.text not in self.names:
                return (number_step(_NAMED_NUMBERS[node.text]),)
            return (Step("column", self.position(node.text)),)
        steps = self._call(node)
        if len(steps) > _MOST_STEPS:
            raise GlassfitError("A term is too long. Compute it as a column of its own.")
        return steps

    def _call(self, call: Call) -> Steps:
        function = function_of(call)
        match function, call.arguments, call.keywords:
            case "+" | "I", (inner,), ():
                return self.steps(inner)
            case "-", (inner,), ():
                return (*self.steps(inner), Step("negative"))
            case "as.numeric", (inner,), ():
                return (*self.steps(inner), number_step(0), Step("add"))
            case "square", (inner,), ():
                return (*self.steps(inner), number_step(2), Step("power"))
            case ("log", (inner, base), ()) | ("log", (inner,), (("base", base),)):
                divisor = (number_step(numbers(base)[0]), Step("log"), Step("divide"))
                return (*self.steps(inner), Step("log"), *divisor)
            case "%in%" | "isin", (inner, values), ():
                return self._among(inner, values)
            case _, (values,), () if function.endswith(".isin"):
                return self._among(Word(function.removesuffix(".isin")), values)
            case "scale" | "center" | "standardize", _, _:
                return self._scaled(call)
        operation = _OPERATORS.get(function) or _FUNCTIONS.get(function)
        if operation is None:
            raise GlassfitError(_why_not(function))
        if call.keywords or len(call.arguments) != OPERANDS[operation]:
            count = counted(OPERANDS[operation], "argument")
            raise GlassfitError(f"{call.function}() takes {count} here, without keywords.")
        return (*(step for inner in call.arguments for step in self.steps(inner)), Step(operation))

    def _among(self, inner: Node, values: Node) -> Steps:
        own = self.steps(inner)
        tests = [(*own, _push(value), Step("equal")) for value in constants(values)]
        if not 0 < len(tests) * len(own) <= _MOST_STEPS:
            raise GlassfitError("%in% needs a short list of values, such as c(1, 2).")
        return (*tests[0], *(step for test in tests[1:] for step in (*test, Step("logical_or"))))

    def _scaled(self, call: Call) -> Steps:
        """Compile R's `scale`, or patsy's `center` and `standardize`."""
        function = function_of(call)
        options = {"scale": ("center", "scale"), "standardize": ("center", "rescale", "ddof")}
        given = named_arguments(call, "x", *options.get(function, ()))
        steps = x = self.steps(given["x"])
        centre, size = given.get("center"), given.get("scale", given.get("rescale"))
        if centre is not None and not isinstance(centre, Word):
            steps = (*x, number_step(numbers(centre)[0]), Step("subtract"))
        elif truth(centre, True):
            steps = (*x, *x, Step("mean"), Step("subtract"))
        if size is not None and not isinstance(size, Word):
            return (*steps, number_step(numbers(size)[0]), Step("divide"))
        if not truth(size, function != "center"):
            return steps
        if function == "standardize":
            ddof = numbers(given["ddof"]) if "ddof" in given else [0]
            if ddof not in ([0], [1]):
                raise GlassfitError("The ddof of standardize() must be 0 or 1.")
            return (*steps, *x, Step("sd" if ddof[0] else "population_sd"), Step("divide"))
        if steps[-2:-1] != (Step("mean"),):
            raise GlassfitError("scale() needs center=TRUE, or a number or FALSE for scale.")
        return (*steps, *x, Step("sd"), Step("divide"))


def _push(value: Value) -> Step:
    return Step("text", text=value) if isinstance(value, str) else number_step(value)


def _why_not(function: str) -> str:
    if function in _WHOLE_TERMS:
        return (
            f"{function}() must stand alone, and cannot be inside arithmetic or another function."
        )
    if function in (*_OTHERS, "c", ":", "~"):
        return "Arithmetic is limited to columns, numbers, operators and functions such as log(x)."
    hint = _INSTEAD.get(function) or did_you_mean(function, [*_FUNCTIONS, *_OTHERS, *_WHOLE_TERMS])
    return f"A formula has no function {function!r}. {hint}"

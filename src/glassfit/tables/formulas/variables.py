"""Read one variable of a formula: a column, arithmetic, a category, a polynomial or a spline."""

from dataclasses import dataclass, replace
from itertools import pairwise

from glassfit.errors import GlassfitError
from glassfit.tables.formulas.arithmetic import Step, Steps, columns_in, number_step
from glassfit.tables.formulas.expressions import (
    CATEGORY_FUNCTIONS,
    Compiler,
    Value,
    constants,
    function_of,
    is_condition,
    named_arguments,
    numbers,
    truth,
)
from glassfit.tables.formulas.syntax import Call, Constant, Node, Word, without_brackets, written

MAX_DEGREE = 20
MAX_KNOTS = 200
_CONTRASTS = {"Treatment": "", "Sum": "sum", "Helmert": "helmert", "Poly": "poly"}
_CONTRASTS |= {f"contr.{name.lower()}": kind for name, kind in _CONTRASTS.items()}


@dataclass(frozen=True)
class Category:
    """The options of `C(x)` and `factor(x)`.

    `order` lists all the levels, if it is given, and `reference` then moves one to the front.
    `contrast` is "sum", "helmert" or "poly", or empty for an indicator of each level.
    """

    reference: Value | None = None
    order: tuple[Value, ...] = ()
    contrast: str = ""


@dataclass(frozen=True)
class Ranges:
    """The names of the values 0, 1 and so on of a condition or of `cut(x, breaks)`."""

    labels: tuple[str, ...] = ("False", "True")


@dataclass(frozen=True)
class Powers:
    """The options of `poly(x, degree, raw)`."""

    degree: int
    raw: bool


@dataclass(frozen=True)
class Knots:
    """The options of `bs(x)`, or of `ns(x)` if `natural`.

    `inner` has the knots, or how many to put at quantiles. A bound of None is taken from the data.
    """

    natural: bool
    degree: int
    intercept: bool
    inner: tuple[float, ...] | int
    bounds: tuple[float | None, float | None]


@dataclass(frozen=True)
class Variable:
    """A column or arithmetic on columns, and the `form` in which it enters the model."""

    name: str
    steps: Steps
    form: Category | Ranges | Powers | Knots | None = None

    @property
    def category(self) -> bool:
        """Whether it makes a category of a column."""
        return isinstance(self.form, Category)


def read_variable(node: Node, compiler: Compiler) -> Variable:
    """Return the variable that a node stands for."""
    function, name = function_of(node), written(node)
    if not isinstance(node, Call):
        variable = Variable(name, compiler.steps(node))
    elif function in CATEGORY_FUNCTIONS:
        variable = _category(node, compiler)
    elif function == "poly":
        variable = _polynomial(node, compiler)
    elif function in ("bs", "ns"):
        variable = _spline(node, compiler)
    elif function == "cut":
        variable = _cut(node, compiler)
    else:
        variable = Variable(name, compiler.steps(node), Ranges() if is_condition(node) else None)
    if not columns_in(variable.steps):
        raise GlassfitError(f"The term {name} has no column in it. Put arithmetic inside I().")
    return variable


def _category(call: Call, compiler: Compiler) -> Variable:
    function = function_of(call)
    options = {"C": ("contrast", "levels", "contr"), "factor": ("levels",), "relevel": ("ref",)}
    required = 1 + (function == "relevel")
    given = named_arguments(call, "x", *options.get(function, ()), required=required)
    inner = read_variable(column := without_brackets(given["x"]), compiler)
    if isinstance(inner.form, Ranges) and len(given) == 1:
        return inner
    if not (isinstance(column, Word) or inner.category):
        raise GlassfitError(
            f"{function}() takes a column. Compute {inner.name} as a column of its own."
        )
    form = inner.form if isinstance(inner.form, Category) else Category()
    if "levels" in given:
        form = replace(form, reference=None, order=tuple(constants(given["levels"])))
    if "ref" in given:
        form = replace(form, reference=_one_level(given["ref"]))
    match given.get("contrast", given.get("contr")):
        case None:
            pass
        case Word(name) | Constant(str(name)) | Call(name, (), ()) if name in _CONTRASTS:
            form = replace(form, contrast=_CONTRASTS[name])
        case Call("Treatment") as treatment:
            level = _one_level(named_arguments(treatment, "reference")["reference"])
            form = replace(form, reference=level)
        case other:
            raise GlassfitError(
                f'There is no contrast {written(other)}. Use Treatment("level"), Sum, Helmert or '
                "Poly."
            )
    return replace(inner, form=form)


def _one_level(node: Node) -> Value:
    if len(found := constants(node)) != 1:
        raise GlassfitError(f"The reference must be one level, not {written(node)}.")
    return found[0]


def _polynomial(call: Call, compiler: Compiler) -> Variable:
    given = named_arguments(call, "x", "degree", "raw")
    match given.get("degree"):
        case Constant(int(degree)) if 1 <= degree <= MAX_DEGREE:
            form = Powers(degree, truth(given.get("raw"), False))
            return Variable(written(call), compiler.steps(given["x"]), form)
    raise GlassfitError(
        f"Write poly(x, k) or poly(x, k, raw=TRUE), with a degree k of 1 to {MAX_DEGREE}."
    )


def _spline(call: Call, compiler: Compiler) -> Variable:
    natural, name = function_of(call) == "ns", written(call)
    in_r = ("x", "df", "knots", *["degree"] * (not natural), "intercept", "Boundary.knots")
    given = named_arguments(call, *in_r, "include_intercept", "lower_bound", "upper_bound")
    degree = _whole(given.get("degree", Constant(3)), f"The degree of {name}", 1, MAX_DEGREE)
    intercept = truth(given.get("intercept", given.get("include_intercept")), False)
    least = (1 if natural else degree) + intercept
    df = _whole(given.get("df", Constant(least)), f"The df of {name}", least, MAX_KNOTS)
    inner: tuple[float, ...] | int = df - least
    if "knots" in given:
        inner = tuple(sorted(numbers(given["knots"])))
        if len(inner) > MAX_KNOTS or ("df" in given and df != least + len(inner)):
            raise GlassfitError(f"{name} needs either df or at most {MAX_KNOTS} knots.")
    low, high = (
        numbers(given[bound])[0] if bound in given else None
        for bound in ("lower_bound", "upper_bound")
    )
    if "Boundary.knots" in given:
        if len(bounds := numbers(given["Boundary.knots"])) != 2:
            raise GlassfitError(f"The Boundary.knots of {name} must be two numbers.")
        low, high = sorted(bounds)
    form = Knots(natural, degree, intercept, inner, (low, high))
    return Variable(name, compiler.steps(given["x"]), form)


def _whole(node: Node, what: str, least: int, most: int) -> int:
    match node:
        case Constant(int(number)) if least <= number <= most:
            return number
    raise GlassfitError(f"{what} must be a whole number from {least} to {most}.")


def _cut(call: Call, compiler: Compiler) -> Variable:
    """Compile `cut` as a count of the breaks that a value has passed."""
    given = named_arguments(call, "x", "breaks", "labels", "include.lowest", "right", required=2)
    x, breaks = compiler.steps(given["x"]), sorted(set(numbers(given["breaks"])))
    if not 3 <= len(breaks) <= MAX_KNOTS:
        raise GlassfitError(
            f"cut() needs a list of 3 to {MAX_KNOTS} breaks, as in cut(x, c(0, 10, Inf))."
        )
    right, closed = truth(given.get("right"), True), truth(given.get("include.lowest"), False)
    # Whether each break belongs to the range above it.
    above = [not right] * len(breaks)
    if closed:
        above[0], above[-1] = True, False
    steps = [number_step(-1)]
    for point, included in zip(breaks, above, strict=True):
        passed = Step("greater_equal" if included else "greater")
        steps += [*x, number_step(point), passed, Step("add")]
    steps.append(Step("lookup", numbers=tuple(map(float, range(len(breaks) - 1)))))
    labels = [
        f"{'[' if a else '('}{low:.15g}, {high:.15g}{')' if b else ']'}"
        for (low, a), (high, b) in pairwise(zip(breaks, above, strict=True))
    ]
    if "labels" in given:
        own = [v if isinstance(v, str) else f"{v:g}" for v in constants(given["labels"])]
        if not len(set(own)) == len(own) == len(labels):
            raise GlassfitError(f"cut() needs {len(labels)} different labels for these breaks.")
        labels = own
    return Variable(written(call), tuple(steps), Ranges(tuple(labels)))

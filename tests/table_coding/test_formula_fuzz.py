"""Generated formulas and their mutations: a right fit or a clear refusal, and nothing else.

GLASSFIT_FUZZ_SEEDS=500 makes it a longer search.
"""

import os
import random
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf

SEEDS = range(int(os.environ.get("GLASSFIT_FUZZ_SEEDS", 1)))
RNG = np.random.default_rng(0)
ROWS = 150
X = pd.DataFrame({name: RNG.uniform(1, 2, ROWS) for name in ("a", "b", "v0", "body mass")})
X = X.assign(g=RNG.choice(["p", "q", "r"], ROWS), k=RNG.integers(0, 2, ROWS))
y = pd.Series(RNG.normal(size=ROWS), name="y")
NUMBERS = {"a": X["a"], "b": X["b"], "v0": X["v0"], "`body mass`": X["body mass"]}
FUNCTIONS = {"log1p": np.log1p, "sqrt": np.sqrt, "abs": np.abs}
OPERATORS = {"+": np.add, "*": np.multiply, "/": np.divide, "^": np.power}
PIECES = [
    *"+-*/:^~()[]{}`'\".,=|%#@!\\\n\0 01aé²",
    *("**", "%in%", "1e999", "1e99", "1_0", "0x1", "1j", "2if ", "lambda:", "v9", "v99(", "C("),
    *("I(", "exp(", "exp(99*", "poly(", "raw=", "TRUE", "y", "__import__('os')", "'\\d'", "()"),
    *("bs(", "ns(", "cut(", "c(", "scale(", "offset(", "mean(", "log(y)~", "df=", ">", "==", "'p'"),
]


def arithmetic(rng, depth):
    """Return text and its values, which are positive."""
    if depth == 0 or rng.random() < 0.3:
        name = rng.choice(list(NUMBERS))
        return name, NUMBERS[name].to_numpy()
    text, values = arithmetic(rng, depth - 1)
    name = rng.choice([*FUNCTIONS, *OPERATORS])
    if name in FUNCTIONS:
        return f"{name}({text})", FUNCTIONS[name](values)
    other, more = ("2", 2) if name == "^" else arithmetic(rng, depth - 1)
    return f"I({text} {name} {other})", OPERATORS[name](values, more)


class Terms(NamedTuple):
    """Text, and the sets of variables that it stands for."""

    text: str
    products: set


def terms(rng, depth, variables):
    if depth == 0 or rng.random() < 0.2:
        name = rng.choice(list(variables))
        return Terms(name, {frozenset([name])})
    (a, left), (b, right) = (terms(rng, depth - 1, variables) for _ in range(2))
    crossed = {p | q for p in left for q in right}
    both = left | right
    meanings = {
        f"({a} + {b})": both,
        f"({a} - {b})": left - right,
        f"({a}:{b})": crossed,
        f"({a} * {b})": both | crossed,
        f"({a} / {b})": left | {q.union(*left) for q in right},
    }
    if len(both) > 1:
        meanings[f"(({a} + {b})^2)"] = {p | q for p in both for q in both}
    return Terms(*rng.choice(list(meanings.items())))


def generate(rng):
    """Return a formula, and columns that span its terms with every level of each category."""
    variables = {"g": pd.get_dummies(X["g"]).T.to_numpy(float), "C(k)": [X["k"], 1 - X["k"]]}
    # Plain powers keep the span the same whether or not a product's margins are in the model.
    variables["poly(a, 2, raw=TRUE)"] = [X["a"], X["a"] ** 2]
    for text, values in (arithmetic(rng, 2) for _ in range(2)):
        variables[text] = [values]
    text, products = terms(rng, 2, variables)
    columns = [np.ones(ROWS)]
    for product in products:
        block = [np.ones(ROWS)]
        for name in product:
            block = [column * part for column in block for part in variables[name]]
        columns += block
    return text, np.column_stack(columns)


def fit(formula):
    with warnings.catch_warnings(action="ignore", category=gf.GlassfitWarning):
        return gf.GLMRegressor(formula=formula).fit(X, y)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_formulas_are_least_squares_on_their_terms(seed):
    rng = random.Random(seed)
    for _ in range(20):
        formula, columns = generate(rng)
        if columns.shape[1] == 1:
            with pytest.raises(gf.GlassfitError, match="at least one column"):
                fit(formula)
            continue
        axes, sizes, _ = np.linalg.svd(columns / np.linalg.norm(columns, axis=0), False)
        if ((sizes > 1e-13) & (sizes < 1e-8)).any():
            continue  # the oracle cannot tell its own rank
        axes = axes[:, sizes > 1e-10]
        assert_allclose(fit(formula).predict(X), axes @ (y @ axes), atol=1e-5, err_msg=formula)


@pytest.mark.parametrize("seed", SEEDS)
def test_mutated_formulas_fit_or_are_refused(seed):
    rng = random.Random(seed)
    for _ in range(10):
        valid, columns = generate(rng)
        if columns.shape[1] > 1:  # so that refusing everything does not pass
            assert np.isfinite(fit(valid).predict(X)).all(), valid
        for _ in range(12):
            formula = valid
            for _ in range(rng.randint(1, 3)):
                start = rng.randrange(len(formula) + 1)
                rest = formula[start + rng.choice([0, 0, 1, 3]) :]
                formula = formula[:start] + rng.choice(PIECES) + rest
            try:
                model = fit(formula)
            except gf.GlassfitError:
                continue
            assert np.isfinite(model.predict(X)).all(), formula


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("v99(a)", "no function 'v99'"),
        ("(a + b]", "cannot be read"),
        ("I(2if a else b)", "cannot be read"),
        ("I(a + '\\d')", "cannot be read"),
        ("I(" + "-" * 20_000 + "a)", "cannot be read"),
        ("I(a" + "+a" * 4_000 + ")", "cannot be read"),
        ("exp(300 * a):exp(300 * b)", "too large to fit"),
        ("poly(exp(300 * a), 2)", "too large or too small"),
        ("poly(exp(-400 * a), 2)", "too large or too small"),
        ("poly(exp(100 * a), 9, raw=TRUE)", r"\[2\] is too large to fit"),
        ("(" + "*".join(f"I(a + {i})" for i in range(10)) + ")^999", "limit of 2,000 terms"),
    ],
    ids=lambda text: text[:16],
)
def test_formulas_that_once_crashed_or_hung_are_refused(formula, said):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with pytest.raises(gf.GlassfitError, match=said):
            fit(formula)
    assert not caught


@pytest.mark.parametrize(
    ("wrapper", "said"),
    [
        *((wrapper, "no function 'open'") for wrapper in ("{}", "I({})", "{{{}}}")),
        ("C({})", "no function 'open'"),
        ("poly(a, {})", "with a degree k"),
    ],
)
def test_no_text_is_evaluated(wrapper, said, tmp_path):
    with pytest.raises(gf.GlassfitError, match=said):
        fit(wrapper.format(f"open('{tmp_path}/made', 'w')"))
    assert not list(tmp_path.iterdir())

"""The report's checks of held-out rows, and the warning of a column that leaks the target."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from glassfit.evaluation.held_out_checks import run_checks
from glassfit.evaluation.leakage import leakage_warnings
from glassfit.evaluation.predictions import ClassPredictions, NumericPredictions
from glassfit.tables.schema_inference import infer_table
from glassfit.tables.target import Classes, NumericTarget

rng = np.random.default_rng(0)
SIGNAL, NOISE = 3 * rng.normal(size=3000), rng.normal(size=3000)
SOUND = NumericPredictions(SIGNAL + NOISE, SIGNAL, SIGNAL - 1.96, SIGNAL + 1.96, 0 * SIGNAL)


def failed(held_out):
    return [check.question for check in run_checks(held_out) if not check.passed]


@pytest.mark.parametrize(
    ("errors", "questions"),
    [
        (NOISE, []),
        (1.3 * NOISE, ["Are the intervals wide enough (coverage)?"]),
        (
            NOISE * np.where(SIGNAL > 1.3, 1.25, 0.6),
            ["Do the intervals suit both low and high predictions?"],
        ),
        (0.8 * NOISE + 0.4, ["Are the predictions right on average (bias)?"]),
        (np.repeat(NOISE[:300], 10) * 0.9, ["Are the rows independent?"]),
    ],
)
def test_each_fault_fails_its_own_check(errors, questions):
    assert failed(replace(SOUND, actual=SIGNAL + errors)) == questions


def test_overconfident_probabilities():
    actual = (SIGNAL + rng.logistic(size=3000) > 0).astype(float)

    def stated(sharpness):
        positive = 1 / (1 + np.exp(-sharpness * SIGNAL))
        classes = Classes("y", (0, 1), (0.5, 0.5))
        return ClassPredictions(
            classes, actual, np.column_stack([1 - positive, positive]), np.full((3000, 2), 0.5)
        )

    assert failed(stated(1)) == []
    assert failed(stated(3)) == ["Are the predicted probabilities accurate (calibration)?"]


A, B = rng.lognormal(size=(2, 400))


@pytest.mark.parametrize(
    ("extra", "y", "named"),
    [
        (NOISE[:400], A + B + NOISE[400:800], None),
        (np.log(A + B), A + B, "'extra' alone"),
        (NOISE[:400], A + B, "'a', 'b' together"),
        (np.where(A > 1, "paid", "due"), np.where(A > 1, "yes", "no"), "'extra' alone"),
        (np.where(NOISE[:400] > 0, 1.0, np.nan), NOISE[:400] > 0, "'extra' alone"),
        ([f"c{i % 150}" for i in range(400)], NOISE[:400], None),
    ],
    ids=["no leak", "transformed", "a sum", "a level", "missing values", "many levels"],
)
def test_leaks(extra, y, named):
    X = pd.DataFrame({"a": A, "b": B, "extra": extra})
    target, coded = (NumericTarget if y.dtype.kind == "f" else Classes).learn(y, X.index, None)
    found = leakage_warnings(infer_table(X, True, list(X), coded, None)[0], target, coded)
    assert [named in text for text in found] == ([] if named is None else [True])

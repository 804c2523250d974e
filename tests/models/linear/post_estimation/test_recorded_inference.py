"""Every case that R recorded, and the textbook table in the manual."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.datasets import spector

import glassfit as gf

DESCRIPTION = {"data", "target", "model", "options", "r_call"}


def assert_terms(frame, expected, rtol):
    frame = frame.set_axis(frame.index.str.replace(r"[][]", "", regex=True))
    for name in {"estimate", "std_error", "p_value"} & set(expected):
        assert_allclose(frame.loc[expected["terms"], name], expected[name], rtol=rtol)


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
def test_every_recorded_case(data_folder):
    cases = json.loads((data_folder / "r" / "inference.json").read_text())
    assert cases
    for case in cases.values():
        X = pd.read_csv(data_folder / "r" / case["data"])
        y, build = X.pop(case["target"]), getattr(gf, case["model"])
        model = build(**case["options"]).fit(X, y)
        assert_terms(model.coefficients_, case, 1e-5)
        variances = model.covariance_.to_numpy().diagonal()
        assert_allclose(variances**0.5, model.coefficients_["std_error"], rtol=1e-9)
        for key in set(case) - DESCRIPTION - {"terms", "estimate", "std_error", "p_value"}:
            expected = case[key]
            if key == "marginal_effects":
                assert_terms(model.marginal_effects(X), expected, 1e-3)
                continue
            if key == "anova":
                smaller = build(**case["options"] | {"formula": expected.pop("smaller")}).fit(X, y)
                found = gf.anova(smaller, model).iloc[-1]
            elif key == "test":
                found = model.test(expected.pop("hypothesis")).iloc[0]
            else:
                found, expected = model.statistics_, {key: expected}
            assert_allclose([found[name] for name in expected], list(expected.values()), rtol=1e-5)


def test_the_coefficients_of_greenes_table():
    data = spector.load_pandas()
    models = [gf.LinearRegression(), gf.LogisticRegression(), gf.LogisticRegression(link="probit")]
    table = gf.coefficient_table([model.fit(data.exog, data.endog) for model in models])
    published = [
        [-1.498, 0.464, 0.010, 0.379],
        [-13.021, 2.826, 0.095, 2.379],
        [-7.452, 1.626, 0.052, 1.426],
    ]
    assert_allclose(table.estimates["estimate"].to_numpy().reshape(3, 4), published, atol=5e-4)

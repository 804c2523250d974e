import numpy as np
import pandas as pd
import pytest

import glassfit as gf
from glassfit.core.fitted_model import FittedModel
from glassfit.display.terminal import explanation_text


@pytest.mark.parametrize("kind", [gf.LogisticRegression, gf.TreeClassifier, gf.KNNClassifier])
@pytest.mark.parametrize(("asked", "explained"), [(None, 2), ("1", 1)])
def test_the_probability_is_that_of_the_class_explained(kind, asked, explained):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=200)})
    y = pd.Series(1.0 + (X["debt"] + rng.logistic(size=200) > 0), name="default")
    model, row = kind().fit(X, y), pd.DataFrame({"debt": [-1.0]})
    explanation = model.explain(row, target_class=asked)
    both = pd.DataFrame({"debt": [-1.0, explanation.reference["debt"]]})
    own, reference = model.predict_proba(both)[:, explained - 1]
    text = explanation_text(FittedModel(model), row, explanation, 0.95, None)
    assert text.splitlines()[:2] == [
        "Row 0: default is predicted to be 1",
        f"The probability of default = {explained} is {own:.0%}, "
        f"and for the reference row {reference:.0%}.",
    ]
    assert explanation.subject().endswith(f" of default = {explained}")
    assert model.classes_.dtype == float

"""The terms of a model without a formula, against pandas' dummy coding."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from glassfit.tables.formulas.design import PlainTerms
from glassfit.tables.schema_inference import infer_table

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": np.r_[np.nan, RNG.normal(size=29)],
        "same": "x",
        "g": RNG.choice(["p", "q", "r"], 30),
        "b": RNG.normal(size=30),
    }
)


def test_plain_terms_are_dummy_coding_and_their_shortcuts_agree():
    table, _ = infer_table(X, True, list(X.columns), RNG.normal(size=30), None)
    terms, values = PlainTerms(table.schema.columns), table.values()
    dummies = pd.get_dummies(X["g"], drop_first=True)
    expected = np.column_stack([X["a"].fillna(X["a"].mean()), X["a"].isna(), dummies, X["b"]])
    assert_allclose(terms.design(values), expected)
    assert terms.names == ["a", "a[missing]", "g[q]", "g[r]", "b"]
    assert terms.groups.tolist() == [j for (j,) in terms.owners] == [0, 0, 2, 2, 3]
    assert terms.slopes.tolist() == [0, -1, -1, 4]

    changes = terms.changes(values, values[3])
    assert [positions for _, positions in changes] == [[0, 1], [], [2, 3], [4]]
    assert_allclose(np.hstack([change for change, _ in changes]), expected - expected[3])

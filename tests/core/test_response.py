"""The options that the GAM and GPX share: the family, the exposure, the cluster and weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glassfit as gf
from glassfit.core.breakdown import Breakdown
from glassfit.core.fit_input import read_training
from glassfit.core.response import ResponseOptions, likelihood_of, with_exposure

ROWS = 24
X = pd.DataFrame(
    {
        "shop": [f"s{i % 12}" for i in range(ROWS)],
        "x": np.linspace(0, 1, ROWS),
        "years": np.linspace(1, 3, ROWS) ** 2,
    },
    index=np.arange(ROWS) + 100,
)
COUNTS = pd.Series(np.arange(ROWS) % 5, X.index, name="claims")


def read(X=X, y=COUNTS, weights=None, **given):
    options = ResponseOptions(**given)

    class Reader(gf.GAMRegressor):
        _relative_weights = True

        def _wanted_columns(self, names):
            return options.columns(names)

    training = read_training(Reader(), X, y, weights)
    return training, options.read(training)


@pytest.mark.parametrize(
    ("y", "exposure", "expected"),
    [
        (COUNTS - 1, None, "gaussian student_t"),
        (COUNTS, None, "gaussian student_t poisson tweedie"),
        (COUNTS + 0.5, None, "gaussian student_t poisson gamma tweedie"),
        (COUNTS, "years", "poisson tweedie"),
        (COUNTS * 0, None, "gaussian"),
    ],
)
def test_auto_offers_the_families_that_the_target_allows(y, exposure, expected):
    response = read(y=y, family="auto", exposure=exposure, cluster="shop")[1]
    assert response.families == tuple(expected.split())


def test_the_exposure_is_in_the_schema_and_the_cluster_is_not():
    training, response = read(y=COUNTS / 3, family="poisson", exposure="years", cluster=0)
    assert training.table.schema.used == ["x", "years"]
    assert response.exposure == 1
    np.testing.assert_allclose(np.exp(response.offset), X["years"])


def test_group_numbers_do_not_depend_on_the_order_of_rows():
    mixed = X.assign(shop=[(i % 12) if i % 2 else f"s{i % 12}" for i in range(ROWS)])
    groups = read(mixed, cluster="shop")[1].groups
    assert sorted(groups) == sorted([*range(12)] * 2)
    assert (read(mixed[::-1], COUNTS[::-1], cluster="shop")[1].groups == groups[::-1]).all()


def test_rows_of_weight_zero_are_left_out_and_the_rest_have_mean_one():
    weights = np.r_[0, 0, np.tile([10.0, 30.0], 11)]
    training, response = read(weights=weights, cluster="shop")
    assert training.table.schema.columns[0].low == X["x"].iloc[2]
    assert training.target.name == "claims"
    np.testing.assert_allclose(response.weights, np.tile([0.5, 1.5], 11))
    part = response.take(np.array([1, 3, 13]))
    assert (part.groups.tolist(), part.weights.tolist()) == ([0, 1, 0], [1, 1, 1])


def spoil(column, *cells):
    return column.astype(object if column.name == "shop" else float).mask(
        X.index.isin([103, 107]), pd.Series(cells, [103, 107])
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"y": spoil(COUNTS, -1, -5), "family": "poisson"}, "'claims'.*row 103 has -1"),
        ({"y": spoil(COUNTS + 1, 0, 0), "family": "gamma"}, "'claims'.*row 103 has 0"),
        ({"y": spoil(COUNTS, -1, -5), "family": "auto", "exposure": "years"}, "exposure.*row 103"),
        ({"weights": spoil(X["years"], -1, -5)}, "'years'.* negative in row 103"),
        ({"weights": spoil(X["years"], np.nan, 1)}, "'years'.* missing.* row 103"),
        ({"X": X.assign(shop=spoil(X["shop"], None, None))}, "'shop' is missing.* row 103"),
        ({"X": X.assign(shop="one")}, "at least 2 groups"),
        (
            {"X": X.assign(years=spoil(X["years"], np.nan, -1)), "family": "auto", "exposure": 2},
            "'years'.*row 103 has a missing value",
        ),
        ({"family": "student_t", "exposure": "years"}, "needs the log link"),
        ({"family": "poisson", "exposure": "shop"}, "both exposure and cluster"),
        ({"X": X[["shop"]]}, "besides the cluster"),
        ({"family": "binomial"}, "family must be one of"),
    ],
)
def test_errors_name_the_column_and_the_first_row(given, words):
    with pytest.raises(gf.GlassfitError, match=words):
        read(cluster="shop", **given)


def test_unlabelled_new_rows_are_groups_of_their_own():
    options, frame = ResponseOptions(cluster="shop"), pd.DataFrame({"shop": ["b", None, "a", None]})
    assert options.row_groups(frame, list(X)).tolist() == [1, 2, 0, 3]
    assert options.row_groups(X[["x"]], list(X)) is None


def test_the_exposure_contributes_the_logarithm_of_its_ratio():
    own = np.array([[1.0, 0]] * 3)
    plain = Breakdown(np.full(3, 3.0), np.full(3, 2.0), own, weights=own)
    result = with_exposure(plain, np.array([1.0, 2, 8]), 2.0, 1)
    np.testing.assert_allclose(np.exp(result.contributions[:, 1]), [0.5, 1, 4])
    np.testing.assert_allclose(result.base + result.contributions.sum(axis=1), result.output)
    np.testing.assert_allclose(result.weights[:, 1], [np.log(2), 0.5, np.log(4) / 6])


def test_students_t_matches_scipy():
    y, eta, step = np.array([-30.0, 0.5, 2]), np.array([1.0, 0, 2]), 1e-6
    each = likelihood_of("student_t", 9.0).expand(y, eta)

    def log_density(centre):
        return stats.t.logpdf(y, 4, centre, 3)

    np.testing.assert_allclose(each.deviance / 9, 2 * (log_density(y) - log_density(eta)))
    slope = (log_density(eta + step) - log_density(eta - step)) / (2 * step)
    np.testing.assert_allclose(each.score / 9, slope, atol=1e-8)

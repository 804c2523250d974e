"""Absorbed fixed effects, against the same model with indicators and against R's fixest."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.numerics import demeaning
from tests.models.linear.panels import PANEL

# From fixest 0.14.2's feols: x's estimate, standard error and p, the rows, adjusted and within R².
FIXEST = [
    (
        "firm",
        {"covariance": "classical"},
        False,
        [0.4593601, 0.07362959, 1.39119e-09, 383, 0.3572585, 0.1739385],
    ),
    (
        "firm + year",
        {"covariance": "HC1"},
        True,
        [0.4951302, 0.08432472, 1.09736e-08, 383, 0.4029134, 0.165348],
    ),
    (
        "firm + year",
        {"covariance": "HC3"},
        True,
        [0.4951302, 0.09683969, 5.526967e-07, 383, 0.4029134, 0.165348],
    ),
    (
        "firm + year",
        {"cluster": "state"},
        False,
        [0.4495378, 0.07335609, 6.619718e-07, 383, 0.3718665, 0.1541133],
    ),
    (
        "firm + year + job",
        {"cluster": "firm"},
        True,
        [0.5033852, 0.09315663, 1.331558e-06, 381, 0.4134543, 0.1702406],
    ),
    (
        "firm + year + job",
        {"cluster": "other"},
        False,
        [0.438109, 0.06979214, 2.133711e-07, 381, 0.3862516, 0.1494424],
    ),
    (
        "firm + half",
        {"covariance": "classical"},
        False,
        [0.4413565, 0.07432111, 7.803408e-09, 383, 0.3666937, 0.1518707],
    ),
    (
        "firm + state + year",
        {"cluster": "state"},
        False,
        [0.4495378, 0.07973671, 2.806314e-06, 383, 0.2980999, 0.1541133],
    ),
    (
        "firm + year",
        {"cluster": ["state", "other"]},
        True,
        [0.4951302, 0.07656131, 2.456056e-07, 383, 0.4029134, 0.165348],
    ),
    (
        "firm + year",
        {"cluster": ["firm", "year"]},
        False,
        [0.4495378, 0.07290896, 0.000460391, 383, 0.3718665, 0.1541133],
    ),
]
T = PANEL


def absorbed(effects="firm + year", terms="x + z + g", table=T, weights=None, **options):
    return gf.LinearRegression(formula=f"{terms} | {effects}", **options).fit(
        table, table.y, weights
    )


def indicators(effects="firm + year", terms="x + z + g", weights=None):
    levels = " + ".join(f"C({name})" for name in effects.split(" + "))
    return gf.LinearRegression(formula=f"{terms} + {levels}").fit(T, T.y, weights)


@pytest.mark.parametrize("effects", ["firm", "firm + year", "year + firm + job"])
def test_intervals_and_explanations_are_those_of_indicators(effects):
    terms = "x * g + z + x:C(year)" if effects == "firm + year" else "x * g + z"
    ours, theirs = absorbed(effects, terms, weights=T.w), indicators(effects, terms, T.w)
    rows = T.assign(year=T.year.to_numpy()[::-1], x=-T.x)[:60]
    for kind in ("mean", "prediction"):
        found, expected = (
            m.predict_interval(rows, kind=kind, sample_weight=rows.w) for m in (ours, theirs)
        )
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
    found, expected = (model.explain(rows, covariance=True) for model in (ours, theirs))
    assert list(found.contributions) == list(expected.contributions)
    for part in (
        "base",
        "output",
        "contributions",
        "contributions_std",
        "contributions_covariance",
    ):
        assert_allclose(getattr(found, part), getattr(expected, part), rtol=1e-7, atol=1e-9)


def test_the_effects_add_up_to_the_prediction():
    model = absorbed(terms="x")
    effects = [model.fixed_effects_[name][T[name]].to_numpy() for name in ("firm", "year")]
    assert_allclose(np.mean(effects, axis=1), 0, atol=1e-12)
    assert_allclose(model.predict(T), model.intercept_ + model.coef_[0] * T.x + sum(effects))
    assert list(model.coefficients_.index) == list(model.column_tests_.index) == ["x"]


def test_effects_alone_are_group_means():
    model = absorbed("firm", "1", cluster="state")
    assert_allclose(model.predict(T), T.groupby("firm").y.transform("mean"))
    assert model.statistics_["within_r2"] == 0
    assert "firm (" in str(model.summary())
    assert model.explain(T).contributions_std.notna().all(axis=None)


def test_a_saved_model_gives_the_same_answers(tmp_path):
    model = absorbed(cluster=["state", "other"])
    gf.save(model, tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.predict_interval(T).equals(model.predict_interval(T))


def cautioned(match):
    return pytest.warns(gf.GlassfitWarning, match=match)


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
@pytest.mark.parametrize(("effects", "options", "weighted", "expected"), FIXEST)
def test_the_results_are_fixests(effects, options, weighted, expected):
    model = absorbed(effects, weights=T.w if weighted else None, **options)
    found = list(model.coefficients_.loc["x", ["estimate", "std_error", "p_value"]])
    found += [model.statistics_[key] for key in ("rows", "adj_r2", "within_r2")]
    assert_allclose(found, expected, rtol=2e-6)


@pytest.mark.filterwarnings("ignore:There are only 7 clusters")
@pytest.mark.parametrize("name", ["absorbed", "two_way", "hac"])
def test_public_tables_give_rs_answers(data_folder, name):
    case = json.loads((data_folder / "r" / "inference.json").read_text())[name]
    table = pd.read_csv(next(data_folder.rglob(case["data"])))
    model = gf.LinearRegression(**case["options"]).fit(table, table[case["target"]])
    for column in {"estimate", "std_error", "p_value"} & case.keys():
        assert_allclose(model.coefficients_.loc[case["terms"], column], case[column], rtol=1e-8)


def test_two_way_errors_keep_a_negative_eigenvalue_as_sandwich_does():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = gf.LinearRegression(formula="x + z + w", cluster=["g", "k"]).fit(T, T.y)
    assert any("negative variance" in str(each.message) for each in caught)
    design = np.column_stack([np.ones(400), T[["x", "z", "w"]]])
    errors = pd.DataFrame(np.linalg.pinv(design).T * (T.y - model.predict(T)).to_numpy()[:, None])
    sums = [errors.groupby(by).sum() for by in (T.g, T.k, [T.g, T.k])]
    each = [(s**2).sum() * len(s) / (len(s) - 1) * 399 / 396 for s in sums]
    variances = (each[0] + each[1] - each[2]).to_numpy()
    found = model.coefficients_["std_error"].to_numpy()
    assert_allclose(found[variances > 0] ** 2, variances[variances > 0])
    assert (found > 0).all()


def test_shapley_values_curves_and_marginal_effects_are_those_of_indicators():
    table = T.assign(y=np.exp(T.y / 3))
    ours, theirs = (
        gf.LinearRegression(formula=f"log(y) ~ x * g {effects}").fit(table, table.y)
        for effects in ("| firm + year", "+ C(firm) + C(year)")
    )
    options = {"method": "shapley", "scale": "target", "covariance": True, "reference": T[5:9]}
    found, expected = (model.explain(T[:4], **options) for model in (ours, theirs))
    for part in ("contributions", "contributions_std", "contributions_covariance"):
        assert_allclose(getattr(found, part), getattr(expected, part), rtol=1e-6, atol=1e-10)
    for column in ("x", "year"):
        found, expected = (model.curve(column).select_dtypes(float) for model in (ours, theirs))
        assert_allclose(found, expected, rtol=1e-6, atol=1e-10)
    found = ours.marginal_effects(T)
    assert list(found.index) == ["x", "g[b]", "g[c]"]
    assert_allclose(found, theirs.marginal_effects(T, columns=["x", "g"]), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The data cannot separate")
@pytest.mark.parametrize("effects", ["firm + year + job", "firm + half"])
def test_many_levels_are_solved_by_iteration(monkeypatch, effects):
    rows, direct = T.assign(half=2001), absorbed(effects)
    expected, notes = direct.predict_interval(rows, kind="mean"), direct.notes(rows)
    monkeypatch.setattr(demeaning, "MOST_FACTORISED", 0)
    model = absorbed(effects)
    assert_allclose(model.coefficients_, direct.coefficients_, rtol=1e-8)
    assert str(model.summary()) == str(direct.summary())
    assert model.notes(rows).equals(notes)
    found = model.predict_interval(rows, kind="mean")
    assert_allclose(found.prediction, expected.prediction, atol=1e-8)
    assert_allclose(found.upper - found.lower, expected.upper - expected.lower, rtol=0.15)
    demeaned = T.assign(y=T.y - direct.predict(T))  # its sums by level are only rounding error
    assert_allclose(absorbed(effects, table=demeaned).predict(T), 0, atol=1e-9)
    with pytest.raises(gf.GlassfitError, match="HC2 and HC3 need"):
        absorbed(effects, covariance="HC2")
    monkeypatch.setattr(demeaning, "MOST_ITERATIONS", 2)
    with pytest.warns(Warning, match="did not converge"):
        absorbed(effects)


def test_a_sparse_panel_with_more_levels_than_a_category_may_have():
    rng = np.random.default_rng(1)
    firm, day, x = np.arange(9_000) // 3, rng.integers(600, size=9_000), rng.normal(size=9_000)
    effects = rng.normal(size=3_000)[firm] + rng.normal(size=600)[day]
    table = pd.DataFrame({"firm": [f"f{i}" for i in firm], "day": day, "x": x + effects})
    table["y"] = 2 * table.x + effects + rng.normal(size=9_000)
    model = absorbed("firm + day", "x", table)
    residuals = table.y - model.predict(table)
    for by in (firm, day):
        assert_allclose(np.bincount(by, residuals), 0, atol=1e-9)
    assert residuals @ table.x == pytest.approx(0, abs=1e-8)
    interval, mean = model.predict_interval(table, 0.9, "mean"), 2 * table.x + effects
    assert mean.between(interval.lower, interval.upper).mean() == pytest.approx(0.9, abs=0.02)

    # The intervals of new firms allow for how much firms differ.
    new, y = table[:1_000].assign(firm="new"), mean[:1_000] + rng.normal(size=1_000)
    with cautioned("not seen in fitting"):
        interval = model.predict_interval(new, 0.9)
    assert 0.88 < y.between(interval.lower, interval.upper).mean() < 0.97
    assert "'new' was not seen" in model.notes(new[:1]).iloc[0]


@pytest.mark.parametrize("reach", [2, 300])
def test_levels_need_not_be_well_connected(reach):
    rng = np.random.default_rng(2)
    firm = np.arange(6_000) // 20
    day = (firm + rng.integers(reach, size=6_000)) % 301
    table = pd.DataFrame({"firm": firm, "day": day, "x": rng.normal(size=6_000) + firm - day})
    table["y"] = table.x + np.sqrt(firm) + rng.normal(size=6_000)
    residuals = table.y - absorbed("firm + day", "x", table).predict(table)
    sums = [*np.bincount(firm, residuals), *np.bincount(day, residuals), residuals @ table.x / 300]
    assert_allclose(sums, 0, atol=1e-7)


def test_order_units_and_rows_without_weight_change_nothing():
    kept = (T.firm != 3) & (T.index % 7 > 0)
    expected = absorbed(table=T[kept], cluster="firm").coefficients_
    table = T.assign(x=T.x * 1e-9, z=T.z + 1e9, y=T.y + 1e6)[::-1]
    model = absorbed(table=table, weights=kept[::-1] * 1.0, cluster="firm")
    assert_allclose(model.coefficients_.statistic, expected.statistic, rtol=1e-5)
    assert "firm = '3' had no weight" in model.notes(table[table.firm == 3]).iloc[0]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.sin(T.firm), "does not vary within 'firm'"),
        ((T.year - 1.1 * T.firm).astype("float32"), "is absorbed by the fixed effects of 'firm', "),
        (2 * T.x + np.cos(T.firm), "is a combination of 'x' and the fixed effects"),
    ],
)
def test_an_absorbed_term_is_named_and_changes_nothing(values, cause):
    table = T.assign(size=values)
    with cautioned(f"'size' {cause}"):
        model = absorbed(terms="x + size + z", table=table, cluster="state")
    assert model.coefficients_.loc["size"].isna().all()
    assert_allclose(
        model.coefficients_.dropna(), absorbed(terms="x + z", cluster="state").coefficients_
    )
    assert not model.notes(table).any()
    assert "'size' is not what" in model.notes(table.assign(size=values + 0.01)).iloc[0]


def test_rows_between_disconnected_sets_have_no_interval():
    with cautioned("disconnected sets.* 1 redundant effect"):
        model = absorbed("firm + half")
    rows = T.assign(half=2001)
    across = (T.firm % 2 == 1).rename(None)
    assert model.notes(rows).str.contains("no training rows connect").rename(None).equals(across)
    assert model.predict_interval(rows).lower.isna().rename(None).equals(across)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"y": 2 * T.x + np.sin(T.firm)}, {}, "give the target exactly"),
        ({"firm": T.firm.where(T.index > 5)}, {}, "'firm' is missing in 6 rows"),
        ({}, {"cluster": "job"}, "only 12 clusters in 'job'"),  # two more have only singletons
        ({}, {"covariance": "HAC"}, "as one time series"),
    ],
)
def test_doubtful_fits_warn(change, options, words):
    with cautioned(words):
        absorbed("firm + job", table=T.assign(**change), **options)


def test_what_cannot_be_done_is_refused_by_name(tmp_path):
    for effects, words in [("id", "only one row each"), ("firm^year", "make one column")]:
        with pytest.raises(gf.GlassfitError, match=words):
            absorbed(effects, table=T.assign(id=T.index.map("r{}".format)))
    with pytest.raises(gf.GlassfitError, match="diagnose cannot check"):
        absorbed().diagnose(T, T.y)
    pytest.importorskip("dask")
    T.to_parquet(tmp_path / "part.parquet")
    with pytest.raises(gf.GlassfitError, match=r"effects \('firm'\) cannot be fitted from part"):
        gf.LinearRegression(formula="x | firm").fit(tmp_path, "y")


@pytest.mark.parametrize(
    "options", [{"covariance": "HAC", "lags": 9}, {"cluster": ["firm", "other"]}]
)
def test_serial_and_two_way_errors_span_partitions(tmp_path, options):
    pytest.importorskip("dask")
    for number, rows in enumerate(np.split(np.arange(400), [150, 154, 300])):
        T.iloc[rows].to_parquet(tmp_path / f"part{number}.parquet")
    model = gf.LinearRegression(formula="x + g", **options)
    assert_allclose(model.fit(tmp_path, "y").coefficients_, model.fit(T, T.y).coefficients_)

"""--family, --exposure, --cluster and --weights."""

import io
import json
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.cli.fit import fit
from glassfit.cli.main import main
from glassfit.core.response import FamilyOption
from glassfit.models import registry
from glassfit.models.glm.family_options import FamilyName

rng = np.random.default_rng(0)
ROWS = 120
TABLE = pd.DataFrame(
    {
        "x": rng.normal(size=ROWS),
        "years": rng.uniform(1, 4, ROWS),
        "shop": [f"s{i // 4}" for i in range(ROWS)],
        "w": np.r_[0, rng.integers(2, 4, ROWS - 1)],
    }
)
TABLE["claims"] = rng.poisson(TABLE["years"] * np.exp(TABLE["x"] / 2))
FIT = "fit t.csv --target claims"


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)


def test_all_four_reach_the_fit_and_the_reports_refits(monkeypatch):
    calls, original = [], gf.GAMRegressor.fit

    def spy(self, X, y, sample_weight=None):
        calls.append((X, sample_weight))
        return original(self, X, y, sample_weight)

    monkeypatch.setattr(gf.GAMRegressor, "fit", spy)
    flags = "--family poisson --exposure years --cluster shop --weights w --columns x"
    result = run(f"{FIT} --model gam --set n_knots=4 {flags} --output m --report r.html")
    assert "Left out 1 row where 'w' is zero" in result.stderr
    assert "again with the weights" in Path("r.html").read_text("utf-8")
    assert len(calls) == 6
    for X, weights in calls:
        assert_allclose(weights, TABLE["w"][X.index])
        assert len(X) == TABLE["shop"][1:].isin(X["shop"]).sum()

    model = gf.GAMRegressor(n_knots=4, family="poisson", exposure="years", cluster="shop")
    model.fit(TABLE[["x", "years", "shop"]], TABLE["claims"], TABLE["w"])
    TABLE[["x", "years"]].to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(run("predict m new.csv").stdout))
    assert_allclose(predicted.iloc[:, :3], model.predict_interval(TABLE), rtol=1e-6)


def test_a_weighted_linear_model_can_be_diagnosed():
    run(f"{FIT} --model linear --columns x --weights w --output m")
    expected = np.polyfit(TABLE["x"], TABLE["claims"], 1, w=np.sqrt(TABLE["w"]))[0]
    assert gf.load("m").coef_ == pytest.approx([expected])
    assert "--weights" in run("diagnose m t.csv").stderr
    assert run("diagnose m t.csv --weights w").exit_code == 0


def test_a_folder_takes_the_flags():
    pytest.importorskip("dask.dataframe")
    Path("folder").mkdir()
    TABLE.to_parquet("folder/a.parquet")
    flags = "--target claims --model glm --family poisson --exposure years --weights w --columns x"
    run(f"fit folder {flags} --output a")
    run(f"fit t.csv {flags} --output b")
    assert_allclose(gf.load("a").coefficients_, gf.load("b").coefficients_, rtol=1e-6)


def test_comparisons_use_the_candidates_that_take_the_flags(monkeypatch):
    monkeypatch.setitem(registry.COMPARED, "regression", ("linear", "tree", "gam"))
    TABLE.assign(claims=TABLE["claims"] > 2).astype({"claims": int}).to_csv("t.csv", index=False)
    flags = "--target claims --exposure years --weights w --columns x"
    result = run(f"compare t.csv {flags} --folds 2 --json")
    assert "Left out linear, tree, which cannot take --exposure or --weights" in result.stderr
    assert json.loads(result.stdout)["best"] == "gam"
    run(f"fit t.csv {flags} --model auto --output m")
    assert gf.load("m").family_ == "poisson"


def test_compare_keeps_a_group_in_one_fold():
    shops = np.arange(60).repeat(4)
    X = pd.DataFrame(rng.normal(size=(60, 3))[shops] + rng.normal(0, 1e-3, (240, 3)))
    y = rng.normal(size=60)[shops]
    models = {"gam": gf.GAMRegressor(n_knots=2, cluster="shop"), "tree": gf.TreeRegressor()}
    with pytest.warns(gf.GlassfitWarning) as caught:
        result = gf.compare(models, X.assign(shop=shops), y, cv=3)
    assert any("clearly better than guessing" in str(each.message) for each in caught)
    assert result.table["rmse"].min() > 0.9 * y.std()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (
            "--model tree --family gamma",
            "tree does not take --family for regression. These do: glm",
        ),
        ("--model lasso --weights w", "lasso does not take --weights"),
        ("--model tree --cluster shop", "These do: linear, glm, gam"),
        ("--model gam --family negative_binomial", "Use --model glm"),
        ("--model glm --family poisson --link probit", "has the log link"),
        ("--model gam --task classification --exposure years", "It needs a numeric target"),
        ("--model gam --family gamma", "Use --family tweedie"),
        ("--model gam --weights x", "In column 'x', sample_weight is negative in row 1"),
        ("--model gam --weights shop", "In column 'shop', sample_weight must hold finite numbers"),
        ("--model gam --family poisson --exposure w", "'w' must be above zero, but row 0 has 0"),
        ("--model gam --cluster shp", "Did you mean 'shop'?"),
        ("--model gam --cluster shop --drop shop", "--cluster needs it"),
        ("--model gam --weights claims", "cannot also be given to --weights"),
        ("--model gam --family gamma --set family=poisson", "not both"),
    ],
)
def test_mistakes_get_one_clear_message(flags, words):
    result = run(f"{FIT} {flags}")
    assert result.exit_code == 1
    assert words in result.stderr


def test_the_flag_offers_every_family():
    (flag,) = (each for each in fit.params if each.name == "family")
    assert set(flag.type.choices) == {*get_args(FamilyOption), *get_args(FamilyName)}


def test_the_families_link_and_clusters_of_the_glms_reach_the_fit():
    table = TABLE.assign(day=np.arange(ROWS) % 31, claimed=TABLE["claims"] > 2)
    table.to_csv("t.csv", index=False)
    flags = "--columns x --cluster shop --cluster day --output m"
    run(f"fit t.csv --target claimed --model logistic --link probit {flags}")
    model = gf.LogisticRegression(link="probit", cluster=["shop", "day"], formula="x")
    assert_allclose(gf.load("m").coefficients_, model.fit(table, table["claimed"]).coefficients_)
    result = run(f"{FIT} --model auto --family negative_binomial --columns x")
    assert "Only glm was tried" in result.stderr
    assert "Theta" in result.stdout

"""The commands for curves, interactions, changes and marginal effects give what Python gives."""

import io
import json

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.cli.main import main
from tests.tables import mixed_table


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = mixed_table()
    model = gf.LinearRegression(formula="size + rooms * garden + colour + built").fit(X, y)
    gf.save(model, "m.glassfit")
    X.assign(id=[f"c{i}" for i in X.index]).to_csv("x.csv", index=False)
    return model, X


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def csv(line):
    return pd.read_csv(io.StringIO(run(f"{line} --output -")))


def test_curve(fitted):
    model, X = fitted
    ours = csv("curve m.glassfit rooms --values 1,4 --by garden=True --data x.csv")
    assert_allclose(
        ours["upper"], model.curve("rooms", [1, 4], by={"garden": [True]}, X=X)["upper"]
    )
    assert "2021-05-01" in run("curve m.glassfit built --values 2021-05-01")
    assert "missing" in run("curve m.glassfit colour --values red,missing")


def test_interactions_and_marginal_effects(fitted):
    model, X = fitted
    top = json.loads(run("interactions m.glassfit x.csv --json"))[0]
    assert top == pytest.approx(gf.interactions(model, X).table.iloc[0].to_dict())
    ours = csv("marginal-effects m.glassfit x.csv --by garden").set_index(["term", "garden"])
    pd.testing.assert_frame_equal(ours, model.marginal_effects(X, by="garden"))


def test_columns_are_listed_as_in_fit(fitted):
    effects = csv("marginal-effects m.glassfit x.csv --columns size,rooms")
    assert sorted(effects["term"]) == ["rooms", "size"]
    (pair,) = json.loads(run("interactions m.glassfit x.csv --columns rooms,garden --json"))
    assert {pair["first"], pair["second"]} == {"rooms", "garden"}


def test_what_would_change(fitted):
    model, X = fitted
    line = "what-would-change m.glassfit x.csv --above 170 --vary size=..55 --vary colour=red,blue"
    lines = csv(f"{line} --keep id --changed-rows new.csv")
    changes = gf.what_would_change(
        model, X, above=170, vary={"size": (None, 55), "colour": ["red", "blue"]}
    )
    assert lines.groupby("row")["found"].all().tolist() == changes.found.tolist()
    assert (lines["id"] == "c" + lines["row"].astype(str)).all()
    assert_allclose(model.predict(gf.read_table("new.csv")), changes.outcomes["after"])
    assert "not causes" in run(f"{line} --row 3")
    wrong = CliRunner().invoke(main, [*line.split(), "--vary", "rooms=1:3"])
    assert "rooms=LOW..HIGH" in wrong.output

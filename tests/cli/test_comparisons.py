"""Shapley values, references, reasons, kept columns, differences and drift on the command line."""

import io
import json

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.cli.main import main
from tests.explanation.fits import NEW, X, fitted

IDS = ["007", "NA", "ab1", "AB1", "12345678901234567890", "1e3", *"uvwxyz"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gf.save(fitted("logistic"), "model.gf")
    NEW.assign(id=IDS).to_csv("new.csv", index=False)
    X.to_csv("old.csv", index=False)
    X.assign(size=X["size"] + 15).to_csv("moved.csv", index=False)

    def invoke(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status in (1, 2) else result.stdout

    return invoke


def as_table(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str}, keep_default_na=False)


def test_kept_identifiers_are_copied_as_written(run):
    predicted = as_table(run("predict model.gf new.csv --keep id --keep rooms"))
    assert predicted.columns[:3].tolist() == ["id", "rooms", "prediction"]
    assert (predicted["id"].tolist(), predicted["rooms"].tolist()) == (IDS, NEW["rooms"].tolist())
    NEW.assign(notes="x").to_csv("clash.csv", index=False)
    assert "--keep notes clashes" in run("predict model.gf clash.csv --keep notes", status=1)
    lines = as_table(run("explain model.gf new.csv --keep id"))
    assert lines["id"].tolist() == [IDS[row] for row in lines["row"]]
    assert [r["id"] for r in json.loads(run("explain model.gf new.csv --keep id --json"))] == IDS
    assert run("explain model.gf new.csv --keep id --row 0").startswith("Row 0 (id = 007): ")


def test_explain_passes_on_its_method_reference_and_groups(run):
    flags = "--method shapley --scale probability --group space=size,rooms --reference old.csv"
    options = {"method": "shapley", "scale": "probability", "groups": {"space": ["size", "rooms"]}}
    for more, reference in (("", X), ("--reference-row 2", X.iloc[2])):
        found = as_table(run(f"explain model.gf new.csv {flags} {more}"))
        expected = fitted("logistic").explain(NEW, reference=reference, **options).to_frame()
        assert_allclose(found[["contribution", "upper"]], expected[["contribution", "upper"]])
    text = run("explain model.gf new.csv --row 1 --reference-row 1").splitlines()[1]
    own = text.split(" is ")[1].split(",")[0]
    assert text.endswith(f"for the reference row {own}.")


def test_reasons_are_a_table_or_a_list(run):
    expected = fitted("logistic").explain(NEW).reasons(2, direction="down")
    found = as_table(run("explain model.gf new.csv --reasons 2 --direction down --keep id"))
    assert found["reason"].tolist() == expected["reason"].tolist()
    text = run(f"explain model.gf new.csv --reasons 2 --direction down --row {found['row'][0]}")
    assert f"1. {expected['reason'][0]}" in text


def test_difference_and_drift(run):
    run("difference model.gf moved.csv old.csv --output parts.csv --plot parts.svg")
    expected = gf.difference(fitted("logistic"), X.assign(size=X["size"] + 15), X)
    assert_allclose(pd.read_csv("parts.csv", index_col="column"), expected.table, atol=1e-12)
    found = json.loads(run("drift model.gf old.csv moved.csv --json --check", status=3))
    assert found["drifted"] == ["size"]
    assert_allclose(found["mean_now"] - found["mean_before"], expected.total)
    assert "No column clearly moved" in run("drift model.gf old.csv old.csv --check --output d.csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain model.gf new.csv --keep idd", "no column 'idd' to keep. Did you mean 'id'"),
        ("explain model.gf new.csv --group g=size,roms", "'roms'"),
        ("explain model.gf new.csv --direction up", "needs --reasons"),
        ("explain model.gf new.csv --reference old.csv --reference-row 100", "has 100 rows"),
        ("explain model.gf new.csv --reference old.csv --output old.csv", "would overwrite"),
        ("drift model.gf old.csv absent.csv", "absent.csv"),
    ],
)
def test_mistakes_are_named(run, line, message):
    assert message in run(line, status=1)

import html
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.cli.main import main
from glassfit.models import registry
from tests.tables import mixed_table

X, y = mixed_table()
NEW = mixed_table(8, seed=1)[0]


def run(line, *more, **options):
    return CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False, **options)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    X.assign(price=y.mask(y.index < 2)).to_csv(folder / "houses.csv", index=False)
    NEW.to_csv(folder / "new.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, run("fit houses.csv --target price --output m.glassfit --report r.html")


@pytest.fixture(autouse=True)
def in_folder(fitted, monkeypatch):
    monkeypatch.chdir(fitted[0])


@pytest.fixture(scope="module")
def model():
    return gf.GPXRegressor().fit(X[2:], y[2:])


def test_fit_prints_the_summary_and_remarks_apart(fitted, model):
    folder, result = fitted
    assert result.exit_code == 0
    assert result.stdout == run("summary m.glassfit").stdout == f"{model.summary()}\n"
    assert "Left out 2 rows where 'price' is missing" in result.stderr
    assert "contains the training rows" in result.stderr
    assert "5-fold cross-validation" in (folder / "r.html").read_text("utf-8")


def test_predict_gives_what_the_library_gives(model):
    table = pd.read_csv(io.StringIO(run("predict m.glassfit new.csv --level 0.8").stdout))
    assert list(table) == ["prediction", "lower", "upper", "notes"]
    assert_allclose(table.iloc[:, :3], model.predict_interval(NEW, 0.8))


def test_predict_from_stdin_to_a_file_with_a_note(model):
    text = NEW.assign(colour="=Purple").iloc[:1, ::-1].to_csv(index=False)
    result = run("predict m.glassfit - --output out.csv", input=text)
    assert result.stdout == ""
    assert result.stderr.count("not seen in fitting") == 1
    assert "'=Purple' was not seen" in pd.read_csv("out.csv")["notes"][0]


def test_explain_one_row_and_all(model):
    explanation = model.explain(NEW)
    text = run("explain m.glassfit new.csv --row 3").stdout
    assert f"Row 3: price is predicted to be {explanation.output[3]:.1f}" in text
    assert all(name in text for name in X)
    long = pd.read_csv(io.StringIO(run("explain m.glassfit new.csv").stdout))
    assert_allclose(
        long[["contribution", "upper"]],
        explanation.to_frame()[["contribution", "upper"]],
        atol=1e-9,
    )
    rows = long.groupby("row")
    assert_allclose(rows["contribution"].sum() + rows["base"].first(), explanation.output)


def test_codes_stay_codes_in_a_file_of_only_digits():
    codes = np.tile(["007", "7", "A1"], 20)
    target = np.tile([0.0, 10, 20], 20) + np.random.default_rng(0).normal(0, 0.1, 60)
    run(
        "fit - --target t --output codes.glassfit",
        input=pd.DataFrame({"code": codes, "t": target}).to_csv(index=False),
    )
    table = pd.read_csv(io.StringIO(run("predict codes.glassfit -", input="code\n7\n007\n").stdout))
    assert_allclose(table["prediction"], [10, 0], atol=0.2)


def test_settings_and_dropped_columns():
    text = run(
        "fit houses.csv --target price --drop built --set kernel=rbf --set max-iter=50"
    ).stdout
    assert "rbf" in text
    assert "built" not in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --target price", "absent.csv"),
        ("fit houses.csv --target prize", "Did you mean 'price'?"),
        ("fit houses.csv --target price --model gxp", "Did you mean"),
        ("fit houses.csv --target price --set kernal=rbf", "Did you mean 'kernel'?"),
        ("fit houses.csv --target price --set kernel=1", "kernel must be one of"),
        ("fit houses.csv --target price --output ./houses.csv", "would overwrite houses.csv"),
        ("fit houses.csv --target price --output a --report a", "would overwrite a"),
        ("fit houses.csv --target price --report absent/r.html", "there is no folder"),
        ("predict m.glassfit new.csv --output m.glassfit", "would overwrite"),
        ("predict new.csv new.csv", "not a glassfit model"),
        ("explain m.glassfit new.csv --row 8", "There is no row 8"),
        ("summary absent.glassfit", "No such file"),
    ],
)
def test_a_mistake_is_one_line(line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert message in result.stderr.splitlines()[-1]


def test_a_message_names_the_flag_that_settles_it():
    assert "--no-header" in run("fit - --target y", input="1,2\n3,4\n5,6\n").stderr


def test_every_command_is_in_a_file_named_after_it():
    for name, command in main.commands.items():
        module = command.callback.__module__.removesuffix("_command")
        assert module == f"glassfit.cli.{name.replace('-', '_')}"


def test_help_does_not_load_the_numerical_stack():
    command = [sys.executable, "-X", "importtime", "-m", "glassfit", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "numpy" not in result.stderr


def test_evaluate_and_report_on_test_rows(model):
    rows, target = mixed_table(40, seed=1)
    rows.assign(price=target).to_csv("test.csv", index=False)
    expected = gf.evaluate(model, rows, target)
    assert run("evaluate m.glassfit test.csv --plot e.svg --output e.csv").stdout == f"{expected}\n"
    assert_allclose(pd.read_csv("e.csv")["faithfulness"], expected.rows["faithfulness"])
    assert "Sufficiency" in Path("e.svg").read_text("utf-8")
    assert run("report m.glassfit test.csv --output t.html").exit_code == 0
    assert "40 rows supplied as a test set" in Path("t.html").read_text("utf-8")


def test_compare():
    result = run("compare houses.csv --target price --model linear,gpx --folds 2 --output c.csv")
    expected = gf.compare({"linear": gf.LinearRegression()}, X[2:], y[2:], cv=2).table["rmse"]
    assert_allclose(pd.read_csv("c.csv", index_col="model")["rmse"][expected.index], expected)
    assert "has the least error" in result.stdout


def test_diagnose():
    run("fit houses.csv --target price --model linear --output l.glassfit")
    expected = gf.LinearRegression().fit(X[2:], y[2:]).diagnose(X[2:], y[2:])
    assert run("diagnose l.glassfit houses.csv --plot d.png").stdout == f"{expected}\n"
    assert Path("d.png").read_bytes().startswith(b"\x89PNG")
    assert "no assumption checks" in run("diagnose m.glassfit houses.csv").stderr


def test_the_account_of_what_was_read_reaches_the_report(fitted):
    folder, result = fitted
    for text in (result.stderr, html.unescape((folder / "r.html").read_text("utf-8"))):
        assert "Read as dates: 'built'." in text
        assert "Kept the rows with missing values in 'income', 'colour'." in text
        assert "Left out 2 rows" in text


def test_json(model):
    def parsed(line):
        return json.loads(run(f"{line} --json").stdout, parse_constant=pytest.fail)

    assert_allclose(
        [row["upper"] for row in parsed("predict m.glassfit new.csv")],
        model.predict_interval(NEW)["upper"],
    )
    (row,) = parsed("explain m.glassfit new.csv --row 2 --plot p.svg")
    assert (row["row"], [part["column"] for part in row["contributions"]]) == (2, list(X))
    total = row["base"] + sum(part["contribution"] for part in row["contributions"])
    assert total == pytest.approx(model.predict(NEW)[2])
    assert "reference row" in Path("p.svg").read_text("utf-8")
    assert parsed("summary m.glassfit")["model"] == "GPXRegressor"
    fit = parsed(
        "fit houses.csv --target price --model linear --columns size,rooms --type rooms=text"
    )
    assert fit["columns"] == ["size", "rooms"]
    assert "rooms[2]" in str(fit["summary"])
    assert parsed("compare houses.csv --target price --model linear")["simplest"] == "linear"
    assert "faithfulness" in parsed("evaluate m.glassfit houses.csv")["scores"]


@pytest.mark.parametrize(("bend", "chosen"), [(0, ["LinearRegression"]), (3, ["GAMRegressor"])])
def test_auto_keeps_the_simplest_that_ties(bend, chosen):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
    table["y"] = table["a"] + table["b"] + bend * np.cos(2 * table["b"]) + rng.normal(size=150)
    result = run("fit - --target y --model auto --json", input=table.to_csv(index=False))
    assert json.loads(result.stdout)["model"] in chosen
    assert "simplest model that tied" in result.stderr


def test_a_leak_is_warned_of_and_a_table_too_big_names_the_way_out():
    text = X.assign(price=y, tax=y / 50).to_csv(index=False)
    assert (
        "'tax' alone predicts 'price' almost perfectly"
        in run("fit - --target price --model tree", input=text).stderr
    )
    big = pd.DataFrame(np.random.default_rng(0).normal(size=(13_000, 2)), columns=["a", "y"])
    refusal = run("fit - --target y --set solver=exact", input=big.to_csv(index=False))
    assert "Set solver to 'auto'" in refusal.stderr


def test_classes_of_zero_and_one_with_gaps():
    labels = (y > y.median()).astype(int).mask(y.index < 2).astype("Int64")
    result = run(
        "fit - --target sold --output c.glassfit", input=X.assign(sold=labels).to_csv(index=False)
    )
    assert "--task regression" in result.stderr
    assert run("predict c.glassfit new.csv").stdout.startswith(
        "prediction,probability_0,probability_1,notes\n"
    )
    assert "log-odds of sold = 0" in run("explain c.glassfit new.csv --row 0 --class 0").stdout


def test_the_table_of_models_in_the_manual_is_what_they_declare():
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
    printed = run("models").stdout
    for name, *cells in registry.catalogue()[1:]:
        assert re.search(rf"\| \[`{name}`\]\(.*\) \| {re.escape(' | '.join(cells))} \|", manual)
        assert cells[-1] in printed


def test_a_reader_that_stops_early_is_no_error():
    pd.concat([NEW] * 500).to_csv("long.csv", index=False)
    command = [sys.executable, "-m", "glassfit", "predict", "m.glassfit", "long.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"prediction,lower,upper,notes\n"
        process.stdout.close()
        assert b"rror" not in process.stderr.read()


def test_the_model_and_not_the_other_rows_says_what_is_a_gap_or_a_truth():
    table = pd.DataFrame(
        {"kind": ["N/A", "big", None] * 8, "new": [True, False] * 12, "x": np.arange(24.0) % 5}
    )
    fitted = gf.LinearRegression().fit(table, np.arange(24) ** 2)
    gf.save(fitted, "gaps.glassfit")
    for other_row in ("", "big,no,NA\n"):
        result = run(
            "predict gaps.glassfit -", input="kind,new,x\nN/A,yes,0\nNA,no,1\n" + other_row
        )
        meant = table[:2].assign(kind=["N/A", None])
        assert_allclose(
            pd.read_csv(io.StringIO(result.stdout))["prediction"][:2], fitted.predict(meant)
        )

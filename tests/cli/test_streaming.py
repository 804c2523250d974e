"""`predict` and `explain` give the same results in tiny chunks as for a whole file."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import glassfit as gf
from glassfit.cli import explanation_output, streaming
from glassfit.cli.main import main
from glassfit.io import reading
from glassfit.io.tables import chunking
from glassfit.io.writing import write_csv

ROWS = 600
X = pd.DataFrame({"size": [n % 17 + 0.5 for n in range(ROWS)], "city": ["Oslo", "=Rome"] * 300})
y = X["size"] * 2 + X.index % 3
MODEL = gf.LinearRegression().fit(X, y)
TEXT = X.to_csv(index=False, lineterminator="\n")


def run(line, text=TEXT):
    return CliRunner().invoke(main, line.split(), input=text, catch_exceptions=False)


@pytest.fixture(autouse=True)
def tiny_pieces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gf.save(MODEL, "m")
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 1100)
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 64)
    monkeypatch.setattr(streaming, "_SLICE_CELLS", 1500)


def test_predictions_are_the_librarys():
    result = run("predict m -")
    table = pd.read_csv(io.StringIO(result.stdout))
    assert_allclose(table.iloc[:, :3], MODEL.predict_interval(X))
    assert result.stderr.count("rows done") > 2
    assert result.stderr.endswith("... 600 rows done\n")
    as_json = pd.DataFrame(json.loads(run("predict m - --json").stdout))
    assert_frame_equal(as_json.iloc[:, :3], table.iloc[:, :3])


def test_explanations_are_the_librarys_and_count_rows_through_the_file():
    expected = MODEL.explain(X).to_frame().drop(columns="value")
    table = pd.read_csv(io.StringIO(run("explain m -").stdout))
    assert_frame_equal(table[list(expected)], expected, check_dtype=False)
    rows = json.loads(run("explain m - --json").stdout)
    table = pd.json_normalize(rows, "contributions", "row")
    assert_frame_equal(table[list(expected)], expected, check_dtype=False)
    (one,) = json.loads(run("explain m - --json --row 455").stdout)
    assert (one["row"], one["output"]) == (455, pytest.approx(rows[455]["output"]))
    assert "DATA has 600 rows" in run("explain m - --row 600").stderr


def test_a_late_error_says_what_was_written_and_spares_the_old_file():
    text = TEXT + "big,Oslo\n"
    result = run("predict m -", text)
    written = len(result.stdout.splitlines()) - 1
    assert result.exit_code == 1
    assert "'big' on line 602" in result.stderr
    assert f"stops after the first {written} rows" in result.stderr
    Path("out.csv").write_text("old")
    assert run("predict m - --output out.csv", text).exit_code == 1
    assert {path.name for path in Path().iterdir()} == {"m", "out.csv"}
    assert Path("out.csv").read_text() == "old"


def test_a_folder_of_parquet_files_is_predicted_and_never_written_into():
    X.assign(part=X.index // 50).rename_axis("__null_dask_index__").to_parquet(
        "folder", partition_cols=["part"], index=True
    )
    assert list(gf.read_table("folder")) == ["size", "city", "part"]
    table = pd.read_csv(io.StringIO(run("predict m folder").stdout))
    assert_allclose(table["prediction"], MODEL.predict(X))
    assert "is inside folder" in run("predict m folder --output folder/out.csv").stderr


def test_a_remark_is_made_once_and_then_added_up():
    text = "A title\n\n" + TEXT.replace("Oslo", "Bern").replace("\n3.5,", "\n-,")
    said = run("predict m -", text).stderr
    assert said.count("above the table") == said.count("There are missing values") == 1
    assert said.count("not seen in fitting") == said.count("without a number") == 2
    assert "not seen in fitting in 300 rows, over the whole file" in said
    assert "read 36 cells without a number as missing, over the whole file" in said


def test_the_plot_of_many_rows_is_of_an_even_sample(monkeypatch):
    drawn = []
    plot = gf.Explanation.plot_effects
    monkeypatch.setattr(explanation_output, "_SAMPLE_CELLS", 200)
    monkeypatch.setattr(
        gf.Explanation, "plot_effects", lambda e, top: drawn.append(e.contributions) or plot(e)
    )
    assert "75 of the 600 rows" in run("explain m - --plot p.svg").stderr
    assert_frame_equal(drawn[0], MODEL.explain(X).contributions[::8])


def test_csv_is_spelled_as_pandas_spells_it():
    table = pd.DataFrame(
        {
            "float": [0.0, -0.0, 1e-7, 1e22, float("inf"), None],
            "single": pd.array([0.1, 1, 2, 3, 4, None], dtype="float32"),
            "whole": pd.array([1, 2, 1, None, 5, -6], dtype="Int64"),
            "mixed": [1, 1.0, True, pd.Timestamp("2024-01-31"), "a,b", None],
            'a "text"': ["x\ny", 'say "a"', "", None, "é", " b "],
            "day": pd.to_datetime(["2024-01-31"] * 5 + [None]),
            "truth": [True, False] * 3,
        }
    )
    for part in (table, table[["float"]], table[:0]):
        file = io.BytesIO()
        write_csv(part, file)
        assert file.getvalue().decode() == part.to_csv(index=False, lineterminator="\n")

"""The command line never harms its inputs, and writes text that arrives as it was meant."""

import csv
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import glassfit as gf
from glassfit.cli import read_ahead
from glassfit.cli.main import main
from glassfit.io.atomic import replacing
from glassfit.io.writing import write_csv

TABLE = "x,wind,y\n" + "".join(f"{n},{n % 3},{2 * n + n % 2}\n" for n in range(30))
FIT = "--target y --model linear"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    Path("d.csv").write_text(TABLE)
    table = gf.read_table("d.csv")
    gf.save(gf.LinearRegression().fit(table[["x"]], table["y"]), "~/m")


def run(line, charset="utf-8", **options):
    return CliRunner(charset).invoke(main, line.split(), catch_exceptions=False, **options)


def test_a_tilde_is_the_home_folder():
    assert gf.load("~/m").coef_ == gf.load("m").coef_


@pytest.mark.parametrize(
    ("line", "stream", "name"),
    [
        (f"fit - {FIT} --output d.csv", "stdin", "d.csv"),
        (f"fit - {FIT} --report link", "stdin", "d.csv"),
        ("predict m - --output hard", "stdin", "d.csv"),
        ("report m - --output ~/d.csv", "stdin", "link"),
        ("evaluate m ~/d.csv --output d.csv", "stdin", "m"),
        (f"fit parts {FIT} --output d.csv", "stdin", "m"),
        ("predict m link", "stdout", "d.csv"),
        ("explain m d.csv", "stdout", "m"),
        ("summary m", "stdout", "m"),
        (f"compare d.csv {FIT}", "stderr", "hard"),
    ],
)
def test_an_output_that_is_an_input_is_refused(line, stream, name, monkeypatch, capsys):
    os.symlink("d.csv", "link")
    os.link("d.csv", "hard")
    os.mkdir("parts")
    os.symlink("../d.csv", "parts/one")
    before = Path("m").read_bytes()
    with open(name, "r" if stream == "stdin" else "a") as file, monkeypatch.context() as patch:
        patch.setattr(sys, stream, file)
        with pytest.raises(SystemExit, match="1"):
            main(line.split())
    said = capsys.readouterr()
    assert "would overwrite" in said.err or "which is an input" in said.out
    assert (Path("d.csv").read_text(), Path("m").read_bytes()) == (TABLE, before)


def test_a_table_that_is_piped_in_is_recognised_by_its_content():
    assert "would overwrite" in run(f"fit - {FIT} --output d.csv", input=TABLE).stderr
    assert run(f"fit - {FIT} --output m", input=TABLE).exit_code == 0
    assert (Path("d.csv").read_text(), gf.load("m").n_features_in_) == (TABLE, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_the_old_file_and_no_other(name):
    script = (
        "import signal; from glassfit.io.atomic import replacing\n"
        f"signal.signal(signal.{name}, signal.SIG_DFL)\n"
        f"with replacing('d.csv') as file: file.write(b'new'); signal.raise_signal(signal.{name})"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(gf.__file__).parents[1])}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode < 0
    assert (sorted(os.listdir()), Path("d.csv").read_text()) == (["d.csv", "m"], TABLE)


def test_a_signal_that_the_program_ignores_stays_ignored():
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        with replacing("new"):
            assert signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGTERM, before)
    with replacing("new"):
        pass
    assert signal.getsignal(signal.SIGTERM) == before


def test_reading_ahead_loses_no_row(monkeypatch):
    monkeypatch.setattr(read_ahead, "_SMALL_BYTES", 20)
    assert "never closed" in run("predict absent -", input=TABLE.replace("\n1,", '\n"1,')).stderr
    monkeypatch.setattr(read_ahead, "_PIPE_BYTES", 11)
    assert run("predict m -", input=TABLE).stdout == run("predict m d.csv").stdout


def test_the_flags_that_choose_rows():
    messy = "a,b,c\n" + TABLE.replace("y\n", "y\nHow far?,How windy?,How long?\n" + "1,2\n" * 2, 1)
    found = run("predict m - --header-row 2 --skip-rows 3,4-5", input=messy)
    assert found.stdout == run("predict m d.csv").stdout
    assert "--skip-rows 4" in run("predict m - --header-row 2", input=messy).stderr
    assert "counting from 1" in run("predict m d.csv --skip-rows 0").stderr


@pytest.mark.parametrize(
    ("line", "works"),
    [
        (f"fit - {FIT} --set formula=x", True),
        (f"fit - {FIT} --set formula=.-wind", True),
        (f"fit - {FIT} --drop wind", True),
        (f"fit - {FIT} --columns x", True),
        ("predict m -", True),
        (f"fit - {FIT}", False),
        (f"fit - {FIT} --set formula=x+wind", False),
        ("fit - --target wind --model linear --set formula=x", False),
        ("evaluate m - --target wind", False),
    ],
)
def test_a_bad_cell_matters_only_in_a_column_that_is_used(line, works):
    result = run(line, input=TABLE.replace("\n7,1,", "\n7,***,"))
    assert result.exit_code == (not works)
    assert works or "'***' on line 9" in result.stderr.splitlines()[-1]


def test_signs_that_the_console_lacks_are_spelt_out():
    line = "fit d.csv --target y --model tree"
    shown = run(line).stdout
    assert "≤" in shown
    assert run(line, "cp1252").stdout == shown.replace("≤", "<=").replace("−", "-")


@pytest.mark.parametrize(
    ("cell", "written"),
    [("a;=1+1", "a;'=1+1"), ("a\t@x", "a\t'@x"), ('a;"-x', "a;'\"-x"), ("1; -2.5", "1; -2.5")],
)
def test_a_formula_after_another_separator_is_made_harmless(cell, written):
    write_csv(pd.DataFrame({"c": [cell]}), file := io.BytesIO(), header=False)
    assert list(csv.reader(io.StringIO(file.getvalue().decode()))) == [[written]]

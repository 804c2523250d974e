"""Fits from partitions. The oracle is the fit in memory, which other tests hold to R's."""

import dataclasses
import json
import os
import pickle
import re
import signal
import sys
import warnings
from decimal import Decimal
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from dask.callbacks import Callback
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import glassfit as gf
from glassfit.cli.main import main
from glassfit.models.glm import separation
from glassfit.models.linear.selection import ridge_partitions as resampled_parts
from glassfit.numerics.parts import Whole
from glassfit.tables.partitions import parquet_folder
from tests.clusters import local_cluster

CUTS = (0, 0, 1, 40, 170, 300)


def make_table(n=300):
    """Sorted, so that levels, classes and missing values are each confined to some partitions."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=n))
    table = pd.DataFrame(
        {
            "x": x,
            "size": rng.uniform(1, 3, n) + 1e6,
            "gappy": np.where(np.arange(n) < 45, np.nan, rng.normal(size=n)),
            "g": np.where(np.arange(n) > n - 30, "a", rng.choice(["m", "z"], n)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, n), "D"),
            "k": rng.integers(0, 40, n),
        }
    )
    table.loc[50:70, "g"] = None
    score = 0.5 * x + (table["g"] == "z") + rng.normal(size=n)
    targets = {
        "amount": score,
        "count": rng.poisson(np.exp(score / 2)),
        "positive": np.exp(score / 2),
        "flag": score > 0.5,
        "kind": np.where(
            np.arange(n) > 200, rng.choice(["a", "b", "c"], n), np.where(score > 0, "b", "c")
        ),
    }
    return table, pd.DataFrame(targets), pd.Series(rng.integers(0, 4, n) * (np.arange(n) >= 40))


X, Y, WEIGHTS = make_table()


@pytest.fixture(autouse=True)
def synchronous(request):
    real = "client" in request.fixturenames
    with dask.config.set(
        {"dataframe.convert-string": False} | ({} if real else {"scheduler": "sync"})
    ):
        yield


def from_pieces(pieces):
    return dd.from_delayed(
        [dask.delayed(p) for p in pieces], meta=pieces[-1][:0], verify_meta=False
    )


def split(rows, cuts=CUTS):
    return from_pieces([rows.iloc[a:b] for a, b in pairwise(cuts)])


def fit(model, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gf.GlassfitWarning)
        return clone(model).fit(*arguments), [str(warning.message) for warning in caught]


def assert_same_description(found, expected):
    assert type(found) is type(expected)
    if dataclasses.is_dataclass(found):
        assert_same_description(dataclasses.astuple(found), dataclasses.astuple(expected))
    elif isinstance(found, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same_description(*pair)
    else:
        assert found == (pytest.approx(expected, rel=1e-12) if type(found) is float else expected)


def assert_same_fit(model, whole, parted, rtol=1e-7):
    (expected, warned), (found, also_warned) = fit(model, *whole), fit(model, *parted)
    assert also_warned == warned
    for name in ("schema", "target", "rows", "weighted", "remarks"):
        assert_same_description(getattr(found._fitted, name), getattr(expected._fitted, name))
    assert_array_equal(found._fitted.fingerprint, expected._fitted.fingerprint)
    pd.testing.assert_frame_equal(found.coefficients_, expected.coefficients_, rtol=rtol, atol=1e-9)
    assert found.statistics_ == pytest.approx(expected.statistics_, rel=rtol, abs=1e-7, nan_ok=True)
    return found, " ".join(warned)


FORMULA = "poly(x, 3) * g + log(size) + gappy + C(k)"


@pytest.mark.parametrize(
    ("model", "target", "weighted"),
    [
        *((gf.LinearRegression(covariance=f"HC{k}"), "amount", k % 2) for k in range(4)),
        (gf.LinearRegression(cluster="k"), "amount", True),
        (gf.LinearRegression(cluster="g", formula="x + day - 1"), "amount", False),
        (gf.LinearRegression(formula=FORMULA, covariance="HC3"), "amount", True),
        (gf.GLMRegressor(), "amount", True),
        (gf.GLMRegressor(family="poisson", exposure="size"), "count", True),
        (
            gf.GLMRegressor(family="poisson", dispersion="estimate", fit_intercept=False),
            "count",
            False,
        ),
        (gf.GLMRegressor(family="gamma"), "positive", True),
        (gf.GLMRegressor(family="tweedie", exposure="size"), "count", False),
        (gf.LogisticRegression(), "flag", True),
        (gf.LogisticRegression(firth=True, formula="x + g"), "flag", False),
        (gf.LogisticRegression(formula="x + day"), "kind", False),
    ],
)
def test_partitions_give_the_fit_in_memory(model, target, weighted):
    table = X.fillna({"g": "none"}) if model.get_params().get("cluster") == "g" else X
    whole = (table, Y[target], WEIGHTS)[: 2 + weighted]
    # Newton's method reads every partition at each step, and one fit of it meets the tiny ones.
    many_passes = target != "amount" and model.get_params().get("family") != "gamma"
    cuts = (0, 40, 300) if many_passes else CUTS
    assert_same_fit(model, whole, (split(rows, cuts) for rows in whole))


def test_columns_by_name_many_partitions_aliases_and_an_identifier():
    table = X.assign(twice=2 * X["x"], same=1.0, name=[f"row {i // 2}" for i in range(len(X))])
    table["empty"], table["shared"] = np.nan, [f"s{i % 70}" for i in range(len(X))]
    joined = split(table.assign(amount=Y["amount"], w=WEIGHTS + 1), (*range(0, 300, 35), 300))
    whole = (table, Y["amount"], WEIGHTS + 1)
    _, warned = assert_same_fit(gf.LinearRegression(cluster="k"), whole, (joined, "amount", "w"))
    assert "'twice' repeats 'x'" in warned
    assert "'empty' was left out" in warned


@pytest.mark.filterwarnings("ignore:The behavior of DataFrame concatenation")  # in pandas 2
def test_partitions_that_disagree_about_types_are_read_as_one_table():
    first, second = X[:150].copy(), X[150:].copy()
    for piece, order in ((first, ["z", "unused", "a", "m"]), (second, ["a", "m", "z"])):
        piece["own_order"] = pd.Categorical(np.roll(piece["g"].fillna("m"), 7), order)
        piece["g"] = piece["g"].astype("category")
    first["late"], second["late"] = None, pd.to_datetime(second["k"] ** 2, unit="D")
    first["words"], second["words"] = "2024-01-01", np.where(second["k"] % 3, "soon", "2024-01-01")
    first["k"], second["k"] = first["k"].astype(float), second["k"]
    table = pd.concat([first, second]).astype({"late": second["late"].dtype})
    table["own_order"] = pd.Categorical(table["own_order"], ["z", "a", "m"])
    parted = (from_pieces([first, second]), split(Y["amount"], (0, 150, 300)))
    found, _ = assert_same_fit(gf.LinearRegression(cluster="k"), (table, Y["amount"]), parted)
    assert {"own_order[a]", "g[m]", "words[soon]", "late"} <= set(found.coefficients_.index)


@pytest.mark.parametrize(
    ("model", "y", "said"),
    [
        (gf.LogisticRegression(formula="x"), X["x"] > 0.3, "Complete separation"),
        (
            gf.LogisticRegression(formula="x + g"),
            Y["flag"] & (X["g"] != "a"),
            "never True where 'g' is 'a'",
        ),
        (gf.LogisticRegression(formula="x + k"), X["x"] > X["k"] / 40, "a combination of terms"),
        (gf.GLMRegressor(family="poisson"), Y["count"] * X["gappy"].notna(), "'gappy' is missing"),
    ],
)
def test_separation_is_found_and_named(model, y, said):
    whole = (X[["x", "k", "g", "gappy"]], y.rename("y"))
    parted = (split(rows, (0, 40, 300)) for rows in whole)
    assert said in assert_same_fit(model, whole, parted, rtol=1e-4)[1]


def test_separation_is_proved_a_few_margins_at_a_time(monkeypatch):
    """In the plane z = 0 the margins face every way, so only the others can be made positive."""
    monkeypatch.setattr(separation, "_MARGINS_A_ROUND", 5)
    margins = np.random.default_rng(0).normal(size=(400, 3))
    margins[:, 2] = np.abs(margins[:, 2]) * (np.arange(400) % 2)
    sources = Whole(lambda: np.split(margins, 4))
    proof = separation._prove(sources, lambda rows: rows, np.ones(3))
    assert_array_equal(proof.lowered(margins), margins[:, 2] > 0)


@pytest.mark.parametrize("penalty", [None, 20.0])
def test_ridge_is_the_same_but_for_its_random_folds(penalty):
    wild = np.where(X["k"] == 3, 1e9, np.random.default_rng(0).normal(size=(2, len(X))))
    table = X.assign(again=3 - X["gappy"], label=X["g"].map({"a": "3", "m": "1", "z": "2"}), one=1)
    table = table.assign(wild=wild[0], other=wild[1])
    model = gf.RidgeRegression(penalty=penalty, resamples=5)
    expected, warned = fit(model, table, Y["amount"])
    found, also_warned = fit(model, split(table, (0, 40, 300)), split(Y["amount"], (0, 40, 300)))
    # Only the names of the outliers' rows differ, since they include the partition.
    assert [re.sub(r" of partition \d", "", text) for text in also_warned] == warned
    assert "'again repeats gappy', 'label repeats g'." in warned[1]
    assert found.penalty_ == pytest.approx(expected.penalty_)
    pd.testing.assert_frame_equal(found.coefficients_, expected.coefficients_, rtol=1e-5)
    ours, theirs = found.statistics_, expected.statistics_
    assert ours.pop("cv_rmse") == pytest.approx(theirs.pop("cv_rmse"), rel=0.05)
    assert ours == pytest.approx(theirs, nan_ok=True)
    assert "in partitions" in str(found.summary())

    # The folds are the same however the table is cut.
    otherwise, _ = fit(model, split(table, (0, 299, 300)), split(Y["amount"], (0, 299, 300)))
    assert_allclose(otherwise.predict_interval(table), found.predict_interval(table), atol=1e-6)
    assert_array_equal(otherwise.sign_agreement_, found.sign_agreement_)


@pytest.mark.parametrize(
    ("model", "table", "y", "message"),
    [
        (
            gf.LinearRegression(),
            X.assign(x=X["x"].mask(X.index > 99, np.inf)),
            Y["amount"],
            "'x' holds infinity, first in row 100 of partition 3",
        ),
        (
            gf.RidgeRegression(),
            X,
            Y["amount"].mask(X.index % 100 == 7),
            r"missing \(NaN\) in 3 rows, first in row 7 of partition 2",
        ),
        (gf.LogisticRegression(), X, Y["amount"], "is continuous"),
        (gf.LogisticRegression(), X, Y["count"] < 0, "only one class"),
        (gf.LinearRegression(cluster="g"), X, Y["amount"], "missing in 21 rows, first in row 50"),
        (
            gf.LinearRegression(formula="log(k)"),
            X,
            Y["amount"],
            rf"\({sum(X['k'] == 0)} rows in all",
        ),
        (gf.GLMRegressor(family="gamma"), X, Y["count"], rf"\({sum(Y['count'] == 0)} rows in all"),
        (
            gf.GLMRegressor(family="poisson", exposure="gappy"),
            X,
            Y["count"],
            "row 0 of partition 1 has a missing value",
        ),
        (gf.LinearRegression(), X[:1], Y["amount"][:1], "at least 2 rows"),
        (gf.LassoRegression(), X, Y["amount"], r"X.compute\(\)"),
        (gf.GPXRegressor(), X, Y["amount"], r"X.compute\(\)"),
    ],
)
def test_bad_rows_get_the_usual_errors(model, table, y, message):
    with pytest.raises(gf.GlassfitError, match=message):
        model.fit(split(table), split(y))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda y: (split(X), split(y, (0, 300))), "has 1 partition, but X has 5"),
        (lambda y: (split(X), split(y, range(0, 301, 60))), "different rows in partition 0"),
        (lambda y: (split(X), split(y[::-1])), "partition 1: 1 and 1, with other labels"),
        (lambda y: (split(X), y), "must be a Dask Series or the name of a column"),
        (lambda y: (split(X), "sise"), "Did you mean 'size'"),
        (lambda y: (split(X), split(y), split(0 * WEIGHTS)), "Every sample_weight is zero"),
        (lambda y: (X, split(y)), "is a Dask collection, but X is in memory"),
        (lambda y: ("no/such/folder", "y"), "no Parquet folder"),
    ],
)
def test_arguments_that_do_not_go_together_are_refused(arguments, message):
    with pytest.raises(gf.GlassfitError, match=message):
        gf.LinearRegression().fit(*arguments(Y["amount"]))


def test_rows_that_change_between_passes_are_refused():
    sizes = iter(range(100, 300))
    table = dd.from_map(lambda _: X[: next(sizes)], [0], meta=X[:0])
    with pytest.raises(gf.GlassfitError, match="changed during the fit"):
        gf.LinearRegression().fit(table, "x")


def test_a_fit_saves_and_predicts_a_partition_at_a_time(tmp_path):
    parted = split(X)
    model = gf.LinearRegression().fit(parted, split(Y["amount"]))
    assert b"dask" not in pickle.dumps(model)
    gf.save(model, tmp_path / "model")
    for use in (model.predict, model.explain):
        with pytest.raises(gf.GlassfitError, match="map_partitions"):
            use(parted)
    meta = model.predict_interval(parted.head(0))
    found = parted.map_partitions(gf.load(tmp_path / "model").predict_interval, meta=meta)
    pd.testing.assert_frame_equal(found.compute(), model.predict_interval(X))


@pytest.mark.parametrize(
    ("model", "most_passes"),
    [
        (gf.LinearRegression(covariance="HC3"), 3),
        (gf.LinearRegression(cluster="pair"), 3),
        (gf.LogisticRegression(), 9),
        (gf.RidgeRegression(penalty=1.0, resamples=0), 3),
    ],
)
def test_few_passes_bring_back_little(model, most_passes, monkeypatch):
    monkeypatch.setattr(resampled_parts, "MOST_ERRORS_KEPT", 1_000)
    rng, rows = np.random.default_rng(0), 8_000
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    table["y"], table["pair"] = rng.integers(0, 2, rows), rng.permutation(rows) // 2
    table["id"] = [f"r{i}" for i in range(rows)]
    results, returned = [], []

    def finish(graph, state, failed):
        returned.append(len(pickle.dumps(list(state["cache"].values()))))

    parted = split(table, range(0, rows + 1, 2_000))
    with Callback(
        posttask=lambda key, result, *_: results.append(len(pickle.dumps(result))), finish=finish
    ):
        _, warned = fit(model, parted, "y")
    assert "'id' was left out: it has over 1,000 different values" in warned[0]
    assert len(returned) <= most_passes
    assert max(returned) < 8 * rows  # less than one column
    assert max(results) < len(pickle.dumps(table)) / 2


def write_folder(table, path):
    path.mkdir()
    for k, (start, stop) in enumerate(pairwise((0, 0, 40, 300))):
        table[start:stop].to_parquet(path / f"part.{k}.parquet")
    return str(path)


def test_a_folder_has_the_columns_that_read_table_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_folder, "_PARTITION_BYTES", 1)
    table = X.assign(price=[Decimal(int(k)) / 4 for k in X["k"] ** 2], y=Y["amount"])
    table["day"], table[" maybe"] = X["day"].dt.date, Y["flag"].astype(object).mask(X["k"] < 4)
    for k, year in enumerate([2020, 2021, 2024]):
        (tmp_path / f"year={year}").mkdir()
        piece = table[100 * k : 100 * k + 100].set_index("k")
        piece["g"] = piece["g"] if k else None
        piece.to_parquet(tmp_path / f"year={year}" / "part", row_group_size=60)
    (tmp_path / "_SUCCESS").touch()
    whole = gf.read_table(tmp_path)
    found, _ = assert_same_fit(
        gf.LinearRegression(), (whole.drop(columns="y"), whole["y"]), (tmp_path, "y")
    )
    assert {"k", "year", "price", "day", "maybe[missing]"} <= set(found.coefficients_.index)


def test_a_folder_of_unlike_or_damaged_files_is_refused(tmp_path):
    X[["x", "k"]].to_parquet(tmp_path / "a.parquet")
    X[["x", "k", "g"]].to_parquet(tmp_path / "b.parquet")
    with pytest.raises(gf.GlassfitError, match="differ in 'g'"):
        gf.LinearRegression().fit(tmp_path, "x")
    (tmp_path / "b.parquet").write_text("not Parquet at all")
    with pytest.raises(gf.GlassfitError, match=r"Cannot read .*b\.parquet"):
        gf.LinearRegression().fit(tmp_path, "x")


def test_without_dask_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    with pytest.raises(gf.GlassfitError, match=r"glassfit\[dask\]"):
        gf.LinearRegression().fit(tmp_path, "y")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--report", "report.html"], "glassfit report MODEL TESTFILE"),
        (["--type", "k=text"], "--type does not apply"),
        ([], "no Parquet files"),
    ],
)
def test_the_command_refuses_at_once(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    os.mkdir("rows")
    result = CliRunner().invoke(main, ["fit", "rows", "--target", "y", "--model", "glm", *options])
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.fixture(scope="module")
def client():
    with local_cluster() as client:
        yield client


def test_the_command_fits_a_folder_on_a_cluster(client, tmp_path):
    y = Y["flag"].astype(float).mask(X.index % 30 == 3)
    folder, saved = write_folder(X.assign(flag=y), tmp_path / "rows"), str(tmp_path / "model")
    options = ["--model", "logistic", "--drop", "k", "--output", saved, "--json"]
    result = CliRunner().invoke(
        main, ["fit", folder, "--target", "flag", "--scheduler", client.scheduler.address, *options]
    )
    assert result.exit_code == 0, result.output
    assert "Left out 10 rows where 'flag' is missing." in result.stderr
    assert json.loads(result.stdout)["rows"] == 290
    assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    expected = gf.LogisticRegression().fit(X[y.notna()].drop(columns="k"), y.dropna())
    assert repr(gf.load(saved).classes_.tolist()) == "[0, 1]"
    pd.testing.assert_frame_equal(gf.load(saved).coefficients_, expected.coefficients_, rtol=1e-7)


def test_a_cluster_gives_the_same_fit_though_a_worker_is_killed(client, tmp_path):
    reads, killed, here = tmp_path / "reads", tmp_path / "killed", os.getpid()

    def read(piece):
        """Kill the worker that reads the last partition for the third time."""
        assert os.getpid() != here
        if 299 in piece.index:
            with reads.open("a") as file:
                file.write(".")
            if reads.read_text() == "...":
                killed.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
        return piece

    table = split(X.assign(amount=Y["amount"], w=WEIGHTS))
    model, fatal = gf.LinearRegression(cluster="k"), table.map_partitions(read, meta=table._meta)
    with client.as_current():
        found = clone(model).fit(fatal, "amount", "w")
        ridge = gf.RidgeRegression(penalty=3.0, resamples=0).fit(table, "amount")
    assert int(killed.read_text()) not in client.run(os.getpid).values()
    with dask.config.set(scheduler="sync"):
        assert found.coefficients_.equals(model.fit(table, "amount", "w").coefficients_)
    assert_allclose(found.coefficients_, model.fit(X, Y["amount"], WEIGHTS).coefficients_, 1e-7)
    assert_allclose(ridge.coef_, clone(ridge).fit(X.assign(w=WEIGHTS), Y["amount"]).coef_, 1e-7)

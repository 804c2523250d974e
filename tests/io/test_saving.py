import io
import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.io import saving
from glassfit.io.writing import write_csv
from tests.tables import smooth_table

pytestmark = pytest.mark.filterwarnings("ignore:.*contains the training rows")
X, y = smooth_table(40)


@pytest.fixture(scope="module")
def model():
    options = {"kernel_columns": ("a", "b"), "hyperparameters": {"lengthscales": np.array([2.0])}}
    return gf.GPXRegressor.from_paper(explained_columns=X.columns, **options).fit(X, y)


@pytest.fixture
def path(model, tmp_path):
    gf.save(model, tmp_path / "m.glassfit")
    return tmp_path / "m.glassfit"


def rewrite(path, change):
    """Apply `change` to the archive's members, the manifest among them as a dictionary."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["model.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"model.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=True)
    return buffer.getvalue()


def state(manifest):
    return manifest["fitted"]["fields"]["state"]["fields"]


def test_parameters_and_results_come_back(model, path):
    loaded = gf.load(path)
    assert (loaded.kernel_columns, loaded.explained_columns) == (("a", "b"), ["a", "b", "c"])
    assert loaded.hyperparameters["lengthscales"].tolist() == [2.0]
    assert loaded.log_marginal_likelihood_ == model.log_marginal_likelihood_
    assert_allclose(loaded.predict(X, return_std=True), model.predict(X, return_std=True))


def test_saving_says_that_the_rows_go_too_and_is_repeatable(model, path):
    first = path.read_bytes()
    with pytest.warns(gf.GlassfitWarning, match="contains the training rows"):
        gf.save(model, path)
    assert path.read_bytes() == first


def test_a_failed_write_leaves_the_old_file_and_nothing_else(model, path, monkeypatch):
    before = path.read_bytes()

    def disk_full(*_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        gf.save(model, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_what_cannot_be_saved(model, tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        gf.save(gf.GPXRegressor(), tmp_path / "m")
    with pytest.raises(gf.GlassfitError, match="own models"):
        gf.save(X, tmp_path / "m")
    with pytest.raises(gf.GlassfitError, match="there is no folder"):
        gf.save(model, tmp_path / "absent" / "m")


@pytest.mark.parametrize("change", [{"format": saving.FORMAT + 1}, {"model": "FutureRegressor"}])
def test_a_file_from_a_newer_release(path, change):
    rewrite(path, lambda manifest, _: manifest.update(change))
    with pytest.raises(gf.GlassfitError, match="Upgrade glassfit"):
        gf.load(path)


@pytest.mark.parametrize(
    "alpha",
    [
        npy(np.ones(7)),
        npy(np.ones(1)),
        npy(np.full(40, np.nan)),
        npy(np.array([print] * 40, dtype=object)),
        npy(np.ones(40)).replace(b"(40,), }" + b" " * 10, b"(999999999999,), }"),
        b"",
    ],
    ids=["short", "broadcastable", "nan", "pickle", "header", "empty"],
)
def test_a_damaged_array(path, alpha):
    rewrite(
        path,
        lambda manifest, members: members.update({state(manifest)["solution"]["array"]: alpha}),
    )
    with pytest.raises(gf.GlassfitError, match="damaged"):
        gf.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest, _: state(manifest).update(spread="1"),
        lambda manifest, _: state(manifest).pop("offset"),
        lambda manifest, _: state(manifest)["optimum"].update(type="os.system"),
        lambda manifest, _: manifest.pop("format"),
    ],
)
def test_a_damaged_manifest(path, change):
    rewrite(path, change)
    with pytest.raises(gf.GlassfitError, match="damaged"):
        gf.load(path)


def test_files_that_are_not_models(path, monkeypatch):
    with pytest.raises(gf.GlassfitError, match="No such file"):
        gf.load(path.with_name("absent"))
    with monkeypatch.context() as patch:
        patch.setattr(saving, "MAX_UNPACKED_BYTES", 100)
        with pytest.raises(gf.GlassfitError, match="unpacks to"):
            gf.load(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(gf.GlassfitError, match="not a glassfit model"):
        gf.load(path)


def test_text_stays_text_in_a_spreadsheet():
    buffer = io.BytesIO()
    cells = ["=1+1", "@x", "-a", "+b", "-1.5", "é", None]
    write_csv(pd.DataFrame({"=name": cells, "n": -2.0}), buffer)
    lines = buffer.getvalue().decode().splitlines()
    assert [line.split(",")[0] for line in lines] == [
        "'=name",
        "'=1+1",
        "'@x",
        "'-a",
        "'+b",
        "-1.5",
        "é",
        "",
    ]
    assert lines[1].endswith(",-2.0")

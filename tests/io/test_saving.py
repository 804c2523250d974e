import dataclasses
import hashlib
import io
import json
import os
import random
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.io import archive
from glassfit.io.codec import Decoder, encode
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


def unpacked(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def rewrite(path, change, seal=True, method=zipfile.ZIP_STORED):
    """Apply `change` to the manifest and the other members; `seal` as another writer would."""
    members = unpacked(path)
    manifest = json.loads(members["model.json"])
    change(manifest, members)
    members["model.json"] = json.dumps(manifest).encode()
    if seal:
        sums = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in members.items())
        members["SHA256SUMS"] = "".join(sums)
    with zipfile.ZipFile(path, "w", method) as file:
        for name, data in members.items():
            file.writestr(name, data)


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


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m, _: m.clear() or m.update(format=2, contents=[]), "in format 2"),
        (lambda m, _: m.update(model="FutureRegressor"), "unknown model 'FutureRegressor'"),
        (lambda m, _: m["parameters"].update(warp=1), "unknown parameter 'warp'"),
        (lambda m, _: state(m).update(warp=1), "has no field 'warp'"),
    ],
)
def test_a_file_from_a_newer_release(path, change, cause):
    rewrite(path, change)
    with pytest.raises(gf.GlassfitError, match=f"{cause}.*Upgrade glassfit"):
        gf.load(path)


def test_a_later_release_may_add_a_parameter_a_field_or_a_key(model, path):
    @dataclasses.dataclass
    class Later:
        saved_name = "Later"

        old: int
        new: float = 0.5

    assert Decoder(None, Later).decode({"type": "Later", "fields": {"old": 1}}, Later) == Later(1)
    rewrite(path, lambda m, _: m["parameters"].pop("kernel_columns") and m.update(remark="new"))
    loaded = gf.load(path)
    assert loaded.kernel_columns is None
    assert_allclose(loaded.predict(X), model.predict(X))


def test_a_record_keeps_its_saved_name_when_its_class_is_renamed():
    @dataclasses.dataclass
    class Renamed:
        saved_name = "Original"

        value: int

    @dataclasses.dataclass
    class Unnamed(Renamed):
        pass

    written = encode(Renamed(3), None)
    assert written == {"type": "Original", "fields": {"value": 3}}
    assert Decoder(None, Renamed).decode(written, Renamed) == Renamed(3)
    with pytest.raises(gf.GlassfitError, match="Unnamed, which cannot be saved"):
        encode(Unnamed(3), None)


@pytest.mark.parametrize(
    "change",
    [
        lambda m, _: state(m).update(offset=1.0),
        lambda m, members: members.update({state(m)["solution"]["array"]: npy(np.ones(40))}),
        lambda _, members: members.pop("SHA256SUMS"),
        lambda m, _: m.pop("format"),
    ],
)
def test_a_hand_edit_is_refused_even_if_it_would_work(path, change):
    rewrite(path, change, seal=False)
    with pytest.raises(gf.GlassfitError, match="damaged"):
        gf.load(path)


def test_random_damage_is_refused_or_changes_nothing(model, path):
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(150):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.randbytes(2) + whole[at + rng.choice([0, 2, 2, 2, 50]) :])
        try:
            assert (gf.load(path).predict(X[:2]) == model.predict(X[:2])).all()
        except gf.GlassfitError:
            refused += 1
    assert 100 < refused < 150


def test_a_member_cannot_unpack_to_more_than_it_declares(path):
    rewrite(path, lambda *_: None, method=zipfile.ZIP_BZIP2)
    with pytest.raises(gf.GlassfitError, match="packed in an unknown way"):
        gf.load(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("model.json", bytes(20_000_000))
        file.getinfo("model.json").file_size = 100
    tracemalloc.start()
    with pytest.raises(gf.GlassfitError, match="damaged"):
        gf.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


def test_a_model_that_is_too_wide_to_explain_still_loads(tmp_path, monkeypatch):
    monkeypatch.setattr("glassfit.models.neighbours.knn_explanation.MAX_EXPLAINED_COLUMNS", 2)
    gf.save(knn := gf.KNNRegressor().fit(X, y), tmp_path / "m")
    assert_allclose(gf.load(tmp_path / "m").predict(X), knn.predict(X))


@pytest.mark.parametrize(
    "alpha",
    [
        npy(np.ones(7)),
        npy(np.ones(1)),
        npy(np.array([print] * 40, dtype=object)),
        npy(np.ones(40)).replace(b"(40,), }" + b" " * 10, b"(999999999999,), }"),
        b"",
    ],
    ids=["short", "broadcastable", "pickle", "header", "empty"],
)
def test_an_array_that_does_not_fit(path, alpha):
    rewrite(
        path,
        lambda manifest, members: members.update({state(manifest)["solution"]["array"]: alpha}),
    )
    with pytest.raises(gf.GlassfitError, match="do not fit together"):
        gf.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest, _: state(manifest).update(spread="1"),
        lambda manifest, _: state(manifest).pop("offset"),
        lambda manifest, _: state(manifest)["optimum"].update(type="os.system"),
    ],
)
def test_a_record_that_does_not_fit(path, change):
    rewrite(path, change)
    with pytest.raises(gf.GlassfitError, match="do not fit together"):
        gf.load(path)


def test_files_that_are_not_models(path, monkeypatch):
    with pytest.raises(gf.GlassfitError, match="No such file"):
        gf.load(path.with_name("absent"))
    with monkeypatch.context() as patch:
        patch.setattr(archive, "MAX_UNPACKED_BYTES", 100)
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

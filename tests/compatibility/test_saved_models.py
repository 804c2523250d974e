"""Every model saved by a release opens whole, and says what it said then."""

import json

import pytest

import glassfit as gf
from glassfit.io.saving import FORMAT
from glassfit.models import registry
from tests.compatibility.records import FOLDER, assert_still_said, record

FILES = sorted(FOLDER.glob("format-[0-9]/*.glassfit"))


@pytest.mark.filterwarnings("ignore:.*contains the training rows")
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_old_file_gives_its_old_answers(path, tmp_path):
    model, then = gf.load(path), json.loads(path.with_suffix(".json").read_text())
    assert_still_said(record(model), then, path.stem)
    assert "fitted on 90 rows" in str(model.summary())
    gf.save(model, tmp_path / "again")
    assert_still_said(record(gf.load(tmp_path / "again")), then, path.stem)


def test_every_model_has_a_file_in_the_current_format():
    kept = {path.stem for path in FILES if path.parent.name == f"format-{FORMAT}"}
    assert {entry.class_name for entry in registry.ENTRIES} <= kept

"""Models saved with each option say what they said then, and no option or record lacks a file."""

import dataclasses
import importlib
import json
import pkgutil
import re
from functools import cache

import numpy as np
import pytest

import glassfit as gf
from glassfit.core.fitted_model import FittedModel
from glassfit.models import registry
from glassfit.tables.formulas.arithmetic import OPERANDS, STATISTICS, Step
from tests.compatibility.option_records import NEW_ROWS, OPTIONS_FOLDER, cases
from tests.compatibility.records import FOLDER, assert_still_said, record

FILES = sorted(FOLDER.glob("format-*-options/*.glassfit"))
load = cache(gf.load)


@pytest.fixture(scope="module")
def models():
    return [load(path) for path in FOLDER.glob("format-*/*.glassfit")]


@pytest.fixture(scope="module")
def records(models):
    return [part for model in models for part in records_in(FittedModel(model).record)]


def records_in(value):
    if isinstance(value, tuple):
        for item in value:
            yield from records_in(item)
    elif dataclasses.is_dataclass(value):
        yield value
        yield from records_in(tuple(getattr(value, f.name) for f in dataclasses.fields(value)))


def saved_classes():
    for layer in ("numerics", "tables", "core", "models"):
        package = importlib.import_module(f"glassfit.{layer}")
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with open(found.module_finder.find_spec(found.name).origin, encoding="utf-8") as file:
                if re.search(r"^ +saved_name\b", file.read(), re.M):  # others may need an extra
                    things = vars(importlib.import_module(found.name)).values()
                    yield from (
                        t for t in things if isinstance(t, type) and "saved_name" in vars(t)
                    )


def differs(value, default):
    return isinstance(value, np.ndarray) or value != default


@pytest.mark.filterwarnings("ignore:.*contains the training rows")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_an_old_file_gives_its_old_answers(path, tmp_path):
    then = json.loads(path.with_suffix(".json").read_text())
    assert "fitted on" in str(load(path).summary())
    gf.save(load(path), tmp_path / "again")
    assert_still_said(record(gf.load(tmp_path / "again"), NEW_ROWS), then, path.stem)


def test_every_case_has_a_file():
    assert set(cases()) <= {path.stem for path in OPTIONS_FOLDER.glob("*.glassfit")}


def test_every_record_is_in_some_file(records):
    declared = set(saved_classes())
    assert declared >= {type(part) for part in records}
    assert sorted(kind.__name__ for kind in declared - {type(part) for part in records}) == []


def test_every_optional_field_is_set_in_some_file(records):
    optional = [
        (f"{part.saved_name}.{field.name}", differs(getattr(part, field.name), field.default))
        for part in records
        for field in dataclasses.fields(part)
        if field.default is not dataclasses.MISSING
    ]
    unset = {name for name, _ in optional} - {name for name, is_set in optional if is_set}
    # These two are used only until the formula is bound to the training rows.
    assert sorted(unset) == ["LeftSide.transform", "Step.text"]


def test_every_operation_of_a_formula_is_in_some_file(records):
    saved = {part.operation for part in records if isinstance(part, Step)}
    assert sorted(OPERANDS.keys() - saved) == sorted(["text", *STATISTICS])


@pytest.mark.parametrize("entry", registry.ENTRIES, ids=lambda entry: entry.class_name)
def test_every_parameter_is_set_in_some_file(entry, models):
    kind = entry.load()
    given = [model.get_params() for model in models if type(model) is kind]
    unset = {
        name
        for name, default in kind().get_params().items()
        if not any(differs(parameters[name], default) for parameters in given)
    }
    assert unset <= {"device"}  # it says where to compute, and a file must open anywhere

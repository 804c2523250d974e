"""The manual's figures, and the generated parts of its site. `make docs` checks the build."""

import importlib
import re
from pathlib import Path

import pytest
from matplotlib.image import imread

from docs.redraw_figures import FIGURES, needs_data, redraw

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(FIGURES.glob("*.py"))
METHODS_ROW = re.search(r"^\| Methods \|.*", (ROOT / "README.md").read_text("utf-8"), re.M)[0]


def figures_on(page):
    """Return the names of the figures that a page shows with alt text."""
    return re.findall(r"!\[[^\]]+\]\(figures/([\w-]+)\.png\)", page.read_text("utf-8"))


@pytest.fixture
def reference():
    pytest.importorskip("mkdocstrings", reason="the docs extra is not installed")
    return importlib.import_module("docs.api_reference")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_the_script_draws(script, tmp_path, request):
    data = request.getfixturevalue("data_folder") if needs_data(script) else None
    pixels = imread(redraw(script, tmp_path, data))[..., :3]
    assert (pixels.min(axis=2) < 0.9).mean() > 0.01, "the figure is nearly blank"


@pytest.mark.parametrize("name", re.findall(r"\(docs/([\w-]+)\.md\)", METHODS_ROW))
def test_a_method_page_shows_its_figure(name):
    assert name in figures_on(ROOT / "docs" / f"{name}.md")


def test_every_picture_has_a_script_and_a_page():
    shown = {name for page in (ROOT / "docs").glob("*.md") for name in figures_on(page)}
    assert {picture.stem for picture in FIGURES.glob("*.png")} == shown
    assert {script.stem for script in SCRIPTS} == shown


def test_the_reference_has_a_page_for_each_released_name(reference):
    surface = (ROOT / "tests" / "compatibility" / "surface.txt").read_text("utf-8")
    listed = [name for section in reference.SECTIONS for name in reference.names_in(section)]
    assert sorted(listed) == sorted(re.findall(r"^(\w+)(?:\(|$)", surface, re.M))


def test_see_also_becomes_a_list_of_links(reference):
    docstring = (
        "Summary.\n\nSee Also\n--------\nsave, glassfit.load : Write and\n    read.\n"
        "Explanation.plot\nExplanation.base\n"
        "pandas.read_csv : Another reader.\n\nExamples\n--------\n>>> 1\n1"
    )
    assert reference.SEE_ALSO.sub(reference.as_list, docstring) == (
        "Summary.\n\nSee Also\n--------\n"
        "- [`save`][glassfit.save], [`load`][glassfit.load]: Write and read.\n"
        "- [`Explanation.plot`][glassfit.Explanation.plot]\n"
        "- [`Explanation.base`][glassfit.Explanation]\n"
        "- `pandas.read_csv`: Another reader.\n\nExamples\n--------\n>>> 1\n1"
    )

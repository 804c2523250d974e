"""The manual's examples run, and print what it says that they print.

A page's Python blocks share one namespace. Of its shell blocks, the `glassfit` lines are run. A
text block is the output of the block before it, unless it follows the comment in `AHEAD`. Set
GLASSFIT_REWRITE_MANUAL=1 to write the text blocks anew.

A page with the comment in `NEEDS_DATA` finds the public data sets in the folder `data`, and is
skipped if they are absent.
"""

import contextlib
import io
import os
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from glassfit.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
AHEAD = "<!-- output of the next block -->\n"
NEEDS_DATA = "<!-- needs the public data -->"
NUMBER = re.compile(r"[-+]?\d[\d,]*\.?\d*")
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def output_of(language, code, namespace):
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, namespace)
        return printed.getvalue()
    printed = ""
    for line in re.findall(r"^glassfit (.*)", code.replace("\\\n", ""), re.M):
        result = CliRunner().invoke(main, shlex.split(line, comments=True), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed = result.stdout
    return printed


def assert_reads_the_same(printed, shown):
    """The words must be the same, and each number within two units of its last digit."""
    assert re.findall(r"[^\W\d]+", printed) == re.findall(r"[^\W\d]+", shown)
    for ours, theirs in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        digits = len(theirs.partition(".")[2])
        ours, theirs = (float(text.replace(",", "")) for text in (ours, theirs))
        assert ours == pytest.approx(theirs, abs=2.01 * 10**-digits)


@pytest.mark.filterwarnings("ignore:.*contains the training rows")
@pages
def test_the_examples(page, tmp_path, monkeypatch, request):
    text, namespace, outputs = page.read_text("utf-8"), {}, {}
    if NEEDS_DATA in text:
        (tmp_path / "data").symlink_to(request.getfixturevalue("data_folder").resolve())
    monkeypatch.chdir(tmp_path)
    exec(BLOCK.search((ROOT / "docs" / "tutorial.md").read_text("utf-8"))[3], {})
    for block in BLOCK.finditer(text):
        skipped, language, body = block.groups()
        assert language in ("python", "sh", "text", "json", "r"), f"name the language of {body}"
        if language in ("python", "sh") and not skipped:
            outputs[block.start()] = output_of(language, body, namespace)

    def check(block):
        if block[2] != "text":
            return block[0]
        if text.endswith(AHEAD, 0, block.start()):
            printed = outputs[min(start for start in outputs if start > block.start())]
        else:
            printed = outputs[max(start for start in outputs if start < block.start())]
        if os.environ.get("GLASSFIT_REWRITE_MANUAL"):
            return f"```text\n{printed}```"
        assert_reads_the_same(printed, block[3])
        return block[0]

    if (rewritten := BLOCK.sub(check, text)) != text:
        page.write_text(rewritten, "utf-8")


@pages
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []

"""The report in Chromium: its row picker, its layout at two widths, and its printed form."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import special

import glassfit as gf

MARKUP = "</script><img src=x>"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        pytest.skip("Chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=path)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def case(browser, tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=600), "plan": rng.choice(["basic", MARKUP], 600)})
    y = pd.Series(rng.random(600) < special.expit(2 * X["debt"] + 2 * (X["plan"] == MARKUP)))
    model = gf.LogisticRegression().fit(X[:300], y[:300].rename("late"))
    rows = X[300:].assign(customer_id=[MARKUP, *(f"C-{i}" for i in range(1, 300))])
    path = tmp_path_factory.mktemp("report") / "r.html"
    gf.report(model, rows, y[300:], path, by="plan")
    return path, model.predict_proba(X[300:])[:, 1]


@pytest.fixture(scope="module")
def page(browser, case):
    page, events = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda found: events.append(found))
    page.on("request", lambda request: events.append(request.url))
    page.goto(case[0].as_uri())
    yield page
    assert events == [case[0].as_uri()]


@pytest.mark.parametrize("width", [1280, 360])
def test_a_reader_finds_a_row_and_its_reasons_add_up(page, case, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.get_by_label("Search by customer_id").fill("")
    assert page.locator("#choice option").count() == 300
    page.fill("#search", " c-2")
    assert page.inner_text("#picked h3") == "C-2"  # and not C-20, which also matches
    assert f"is {case[1][2]:.1%}." in page.inner_text("#picked p")
    page.select_option("#choice", label="C-25")
    assert f"plan is basic (reference: {MARKUP}), which lowers" in page.inner_text("#picked ul")
    amounts = page.locator("#picked .amount").all_inner_texts()
    base, *parts, total = (float(text.rstrip("% points")) for text in amounts)
    assert total == pytest.approx(100 * case[1][25], abs=0.05)
    assert base + sum(parts) == pytest.approx(total, abs=0.2)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_search_does_not_pass_off_another_row_and_labels_stay_text(page):
    page.fill("#search", "C-300")
    assert page.inner_text("#count") == "No row on this page matches."
    assert page.inner_text("#picked") == ""
    page.fill("#search", "<img")
    assert "none exactly" in page.inner_text("#count")
    assert page.inner_text("#picked h3") == MARKUP
    assert page.locator("img").count() == 0


def test_the_printed_page_has_the_picked_row_but_no_controls(page):
    page.fill("#search", "C-7")
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    shown = [page.is_visible(part) for part in ("#picked", "#card", "#search", "nav")]
    width = page.evaluate("document.documentElement.scrollWidth")
    page.emulate_media(media="screen")
    assert shown == [True, True, False, False]
    assert width <= 700

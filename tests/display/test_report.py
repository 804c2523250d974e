import re
from html.parser import HTMLParser

import numpy as np
import pytest

import glassfit as gf
from tests.tables import rmse, smooth_table

NAMES = ["<script>alert(1)</script>", "cost_$_per_$", "面積 & {{ 7*7 }}"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def case():
    X, y = smooth_table(250)
    X, y = X.set_axis(NAMES, axis=1), y.rename("</title><img src=x>")
    return gf.GPXRegressor().fit(X[:150], y[:150]), X[150:], y[150:]


def test_the_page_is_offline_and_true_and_names_stay_text(case, tmp_path):
    model, X, y = case
    gf.report(model, X, y, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"script", "img", "link"}
    assert all(link.startswith("#") for link in page.links)
    assert all(name in page.text for name in [*NAMES, y.name])
    assert (tmp_path / "r.html").stat().st_size < 1e6

    shown = float(re.search(r"typically off by ([\d.]+)", page.text)[1])
    assert shown == pytest.approx(rmse(y, model.predict(X)), rel=5e-3)
    interval = model.predict_interval(X)
    assert f"{y.between(interval['lower'], interval['upper']).mean():.1%}" in page.text
    assert "A typical prediction" in page.text
    assert "Caution" not in page.text


def test_a_useless_model_is_called_one_and_rows_can_be_kept_off_the_page(case, tmp_path):
    model, X, y = case
    gf.report(model, X, np.roll(y, 1), tmp_path / "r.html", examples=False)
    text = Page(tmp_path / "r.html").text
    assert "hardly better than guessing" in text
    assert "too narrow" in text
    assert "A typical prediction" not in text

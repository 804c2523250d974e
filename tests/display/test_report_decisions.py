"""The report's cut-off, segments and model card, and what it shows of single rows."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import confusion_matrix, roc_auc_score

import glassfit as gf
from glassfit.cli.main import main
from tests.display.pages import Page


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"debt": rng.normal(size=700), "region": rng.choice(["N", "S"], 700)})
    # In the south, debt says nothing.
    risk = np.where(table["region"] == "N", 4 * table["debt"], 0) + rng.logistic(size=700)
    return table.assign(loan=[f"L{i}" for i in range(700)], late=np.where(risk > 0, "yes", "no"))


def test_the_cut_off_the_segments_and_the_card(loans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = loans[:300], loans[300:]
    model = gf.GAMClassifier(monotone={"debt": 1}).fit(train[["debt"]], train["late"])
    gf.save(model, "m")
    test.to_csv("test.csv", index=False)
    flags = "--costs false_positive=1,false_negative=3 --by region --identifier loan"
    assert CliRunner().invoke(main, f"report m test.csv {flags}").exit_code == 0
    page = Page(tmp_path / "report.html")
    p, late = model.predict_proba(test[["debt"]])[:, 1], (test["late"] == "yes").to_numpy()
    least = min(np.sum((p >= cut) & ~late) + 3 * np.sum((p < cut) & late) for cut in p)
    per_row = float(re.search(r"It costs ([\d.]+) per row", page.text)[1])
    assert per_row == pytest.approx(least / 400, rel=5e-3)
    _, wrong, missed, _ = confusion_matrix(late, p >= 0.5).ravel()
    assert f"{wrong} {missed} {wrong + 3 * missed}" in page.text
    south = (test["region"] == "S").to_numpy()
    assert f"S {south.sum()} {p[south].mean():.1%} {late[south].mean():.1%}" in page.text
    assert "Where region is S" in page.text
    assert f"(AUC) {roc_auc_score(late, p):.3g}" in page.text
    assert "monotone={'debt': 1}" in page.text
    assert re.search(f"Constraints [^:]*'debt'.*glassfit {gf.__version__}", page.text)
    assert {row[0] for row in page.rows} == set(test["loan"])


def test_without_examples_no_row_is_on_the_page_even_in_a_warning(loans, tmp_path):
    X = loans[["debt"]].set_axis(loans["loan"] + "-private")[:200]
    y = X["debt"] + np.random.default_rng(0).normal(size=200)
    y.iloc[7] = 87654
    with pytest.warns(gf.GlassfitWarning, match="See row L7-private"):
        model = gf.LinearRegression().fit(X[:100], y[:100])
    gf.report(model, X[100:], y[100:], tmp_path / "r.html", examples=False)
    html = (tmp_path / "r.html").read_text("utf-8")
    assert "far from the others (outliers)" in html
    assert not re.search("-private|87,?654|<script", html)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"identifier": "lone"}, "loan"),
        ({"identifier": [1, 2]}, "identifier has 2 labels"),
        ({"threshold": 0.5}, "two classes"),
    ],
)
def test_a_bad_option_is_refused_and_nothing_is_written(loans, options, message, tmp_path):
    model = gf.LinearRegression().fit(loans[["debt"]], loans.index.to_numpy())
    with pytest.raises(gf.GlassfitError, match=message):
        gf.report(model, loans, loans.index.to_numpy(), tmp_path / "r.html", **options)
    assert not list(tmp_path.iterdir())


def test_a_rows_main_reason_is_named_even_if_it_is_too_rare_to_be_a_driver(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(160, 2)), columns=["debt", "useless"])
    X["fraud"] = np.isin(X.index, [*range(10), 159])
    y = X["debt"] + 5 * X["fraud"] + rng.normal(0, 0.2, 160)
    gf.report(gf.LinearRegression().fit(X[:100], y[:100]), X[100:], y[100:], tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert "fraud" not in page.text.partition("Why did a row")[0]
    ((*_, bars),) = (row for row in page.rows if row[0] == "Row 159")
    assert (bars[0][0], bars[0][2]) == ("fraud = True", "not a driver")
    assert not any("useless" in bar[0] for *_, bars in page.rows for bar in bars)

"""The simulated table that the README's examples use."""

import numpy as np
import statsmodels.formula.api as smf
from click.testing import CliRunner

import glassfit as gf
from glassfit.cli.demo_houses import simulate_house_sales
from glassfit.cli.main import main


def test_the_demo_explains_a_row_and_writes_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)
    assert "Simulating" in result.stderr
    assert "bmi" in result.stdout
    assert "32.1" in result.stdout
    last_step = result.stderr.splitlines()[-1].removeprefix("  glassfit")
    assert CliRunner().invoke(main, last_step, catch_exceptions=False).stdout == result.stdout
    released = {"diabetes.csv", "new.csv", "diabetes.glassfit", "report.html"}
    written = {path.name for path in (tmp_path / "glassfit-demo").iterdir()}
    assert written == released | {"house_sales.csv", "for_sale.csv"}
    sales = gf.read_table("glassfit-demo/house_sales.csv")
    assert sales.shape == (600, 7)
    assert sales["sale_date"].dtype.kind == "M"
    assert list(sales.columns[sales.isna().any()]) == ["age_years"]
    assert list(gf.read_table("glassfit-demo/for_sale.csv")) == list(sales.drop(columns="price"))


def test_the_price_per_square_metre_depends_on_the_district():
    sales = simulate_house_sales(5000)
    fit = smf.ols("price ~ area_m2:district + km_to_station + garden", sales).fit()
    np.testing.assert_allclose(fit.params.filter(like="area_m2"), [2200, 3600, 2900], rtol=0.02)

"""The `glassfit demo` command: fit, explain and report on a table that scikit-learn includes."""

from pathlib import Path

import click

from glassfit.cli.console import remark
from glassfit.cli.fit import fit_and_write
from glassfit.cli.outputs import write_table
from glassfit.cli.training_data import TrainingData
from glassfit.models import registry

_FOLDER = Path("glassfit-demo")
_NEW_ROWS = 5
_HOUSE_SALES = 600
_NAMES = {
    "bp": "blood_pressure",
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol_per_hdl",
    "s5": "log_triglycerides",
    "s6": "blood_sugar",
    "target": "progression",
}


@click.command()
def demo() -> None:
    """Run an example in the folder ./glassfit-demo.

    It fits, explains and reports on a small diabetes study. It also writes a simulated table of
    house sales, for you to try next.
    """
    from sklearn.datasets import load_diabetes

    from glassfit.display.terminal import explanation_text

    table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=_NAMES)
    known, new = table.iloc[_NEW_ROWS:], table.iloc[:_NEW_ROWS].drop(columns="progression")
    known = known.reset_index(drop=True)
    _FOLDER.mkdir(exist_ok=True)
    _write_house_sales()
    remark("Predicting how diabetes progresses in one year (data from Efron and others, 2004).")
    data, rows, saved, report = (
        str(_FOLDER / name)
        for name in ("diabetes.csv", "new.csv", "diabetes.glassfit", "report.html")
    )
    write_table(known, data)
    write_table(new, rows)
    estimator = registry.by_name(registry.DEFAULT, "regression")()
    training = TrainingData(known[new.columns], known["progression"], "regression", [])
    model = fit_and_write(estimator, training, saved, report)
    remark("")
    click.echo(explanation_text(model, new[:1], estimator.explain(new[:1]), 0.95, None))
    remark(
        f"\nOpen {report} in a browser. To do the same step by step, run:\n"
        f"  glassfit fit {data} --target progression --output {saved} --report {report}\n"
        f"  glassfit predict {saved} {rows}\n"
        f"  glassfit explain {saved} {rows} --row 0"
    )


def _write_house_sales() -> None:
    """Write the README's simulated table, and a few more houses without their prices."""
    from glassfit.cli.demo_houses import simulate_house_sales

    table = simulate_house_sales(_HOUSE_SALES + _NEW_ROWS)
    remark("Simulating a table of house sales, for you to try after this demo.")
    write_table(table.iloc[:_HOUSE_SALES], str(_FOLDER / "house_sales.csv"))
    write_table(table.iloc[_HOUSE_SALES:].drop(columns="price"), str(_FOLDER / "for_sale.csv"))
    remark("")

"""The command that shows the main job on a table that comes with scikit-learn."""

from pathlib import Path

import click

from glassfit.cli.console import remark, working
from glassfit.cli.fit import configured, write_outputs
from glassfit.cli.outputs import write_result
from glassfit.cli.problem import Problem
from glassfit.cli.use import print_explanation
from glassfit.models import registry

_FOLDER = Path("glassfit-demo")
_NEW_ROWS = 5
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
    """Fit, explain and report on a small diabetes study, in ./glassfit-demo."""
    from sklearn.datasets import load_diabetes

    table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=_NAMES)
    known, new = table.iloc[_NEW_ROWS:], table.iloc[:_NEW_ROWS].drop(columns="progression")
    known = known.reset_index(drop=True)
    remark("Predicting a year's progression of diabetes (data of Efron and others, 2004).")
    _FOLDER.mkdir(exist_ok=True)
    data, rows, saved, report = (
        str(_FOLDER / name)
        for name in ("diabetes.csv", "new.csv", "diabetes.glassfit", "report.html")
    )
    write_result(known, data)
    write_result(new, rows)
    model = configured(registry.DEFAULT, "regression", {})
    problem = Problem(known.drop(columns="progression"), known["progression"], "regression", [])
    with working():
        write_outputs(model.fit(problem.X, problem.y), problem, saved, report)
    remark("")
    print_explanation(model, new[:1], model.explain(new[:1]), 0.95, None)
    remark(
        f"\nOpen {report} in a browser. The same, step by step:\n"
        f"  glassfit fit {data} --target progression --output {saved} --report {report}\n"
        f"  glassfit predict {saved} {rows}\n"
        f"  glassfit explain {saved} {rows} --row 0"
    )

"""The `evaluate` command."""

from typing import Any

import click

from glassfit.cli import flags, row_flags
from glassfit.cli.console import showing_progress
from glassfit.cli.inputs import find_column, load_model_and_rows
from glassfit.cli.outputs import check_outputs, print_result, write_plot, write_table
from glassfit.errors import GlassfitError

# The tables of an `Evaluation`, each with the name of its plot. None is the overview.
_PLOTS = {
    "rows": None,
    "intervals": None,
    "lift": "lift",
    "calibration": "calibration",
    "confusion": "roc",
    "segments": "segments",
    "weak_segments": None,
}


@click.command()
@flags.model_and_data
@flags.actual_target
@flags.weights
@row_flags.groups
@row_flags.by
@row_flags.costs
@row_flags.threshold
@click.option(
    "--table",
    type=click.Choice(list(_PLOTS)),
    default="rows",
    show_default=True,
    help="The table that --output writes and --plot draws.",
)
@flags.output("Write each row's scores, or another --table, to this file.")
@flags.json
@flags.plot
@flags.scheduler
@flags.reading
def evaluate(
    model: str,
    data: str,
    by: tuple[str, ...],
    table: str,
    output: str | None,
    as_json: bool,
    plot: str | None,
    **options: Any,
) -> None:
    """Score a saved MODEL and its explanations on test rows.

    DATA must contain the target, and should be rows that the model was not fitted on.
    """
    from glassfit.evaluation.scores import evaluate

    check_outputs([output], [model, data], plot)
    if table == ("weak_segments" if by else "segments"):
        raise GlassfitError(f"--table {table} {'cannot be used with' if by else 'needs'} --by.")
    names = {flag: options.pop(flag) for flag in ("weights", "groups")}
    decisions = {flag: options.pop(flag) for flag in ("costs", "threshold")}
    fitted, X, y = load_model_and_rows(model, data, **options)
    if table == "confusion" and fitted.positive_class is None:
        raise GlassfitError("--table confusion needs a target with two classes.")
    weights, groups = (row_flags.role_column(v, k, X, y.name) for k, v in names.items())
    columns = [find_column(name, X) for name in dict.fromkeys(by)]
    with showing_progress():
        result = evaluate(
            fitted.estimator,
            X,
            y,
            sample_weight=weights,
            groups=groups,
            by=X[columns] if by else None,
            **decisions,
        )

    def flat(name: str) -> Any:
        """Return a table with its index as its first columns."""
        found = getattr(result, name)
        if found is None or name == "weak_segments":
            return found
        own = {"rows": "row", "intervals": "score", "confusion": "name"}.get(name)
        clash = any(level in found.columns for level in found.index.names)
        levels = [f"by_{level}" for level in found.index.names] if clash else None
        return found.reset_index(names=own or levels)

    tables = {name: flat(name) for name in _PLOTS if name != "rows"} if as_json else {}
    scores = {"scores": result.scores, "baselines": result.baselines, "rows": len(y)}
    print_result(result, as_json, **scores, threshold=result.threshold, **tables)
    write_table(flat(table), output)
    name = "threshold" if table == "confusion" and decisions["costs"] else _PLOTS[table]
    write_plot(lambda: result.plot(name), plot)

"""The `difference` command."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli import effect_options, explanation_flags, flags
from glassfit.cli.console import showing_progress
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, print_result, write_plot, write_table

if TYPE_CHECKING:
    from glassfit.core.scales import ScaleOption


@click.command()
@click.argument("model")
@click.argument("a")
@click.argument("b")
@explanation_flags.group
@effect_options.target_class
@explanation_flags.scale
@flags.output("Write the contributions to this file.")
@flags.level
@flags.json
@flags.plot
@flags.device
@flags.reading
def difference(
    model: str,
    a: str,
    b: str,
    groups: dict[str, str],
    label: str | None,
    scale: "ScaleOption | None",
    output: str | None,
    level: float,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Explain why two tables' mean predictions differ.

    The columns' contributions add up to the mean prediction for the table A minus that for B.
    """
    from glassfit.explanation.mean_difference import difference
    from glassfit.io.writing import as_records

    check_outputs([output], [model, a, b], plot)
    fitted = load_model(model)
    tables = explanation_flags.read_tables([a, b], reading, fitted)
    grouped = explanation_flags.groups_of(groups, fitted)
    with showing_progress():
        result = difference(
            fitted.estimator, *tables, groups=grouped, target_class=label, scale=scale, level=level
        )
    table = result.table.reset_index()
    fields = {"of": result.subject, "means": result.means, "total": result.total}
    print_result(result, as_json, **fields, rows=result.rows, table=as_records(table))
    write_table(table, output)
    write_plot(result.plot, plot)

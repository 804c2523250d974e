"""What the commands that give effects and tests share, such as `curve` and `contrasts`."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli import flags
from glassfit.cli.console import remark
from glassfit.cli.inputs import read_chunks
from glassfit.cli.outputs import print_result
from glassfit.cli.streaming import write_slices

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.fitted_model import FittedModel
    from glassfit.tables.columns import Column

target_class = click.option(
    "--class", "label", metavar="CLASS", help="The class in question, for a classifier."
)
own_level = click.option(
    "--level", type=float, help="The confidence level. The default is the model's."
)
scale = flags.scale(
    "The scale of the effects. The default is the model's own (link), such as the log-odds.",
)


def read_rows(path: str, reading: dict[str, Any], model: "FittedModel") -> "pd.DataFrame":
    """Read a whole table, with each column of the model as the type that it had in training."""
    ((table, remarks, _),) = read_chunks(path, reading, model, whole=True)
    remark(*remarks)
    return table


def listed_values(column: "Column", text: str) -> list[Any]:
    """Read values that are separated by commas. A level may itself contain a comma."""
    from glassfit.explanation.column_values import code_values
    from glassfit.tables.columns import Categorical

    parts = [part.strip() for part in text.split(",")]
    if not isinstance(column, Categorical):
        return [column.decode(cell) for cell in code_values(column, parts, "the values")]
    levels = dict(zip(column.labels, column.levels, strict=True))
    return [levels.get(part, part) for part in ([text] if text in levels else parts)]


def frame_text(title: str, frame: "pd.DataFrame") -> str:
    """Format a frame for the terminal, without the columns that are all missing."""
    from glassfit.core.summary import Grid
    from glassfit.tables.formatting import format_value

    frame = frame.dropna(axis=1, how="all")

    def cell(name: Any, value: Any) -> Any:
        is_result = name in (
            "effect",
            "estimate",
            "std_error",
            "statistic",
            "p_value",
            "lower",
            "upper",
        )
        return value if is_result and isinstance(value, float) else format_value(value)

    rows = (tuple(map(cell, frame.columns, row)) for row in frame.itertuples(index=False))
    return Grid(title, tuple(map(str, frame.columns)), tuple(rows)).text_form()


def show(text: object, frame: "pd.DataFrame", output: str | None, as_json: bool) -> None:
    """Print the text or, if a file or JSON is asked for, write the frame."""
    from glassfit.io.writing import as_records

    if output is None and not as_json:
        print_result(text, False)
    else:
        write_slices([as_records(frame) if as_json else frame], output, as_json)

"""The arguments and flags that several commands share, as click decorators."""

from collections.abc import Callable
from typing import Any, TypeAlias

import click

from glassfit.errors import GlassfitError

Command: TypeAlias = Callable[..., Any]

_SECONDS_TO_CONNECT = 10


def parse_pairs(_: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Parse a repeated NAME=VALUE flag. In --type, the column's name may contain an equals sign."""
    result = {}
    for pair in given:
        name, equals, value = pair.rpartition("=") if flag.name == "types" else pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write it as {flag.metavar}, not {pair!r}.")
        result[name] = value
    return result


def _connect(context: click.Context, _: click.Parameter, address: str | None) -> None:
    """Connect to a Dask scheduler, and use it until the command ends."""
    if address is None:
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise GlassfitError("--scheduler needs Dask: pip install 'glassfit[dask]'.") from error
    try:
        # A default client that fails to connect would stay registered, and be given later work.
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GlassfitError(f"Cannot reach a Dask scheduler at {address}: {error}.") from error
    context.with_resource(client)
    context.with_resource(client.as_current())


def _combine(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Return one decorator that has the effect of these, written one above the other."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def output(description: str) -> Callable[[Command], Command]:
    """Return the flag that names a CSV file for the result."""
    return click.option("--output", metavar="CSV", help=description)


model_and_data = _combine(click.argument("model"), click.argument("data"))
json = click.option("--json", "as_json", is_flag=True, help="Write the result as JSON.")
plot = click.option("--plot", metavar="IMAGE", help="Plot the result in a .png, .svg or .pdf file.")
actual_target = click.option(
    "--target", metavar="COLUMN", help="The column of actual values, if it has been renamed."
)
examples = click.option(
    "--examples/--no-examples", default=True, help="Show a few example rows in the report, or none."
)
level = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The share of cases that an interval should cover.",
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    callback=_connect,
    expose_value=False,
    help="Run the computation on this Dask scheduler, such as tcp://host:8786.",
)

# The options of `read_table`. A command receives them as keyword arguments.
reading = _combine(
    click.option(
        "--type",
        "types",
        multiple=True,
        metavar="COLUMN=KIND",
        callback=parse_pairs,
        help="Read a column as number, text, date or boolean. Can be repeated.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet to read from a workbook."),
    click.option("--separator", metavar="CHAR", help="The character between cells."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 03/04/2024."
    ),
    click.option(
        "--encoding", metavar="NAME", help="The encoding, if not UTF-8, UTF-16 or Windows-1252."
    ),
    click.option("--header/--no-header", default=None, help="Whether the first row is a header."),
)

weights = click.option(
    "--weights", metavar="COLUMN", help="The column of sample weights. It is not a feature."
)

# The fields of `ResponseFlags`.
response = _combine(
    click.option(
        "--family",
        type=click.Choice(["auto", "gaussian", "student_t", "poisson", "gamma", "tweedie"]),
        help="The distribution of a numeric target.",
    ),
    click.option(
        "--exposure",
        metavar="COLUMN",
        help="The column to which the mean is proportional, such as years at risk.",
    ),
    click.option(
        "--cluster", metavar="COLUMN", help="The column that labels groups of related rows."
    ),
    click.option(
        "--positive-class",
        metavar="CLASS",
        help="Which of two classes to explain. By default, it is the later in sorted order.",
    ),
    weights,
)

# The keyword arguments of `read_training_data`.
_SEVERAL = "Repeat the flag, or separate the names with commas."
training = _combine(
    click.option("--target", required=True, metavar="COLUMN", help="The column to predict."),
    click.option(
        "--task",
        type=click.Choice(["regression", "classification"]),
        help="Predict a number or a class. By default, a target that is text or has only two "
        "whole-number values is a class.",
    ),
    click.option("--columns", multiple=True, metavar="COLUMN", help=f"Use only these. {_SEVERAL}"),
    click.option("--drop", multiple=True, metavar="COLUMN", help=f"Leave these out. {_SEVERAL}"),
    reading,
)

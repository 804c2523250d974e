"""The arguments and flags that several commands share, as click decorators."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import click

from glassfit.cli.read_ahead import checking_data_first
from glassfit.errors import GlassfitError
from glassfit.io.tables.read_options import MAX_SKIPPED_ROWS

Command: TypeAlias = Callable[..., Any]

DEVICE = "glassfit.device"
_SEVERAL = "Repeat the flag, or separate the names with commas."
_SECONDS_TO_CONNECT = 10
_SIGNED_COLUMN = r"(?>(.+?)= *([+-]?1|0) *(?:,|$))"
_ROW_RANGE = re.compile(r" *([0-9]{1,18})(?:-([0-9]{1,18}))? *")


def parse_pairs(_: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Parse a repeated NAME=VALUE flag. In --type, the column's name may contain an equals sign."""
    result = {}
    for pair in given:
        name, equals, value = pair.rpartition("=") if flag.name == "types" else pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write it as {flag.metavar}, not {pair!r}.")
        result[name] = value
    return result


def _parse_signs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
    """Parse a repeated flag whose values are lists such as income=1,debt=-1."""
    signs: dict[str, int] = {}
    for text in given:
        if not re.fullmatch(f"(?:{_SIGNED_COLUMN})+", text):
            raise click.BadParameter(f"write it as COLUMN=1 or COLUMN=-1, not {text!r}.")
        for name, sign in re.findall(_SIGNED_COLUMN, text):
            if signs.setdefault(name.strip(), int(sign)) != int(sign):
                raise click.BadParameter(f"it gives {name.strip()!r} two different signs.")
    return signs or None


def _parse_rows(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
    """Parse a repeated flag whose values are lists such as 2,5-7."""
    ranges = []
    for part in (part for text in given for part in text.split(",")):
        match = _ROW_RANGE.fullmatch(part)
        rows = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not rows or not rows.start:
            raise click.BadParameter(f"write it as 2 or 2,5-7, counting from 1, not {part!r}.")
        ranges.append(rows)
    if sum(map(len, ranges)) > MAX_SKIPPED_ROWS:
        raise click.BadParameter(f"it takes at most {MAX_SKIPPED_ROWS:,} rows.")
    return [row for rows in ranges for row in rows] or None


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


def output(description: str, metavar: str = "CSV") -> Callable[[Command], Command]:
    """Return the flag that names a file for the result."""
    return click.option("--output", metavar=metavar, help=description)


def columns(text: str) -> Callable[[Command], Command]:
    """Return the flag --columns, whose help starts with this text."""
    return click.option("--columns", multiple=True, metavar="COLUMN", help=f"{text} {_SEVERAL}")


def scale(text: str) -> Callable[[Command], Command]:
    """Return the flag --scale, with this help text."""
    return click.option("--scale", type=click.Choice(["link", "target", "probability"]), help=text)


device = click.option(
    "--device",
    metavar="NAME",
    callback=lambda context, _, name: context.meta.update({DEVICE: name}),  # for `load_model`
    expose_value=False,
    help="Where a Gaussian process computes: cpu or cuda. By default, where it was fitted.",
)
model_and_data = _combine(
    click.argument("model"), click.argument("data"), device, checking_data_first
)
json = click.option("--json", "as_json", is_flag=True, help="Write the result as JSON.")
plot = click.option("--plot", metavar="IMAGE", help="Plot the result in a .png, .svg or .pdf file.")
actual_target = click.option(
    "--target", metavar="COLUMN", help="The column of actual values, if it has been renamed."
)
examples = click.option(
    "--examples/--no-examples", default=True, help="Show single rows in the report, or none."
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
        help="Read a column as number, text, date, duration or boolean. Can be repeated.",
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
    click.option(
        "--header-row",
        type=click.IntRange(1),
        metavar="N",
        help="The row of column names, counted from 1. Rows above it are left out.",
    ),
    click.option(
        "--skip-rows",
        multiple=True,
        metavar="ROWS",
        callback=_parse_rows,
        help="Leave out these rows of the file, counted from 1, such as 2 or 2,5-7.",
    ),
)

weights = click.option(
    "--weights", metavar="COLUMN", help="The column of sample weights. It is not a feature."
)

_FAMILIES = ("auto", "gaussian", "student_t", "poisson", "gamma", "tweedie")

# The fields of `ResponseFlags`.
response = _combine(
    click.option(
        "--family",
        type=click.Choice([*_FAMILIES, "negative_binomial", "binomial"]),
        help="The distribution of a numeric target.",
    ),
    click.option(
        "--exposure",
        metavar="COLUMN",
        help="The column to which the mean is proportional, such as years at risk.",
    ),
    click.option(
        "--cluster",
        multiple=True,
        metavar="COLUMN",
        help="The column that labels groups of related rows. For linear, glm and logistic, repeat "
        "it to cluster the standard errors in two ways.",
    ),
    click.option(
        "--link",
        type=click.Choice(["logit", "probit"]),
        help="The link of logistic regression, or of the binomial family.",
    ),
    click.option(
        "--positive-class",
        metavar="CLASS",
        help="Which of two classes to explain. By default, it is the later in sorted order.",
    ),
    click.option(
        "--monotone",
        multiple=True,
        metavar="COLUMN=SIGN",
        callback=_parse_signs,
        help="With 1, the prediction never falls as the column rises; with -1, it never rises. For "
        "two classes, this is about the probability of the later in sorted order. Can be repeated.",
    ),
    weights,
)

# The keyword arguments of `read_training_data`.
training = _combine(
    click.option("--target", required=True, metavar="COLUMN", help="The column to predict."),
    click.option(
        "--task",
        type=click.Choice(["regression", "classification"]),
        help="Predict a number or a class. By default, a target that is text or has only two "
        "whole-number values is a class.",
    ),
    columns("Use only these."),
    click.option("--drop", multiple=True, metavar="COLUMN", help=f"Leave these out. {_SEVERAL}"),
    reading,
)

"""The option that runs a command's heavy work on a Dask cluster."""

import click

from glassfit.errors import GlassfitError

_SECONDS_TO_CONNECT = 10


def _connect(ctx: click.Context, param: click.Parameter, address: str | None) -> None:
    """Make a client of that scheduler the current one, until the command ends."""
    if address is None:
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise GlassfitError("--scheduler needs Dask: pip install 'glassfit[dask]'.") from error
    try:
        ctx.with_resource(Client(address, timeout=_SECONDS_TO_CONNECT))
    except (OSError, ValueError) as error:
        raise GlassfitError(f"Cannot reach a Dask scheduler at {address}: {error}.") from error


scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    callback=_connect,
    expose_value=False,
    help="Run the heavy work on this Dask scheduler, such as tcp://host:8786.",
)

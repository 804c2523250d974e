"""The `glassfit` command."""

import click

from glassfit import __version__
from glassfit.cli.console import running
from glassfit.cli.demo import demo
from glassfit.cli.fit import fit
from glassfit.cli.judge import compare, diagnose, evaluate, report
from glassfit.cli.use import explain, models, predict, summary


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> None:
        with running():
            super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[fit, predict, explain, summary, evaluate, compare, diagnose, report, models, demo],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="glassfit")
def main() -> None:
    """Fit a model to a table, predict with intervals, and explain each prediction by column.

    Results go to standard output, progress and remarks to standard error. Try `glassfit demo`.
    """

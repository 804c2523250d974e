"""The `glassfit` command, which lists all the others."""

import click

from glassfit import __version__
from glassfit.cli.anova import anova
from glassfit.cli.coefficient_table import coefficient_table
from glassfit.cli.compare import compare
from glassfit.cli.console import plain_errors
from glassfit.cli.contrasts import contrasts
from glassfit.cli.curve import curve
from glassfit.cli.demo import demo
from glassfit.cli.diagnose import diagnose
from glassfit.cli.difference import difference
from glassfit.cli.drift import drift
from glassfit.cli.evaluate import evaluate
from glassfit.cli.explain import explain
from glassfit.cli.fit import fit
from glassfit.cli.interactions import interactions
from glassfit.cli.marginal_effects import marginal_effects
from glassfit.cli.models import models
from glassfit.cli.predict import predict
from glassfit.cli.rating_table import rating_table
from glassfit.cli.report import report
from glassfit.cli.summary_command import summary
from glassfit.cli.test import hypothesis
from glassfit.cli.to_sql import to_sql
from glassfit.cli.what_would_change import what_would_change


class _Commands(click.Group):
    """Commands that are listed in the order given, and that report errors without a traceback."""

    def invoke(self, ctx: click.Context) -> None:
        with plain_errors():
            super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        fit,
        predict,
        explain,
        difference,
        curve,
        interactions,
        what_would_change,
        marginal_effects,
        hypothesis,
        contrasts,
        anova,
        coefficient_table,
        summary,
        evaluate,
        compare,
        drift,
        diagnose,
        report,
        to_sql,
        rating_table,
        models,
        demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="glassfit")
def main() -> None:
    """Fit a model to a table, predict with intervals, and explain each prediction by column.

    Results go to standard output. Progress and warnings go to standard error. To see an example,
    run `glassfit demo`.
    """

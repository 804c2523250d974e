"""The public names, signatures and flags, which no release may take away or change.

surface.txt only ever gains lines, or an optional argument on a line. To record an addition, run
this file with GLASSFIT_REWRITE_SURFACE=1 and read the diff.
"""

import dataclasses
import inspect
import os
from pathlib import Path

import click

import glassfit as gf
from glassfit.cli.main import main
from glassfit.core.summary import Summary
from glassfit.display.side_by_side import CoefficientTable
from glassfit.evaluation.comparison import Comparison
from glassfit.evaluation.explanation_scores import Score
from glassfit.evaluation.population_drift import Drift
from glassfit.evaluation.scores import Evaluation
from glassfit.explanation.changes import Changes
from glassfit.explanation.mean_difference import Difference
from glassfit.explanation.pair_interactions import Interactions
from glassfit.explanation.rating_result import RatingTable
from glassfit.models import registry
from glassfit.models.linear.diagnosis import Diagnosis

PINNED = Path(__file__).with_name("surface.txt")
RESULTS = [
    Changes,
    CoefficientTable,
    Comparison,
    Diagnosis,
    Difference,
    Drift,
    Evaluation,
    Interactions,
    RatingTable,
    Score,
    Summary,
]


def signature(function):
    full = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def members(kind):
    """What glassfit itself defines; scikit-learn adds methods that vary with its version."""
    own = [vars(base) for base in kind.__mro__ if base.__module__.startswith("glassfit")]
    names = {name for space in own for name in space}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    for name in sorted(names):
        if not name.startswith("_") and not name.endswith("_request"):
            member = getattr(kind, name, None)
            yield name + (signature(member) if callable(member) else "")


def flags(command):
    context = click.Context(command)
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            continue
        words = ["/".join(parameter.opts + parameter.secondary_opts)]
        if not parameter.is_flag:
            words.append("|".join(getattr(parameter.type, "choices", ["VALUE"])))
        default = parameter.get_default(context)
        words += [f"= {default}"] * (
            isinstance(default, str | int | float) and default is not False
        )
        yield " ".join(
            words + ["repeatable"] * parameter.multiple + ["required"] * parameter.required
        )


def surface():
    for thing in [*(getattr(gf, name) for name in gf.__all__), *RESULTS]:
        name = thing.__name__
        # Results are read and never made by users, so their constructors are private.
        made = not (dataclasses.is_dataclass(thing) or thing is gf.GlassfitWarning)
        yield name + (signature(thing) if made else "")
        if inspect.isclass(thing):
            yield from (f"{name}.{member}" for member in members(thing))
    for name, command in main.commands.items():
        arguments = [p.name.upper() for p in command.params if isinstance(p, click.Argument)]
        yield " ".join(["glassfit", name, *arguments])
        yield from (f"glassfit {name} {flag}" for flag in sorted(flags(command)))
    yield from (f"--model {e.name} for {e.task} is {e.class_name}" for e in registry.ENTRIES)


def test_the_surface_is_the_one_released():
    if os.environ.get("GLASSFIT_REWRITE_SURFACE"):
        PINNED.write_text("\n".join(surface()) + "\n")
    pinned, current = set(PINNED.read_text().splitlines()), set(surface())
    assert sorted(pinned - current) == [], "programs may depend on these"
    assert sorted(current - pinned) == [], "these would be public for good"


def test_the_manual_names_all_of_it():
    manual = "".join(page.read_text("utf-8") for page in (PINNED.parents[2] / "docs").glob("*.md"))
    names = set()
    for line in surface():
        if line.startswith("glassfit "):
            names |= {word.split("/")[-1] for word in line.split() if word.startswith("--")}
        elif not line.startswith("--"):
            names.add(line.partition("(")[0].rpartition(".")[2])
    assert sorted(name for name in names if name not in manual) == []

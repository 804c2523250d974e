"""Generate the site's API reference, with one page for each public name.

MkDocs loads this file as a hook, and mkdocstrings loads its extensions from it. A new name in
`glassfit.__all__` gets its page without any change here. A new result type goes in `RESULTS`.
"""

import dataclasses
import inspect
import re
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import glassfit as gf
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
from glassfit.models.linear.diagnosis import Diagnosis

# Users receive these but never construct them, so `glassfit` does not export them.
RESULTS = (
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
)
PUBLIC = {thing.__name__: thing for thing in (*(getattr(gf, n) for n in gf.__all__), *RESULTS)}
SECTIONS = ("Regressors", "Classifiers", "Functions", "Results", "Errors and warnings")
SEE_ALSO = re.compile(r"(?<=\nSee Also\n--------\n).*?(?=\n\n\w[\w ]*\n-{3,}\n|\Z)", re.S)


def section_of(thing: Any) -> str:
    """Return the section of the reference in which a public class or function is listed."""
    if inspect.isfunction(thing):
        return "Functions"
    if issubclass(thing, Exception):
        return "Errors and warnings"
    if hasattr(thing, "fit"):
        return "Classifiers" if hasattr(thing, "predict_proba") else "Regressors"
    return "Results"


def names_in(section: str) -> list[str]:
    """Return the public names of one section, in alphabetical order."""
    return sorted(name for name, thing in PUBLIC.items() if section_of(thing) == section)


def import_path(name: str) -> str:
    """Return the dotted path by which mkdocstrings finds a public name."""
    return f"glassfit.{name}" if name in gf.__all__ else f"{PUBLIC[name].__module__}.{name}"


def page_for(name: str) -> str:
    """Return the Markdown of one name's page."""
    thing = PUBLIC[name]
    # The constructors of the result types are private.
    show_constructor = not dataclasses.is_dataclass(thing)
    page = f"::: {import_path(name)}\n    options:\n"
    page += f"      merge_init_into_class: {str(show_constructor).lower()}\n"
    if hasattr(thing, "fit"):
        score = "accuracy" if hasattr(thing, "predict_proba") else "R²"
        page += (
            "\n## Methods from scikit-learn\n\n"
            "`get_params()` and `set_params(**params)` read and change the parameters, and "
            f"`score(X, y)` returns the {score}.\n"
        )
    return page


def index_page() -> str:
    """Return the Markdown of the list of all names, each with its docstring's first sentence."""
    lines = ["# API reference\n", "[Python API](../api.md) has an overview of these names."]
    for section in SECTIONS:
        lines += [f"\n## {section}\n", "| Name | Summary |", "|---|---|"]
        for name in names_in(section):
            first_line = inspect.getdoc(PUBLIC[name]).partition("\n")[0]
            lines.append(f"| [`{name}`]({name}.md) | {first_line} |")
    return "\n".join(lines)


def on_config(config: MkDocsConfig) -> None:
    """Add the reference to the navigation."""
    sections = [{s: [{name: f"reference/{name}.md"} for name in names_in(s)]} for s in SECTIONS]
    config.nav.append({"API reference": ["reference/index.md", *sections]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the reference's pages to the site."""
    pages = {"index": index_page(), **{name: page_for(name) for name in PUBLIC}}
    for name, content in pages.items():
        files.append(File.generated(config, f"reference/{name}.md", content=content))


def link_to(name: str) -> str:
    """Return a name as Markdown code, with a link to its page if it has one."""
    owner, dot, member = name.removeprefix("glassfit.").partition(".")
    if owner not in PUBLIC:
        return f"`{name}`"
    # A field has no heading of its own. For an unknown member, the strict build fails.
    is_field = member in getattr(PUBLIC[owner], "__dataclass_fields__", ())
    return f"[`{owner}{dot}{member}`][{import_path(owner)}{'' if is_field else dot + member}]"


def as_list(see_also: re.Match[str]) -> str:
    """Rewrite the `name, name : description` entries of a See Also section as a Markdown list."""
    items = []
    for entry in re.split(r"\n(?=\S)", see_also[0].strip()):
        names, colon, description = " ".join(entry.split()).partition(" :")
        links = ", ".join(link_to(name.strip(" `")) for name in names.split(","))
        items.append(f"- {links}{colon.strip()}{description}")
    return "\n".join(items)


class LinkSeeAlso(griffe.Extension):
    """Turn each See Also section into a list of links, where Markdown would make one paragraph."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = SEE_ALSO.sub(as_list, obj.docstring.value)


class SharedMembers(griffe.Extension):
    """Document the functions that a class takes as its members by assignment, such as `test`."""

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        for name, member in vars(PUBLIC.get(cls.name, object)).items():
            if name.startswith("_") or not isinstance(cls.members.get(name), griffe.Attribute):
                continue
            if inspect.isfunction(member):
                cls.set_member(name, griffe.Alias(name, f"{member.__module__}.{member.__name__}"))
            elif isinstance(member, property):
                cls[name].docstring, cls[name].value = griffe.Docstring(member.__doc__), None

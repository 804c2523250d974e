"""Every public name has a complete numpydoc docstring, and every estimator has one chain of bases.

Pytest runs the examples themselves as doctests.
"""

import ast
import dataclasses
import doctest
import inspect
import itertools
import re

import pytest

import glassfit as gf
from glassfit.core.estimator import Estimator
from glassfit.models import registry
from tests.compatibility.test_surface import RESULTS, members

HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.M)
REST_ROLE = re.compile(r":(?:class|func|meth|attr|mod|ref|math|obj):`")
NEED_AN_OPTIONAL_PACKAGE = {"Explanation.to_shap"}
TOP_LEVEL = {t.__name__: t for t in (*(getattr(gf, name) for name in gf.__all__), *RESULTS)}
CLASSES = {name: thing for name, thing in TOP_LEVEL.items() if inspect.isclass(thing)}


def member_names(cls):
    return [member.partition("(")[0] for member in members(cls)]


# An inherited member is checked once, under the name of the class that defines it.
MEMBERS = {
    f"{base.__name__}.{name}": getattr(base, name)
    for cls in CLASSES.values()
    for name in member_names(cls)
    for base in [next((base for base in cls.__mro__ if name in vars(base)), None)]
    if base is not None
}
PROPERTIES = {name: member for name, member in MEMBERS.items() if isinstance(member, property)}
FUNCTIONS = {name: f for name, f in (TOP_LEVEL | MEMBERS).items() if inspect.isroutine(f)}
DOCUMENTED = CLASSES | FUNCTIONS
# Users do not construct the result types, which are dataclasses, or the warning.
CALLED = FUNCTIONS | {
    name: cls
    for name, cls in CLASSES.items()
    if not dataclasses.is_dataclass(cls) and cls is not gf.GlassfitWarning
}


def sections(thing):
    """Split an object's own docstring by heading. The site does not show an inherited one."""
    summary, *rest = HEADING.split(inspect.cleandoc(thing.__doc__ or ""))
    return {"Summary": summary.strip(), **dict(zip(rest[::2], rest[1::2], strict=True))}


def entries(section):
    """Return each name in a Parameters or Attributes section, with its type and description."""
    found = {}
    for entry in filter(None, re.split(r"\n(?=\S)", section.strip())):
        header, _, description = entry.partition("\n")
        names, _, kind = header.partition(" : ")
        found |= {name.strip("* "): (kind, description.strip()) for name in names.split(",")}
    return found


def parameter_problems(thing):
    """List how a Parameters section disagrees with the signature."""
    documented = entries(sections(thing).get("Parameters", ""))
    parameters = {n: p for n, p in inspect.signature(thing).parameters.items() if n != "self"}
    problems = [f"{name} is not a parameter" for name in documented if name not in parameters]
    for name, parameter in parameters.items():
        kind, description = documented.get(name, ("", ""))
        stated = re.search(r", default=(.+)$", kind)
        if not description:
            problems.append(f"{name} is not described")
        elif parameter.default is parameter.empty:
            problems += [f"{name} has no default"] * bool(stated)
        elif not stated or repr(ast.literal_eval(stated[1])) != repr(parameter.default):
            problems.append(f"{name} needs default={parameter.default!r}")
    return problems


def test_the_checks_reach_functions_inherited_methods_and_results():
    assert {"load", "Estimator.explain", "Explanation.plot", "Diagnosis.plot"} <= set(FUNCTIONS)
    assert "Estimator.n_features_in_" in PROPERTIES


def test_a_wrong_parameters_section_is_found():
    def example(a, b, c=1, d=True, e="x", f=0.5):
        """Do nothing.

        Parameters
        ----------
        a : int, default=0
            Required.
        c : int, default=2
            Wrong.
        d : bool, default=1
            Equal, but of another type.
        e : str
            Unstated.
        f : float, default=0.50
            Right.
        g : int
            Removed.
        """

    assert parameter_problems(example) == [
        "g is not a parameter",
        "a has no default",
        "b is not described",
        "c needs default=1",
        "d needs default=True",
        "e needs default='x'",
    ]


@pytest.mark.parametrize("name", CALLED)
def test_the_parameters_and_defaults_match_the_signature(name):
    assert parameter_problems(CALLED[name]) == []


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_sections_are_there(name):
    found = sections(DOCUMENTED[name])
    wanted = ["Summary", *["Returns"] * (name in FUNCTIONS), "See Also", "Examples"]
    assert [heading for heading in wanted if not found.get(heading, "").strip()] == []
    examples = doctest.DocTestParser().get_examples(found["Examples"])
    assert any(example.want for example in examples), "no example shows a result"
    skipped = any(example.options.get(doctest.SKIP) for example in examples)
    assert not skipped or name in NEED_AN_OPTIONAL_PACKAGE, "the examples must run"
    assert not REST_ROLE.search(DOCUMENTED[name].__doc__), "the site renders Markdown"


@pytest.mark.parametrize("name", CLASSES)
def test_the_attributes_are_described(name):
    cls = CLASSES[name]
    documented = entries(sections(cls).get("Attributes", ""))
    described = {attribute for attribute, (_, description) in documented.items() if description}
    assert sorted(set(documented) - described) == []
    for attribute in member_names(cls):
        member = getattr(cls, attribute, None)
        if isinstance(member, property):
            assert member.__doc__, attribute
        elif not callable(member):
            assert attribute in described


@pytest.mark.parametrize("entry", registry.ENTRIES, ids=lambda entry: entry.class_name)
def test_an_estimator_has_one_chain_of_bases(entry):
    def is_ours(cls):
        return cls.__module__.startswith("glassfit.")

    chain = [cls for cls in entry.load().__mro__ if is_ours(cls)]
    assert chain[-1] is Estimator
    for cls, parent in itertools.pairwise(chain):
        # Only the bases in core add scikit-learn's RegressorMixin or ClassifierMixin.
        in_core = cls.__module__.startswith("glassfit.core.")
        assert [base for base in cls.__bases__ if is_ours(base) or not in_core] == [parent]

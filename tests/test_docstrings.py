"""Each public parameter and result is described where it is called."""

import dataclasses
import inspect
import pkgutil
import re

import pytest
from manual import PAGES

import tubule

LISTED = re.findall(r"auto(?:function|class):: (\S+)", PAGES["api"].read_text(encoding="utf-8"))
PUBLIC = {f"tubule.{name}": getattr(tubule, name) for name in tubule.__all__}
PUBLIC |= {name: pkgutil.resolve_name(name) for name in LISTED}
PUBLIC["tubule.Atlas.learn"] = tubule.Atlas.learn


def described(thing):
    """Return the names in a docstring's lists of parameters and attributes, and in those of its bases."""
    texts = [inspect.cleandoc(each.__doc__ or "") for each in getattr(thing, "__mro__", [thing])]
    lines = re.findall(
        r"^(\*{0,2}\w+(?:, \*{0,2}\w+)*)(?: : .*)?\n(?=    |\S|$)", "\n".join([*texts, ""]), re.M
    )
    return {name.lstrip("*") for line in lines for name in line.split(", ")}


def test_the_reading_of_docstrings_finds_only_what_is_listed():
    assert {"spacing", "names", "priority", "resample"} <= described(tubule.read_labels)
    assert "mm" not in described(tubule.read_labels)


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if not inspect.isclass(thing)])
def test_a_function_describes_its_parameters_and_its_result(name):
    function = PUBLIC[name]
    signature = inspect.signature(function)
    assert set(signature.parameters) - described(function) == set()
    assert signature.return_annotation in (None, "None") or "\nReturns\n" in inspect.getdoc(function)


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if inspect.isclass(thing)])
def test_a_class_describes_what_it_is_made_from(name):
    kind = PUBLIC[name]
    if issubclass(kind, Exception):
        fields = []
    elif dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind) if field.repr]
    else:
        fields = list(inspect.signature(kind).parameters)
    assert {field for field in fields if not field.startswith("_")} - described(kind) == set()

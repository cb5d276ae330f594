"""A program that was written against a release keeps working."""

import re
from pathlib import Path

import pytest

from kop.config.settings import SPECS
from kop.config.spelling import fold
from tests.compatibility.public_names import breaches, gather, read_list

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def present():
    return gather()


def test_no_public_name_has_gone_or_changed(present):
    assert breaches(read_list(), present) == []


def test_the_list_has_every_public_name(present):
    assert present == read_list(), "Add what is new, and so freeze it: python -m tests.compatibility.public_names"


def test_a_settings_attribute_is_its_key_in_snake_case():
    assert [fold(attribute) for attribute in SPECS] == [fold(each.key) for each in SPECS.values()]


def test_the_manual_imports_only_public_names():
    pages = "".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    lines = re.findall(r"^from (kop[\w.]*) import (.+)", pages, re.M)
    imported = {f"python {module}.{name}" for module, names in lines for name in names.split(", ")}
    assert imported and imported <= read_list().keys()


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)", True),
        ("(a, *, b)", "(a=0, b=1)", True),
        ("(a, b=1)", "(a)", False),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, c=0, b=1)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b=1)", "(a, b=1, *, c)", False),
        ("(a)", "(renamed)", False),
        ("(a)", "(a, /)", False),
        ("(a)", "async (a)", False),
        ("(**settings)", "()", False),
        ("<1> !<1> --json", "<1> --json --more=", True),
        ("--set=", "--set", False),
        ("--json", "--json --more= !--more", False),
        ("counter{topic}", "counter{topic,partition}", False),
        ("", None, False),
    ],
)
def test_which_changes_keep_a_name(old, new, is_kept):
    assert (breaches({"name": old}, {} if new is None else {"name": new}) == []) == is_kept

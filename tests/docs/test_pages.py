"""What the manual points to or names exists: pages, headings, files, tests, commands, options and make targets."""

import os
import re
import shlex
import tomllib
from collections import Counter
from functools import cache

import click
import pytest

from kop.cli import broker, main
from kop.protocol.kafka.table import APIS
from tests.support.manual import PAGES, ROOT, examples, inline, tokens

PROGRAMS = {"kop": main.command, "kop-broker": broker.command}
OTHER_PROGRAMS_OPTIONS = {"--directory", "--port-offset", "--quick"}  # Of make cluster and the benchmarks.
MAKE_TARGETS = set(re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text().replace("\\\n", ""), re.M)[1].split())
each_page = pytest.mark.parametrize("page", PAGES)


@cache
def anchors(page):
    """As GitHub makes them."""
    seen, found = Counter(), set()
    for opening, title in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            slug = re.sub(r"[^\w -]", "", "".join(each.content for each in title.children).lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def links(page):
    given = [each.attrs["href"] for each in inline(page, "link_open")]
    given += [each.attrs["src"] for each in inline(page, "image")]
    return [each.partition("#")[::2] for each in given if not each.startswith("https://")]


def code_spans(page):
    return [each.content for each in inline(page, "code_inline")]


def shell_commands(page):
    return [command for each in examples(page) if each.language in ("sh", "") for command in each.commands]


def commands_below(command):
    yield command
    for child in getattr(command, "commands", {}).values():
        yield from commands_below(child)


def options_of(*commands):
    return {"--help", *(name for command in commands for each in command.params for name in each.opts)}


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for name, anchor in links(page):
        target = PAGES[page].parent / (name or page)
        if not target.exists() or (anchor and anchor not in anchors(target.name)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page}" for page in PAGES if page != "README.md"} <= {name for name, _ in links("README.md")}


@each_page
def test_the_files_and_tests_that_are_named_exist(page):
    rooms = "|".join(path.name for path in (ROOT / "src/kop").iterdir() if path.is_dir())
    missing = []
    for span in code_spans(page):
        name, _, test = span.partition("::")
        if re.fullmatch(r"(tests|benchmarks|deploy|conf|src|\.ci)/[\w./-]*", name):
            path = ROOT / name
        elif re.fullmatch(rf"({rooms})/[\w/]*(/|\.py|\.proto)", name):
            path = ROOT / "src/kop" / name
        else:
            continue
        if not path.exists() or (test and f"def {test}(" not in path.read_text()):
            missing.append(span)
    assert missing == []


@each_page
def test_the_commands_that_are_named_exist_and_take_their_options(page):
    for text in code_spans(page) + shell_commands(page):
        for program, rest in re.findall(r"(?:^|[\s(])(kop|kop-broker) (?!kop |deploy/)([^|&)]*)", text):
            command, words = PROGRAMS[program], shlex.split(rest)
            while isinstance(command, click.Group) and words and re.fullmatch("[a-z][a-z-]*", words[0]):
                assert words[0] in command.commands, text
                command = command.commands[words.pop(0)]
            given = {word.partition("=")[0] for word in words if re.match("--?[a-zA-Z]", word)}
            assert given <= options_of(*commands_below(command)), text


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"performance.md", "reliability.md", "development.md"}))
def test_the_options_that_are_named_alone_exist(page):
    known = options_of(*commands_below(main.command), broker.command) | OTHER_PROGRAMS_OPTIONS
    assert {span.split()[0] for span in code_spans(page) if re.match("--[a-z]", span)} - known == set()


def test_every_option_is_in_the_manual():
    text = "".join(path.read_text() for path in PAGES.values())
    options = {name for name in options_of(*commands_below(main.command), broker.command) if name.startswith("--")}
    assert options - set(re.findall(r"--[a-z-]+", text)) == set()


@each_page
def test_the_make_targets_and_the_extras_that_are_named_exist(page):
    text = "\n".join(code_spans(page) + shell_commands(page))
    assert set(re.findall(r"^make ([a-z-]+)", text, re.M)) <= MAKE_TARGETS
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name for each in re.findall(r"(?:kop|['\"]\.)\[([\w,]+)\]", text) for name in each.split(",")} <= set(
        extras
    )


def test_every_make_target_is_in_its_help_and_in_the_manual():
    wanted = MAKE_TARGETS - {"help", "java"}
    assert wanted - set(re.findall(r"@echo 'make ([a-z-]+)", (ROOT / "Makefile").read_text())) == set()
    named = "\n".join(code_spans("development.md") + shell_commands("README.md"))
    assert wanted - set(re.findall(r"^make ([a-z-]+)", named, re.M)) == set()


def test_the_api_table_is_the_one_that_is_served():
    """UPDATE_DOCS=1 rewrites it."""
    page = PAGES["compatibility.md"]
    apis = sorted((api.messages.key, api.messages.name, api.versions[0], api.versions[-1]) for api in APIS)
    rows = "".join("| {} | {} | {}-{} |\n".format(*api) for api in apis)
    table = f"<!-- BEGIN apis -->\n| Key | API | Versions |\n|---|---|---|\n{rows}<!-- END apis -->"
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(re.sub("<!-- BEGIN apis -->.*<!-- END apis -->", table, page.read_text(), flags=re.S))
    assert table in page.read_text()

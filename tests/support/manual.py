"""The README and the pages under docs/, as tests read them.

A test takes a block of code from its page with `example("cli.md", "some text that only this block has")`, and runs it,
usually as a `Newcomer`. Write both arguments as plain strings: tests/docs/test_coverage.py looks for such calls in
every test, and fails for a block that none takes.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


class Example(NamedTuple):
    page: str
    line: int
    language: str
    """Empty for an indented block."""
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"

    @property
    def commands(self) -> list[str]:
        """Of a shell block: one for each line, with continued lines joined and comments left out."""
        lines = (re.sub(r"(^|\s)#\s.*", "", line).strip() for line in self.text.replace("\\\n", " ").splitlines())
        return [line for line in lines if line]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Of a properties block, in which a key may repeat."""
        return [line.partition("=")[::2] for line in self.text.splitlines() if line and not line.startswith("#")]


@cache
def tokens(page: str) -> list[Token]:
    return MarkdownIt("commonmark").enable("table").parse(PAGES[page].read_text())


def examples(page: str) -> list[Example]:
    blocks = (token for token in tokens(page) if token.type in ("fence", "code_block"))
    return [Example(page, block.map[0] + 1, block.info, block.content) for block in blocks]


def example(page: str, containing: str) -> Example:
    found = [each for each in examples(page) if containing in each.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {containing!r}"
    return found[0]


def inline(page: str, kind: str) -> list[Token]:
    """What the page's sentences and tables hold of one kind, such as `code_inline` or `link_open`."""
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]

"""Puts figures into the docs, between markers that name the make target which writes them."""

from pathlib import Path

END_MARKER = "<!-- END results -->"


def begin_marker(target: str) -> str:
    return f"<!-- BEGIN results: written by `make {target}` -->"


def with_results(page: str, target: str, results: str) -> str:
    """The page with `results` in place of whatever stands between the target's markers."""
    before, begin, rest = page.partition(begin_marker(target))
    _, end, after = rest.partition(END_MARKER)
    if not end:
        raise ValueError(f"the page needs {begin_marker(target)!r} and then {END_MARKER!r}")
    return f"{before}{begin}\n{results.rstrip()}\n{end}{after}"


def write_results(path: Path, target: str, results: str) -> None:
    path.write_text(with_results(path.read_text(encoding="utf-8"), target, results), encoding="utf-8")

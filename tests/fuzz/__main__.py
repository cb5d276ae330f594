"""Fuzzes the parsers with atheris: interpreted, then compiled, and then compares the two."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kop
from benchmarks.pages import write_results
from tests.fuzz.table import TARGETS
from tests.fuzz.target import described

STEPS = ("interpreted", "compiled", "compared")

_ROOT = Path(__file__).parents[2]
_WORK = _ROOT / "build" / "fuzz"
_PAGE = _ROOT / "docs" / "reliability.md"


def _options():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help="names from tests/fuzz/table.py; all if none is given")
    parser.add_argument("--seconds", type=float, default=9, help="of CPU for each target; compiled, it gets half")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes run at once")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one target on one input")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown)!r}; use {', '.join(TARGETS)}")
    if options.replay and len(options.targets) != 1:
        parser.error("--replay needs one target")
    return options


def _run_steps(names, seconds):
    """Returns whether they found nothing."""
    is_clean = True
    for step in STEPS:
        names = [name for name in names if step != "compared" or (_WORK / name / "compiled.json").exists()]
        environment = os.environ | {"PYTHONHASHSEED": "0"}  # So that sets print alike in two processes.
        if step != "compiled":
            environment["PYTHONPATH"] = str(_WORK / "source")
        share = seconds if step == "interpreted" else seconds / 2
        command = [sys.executable, "-m", "tests.fuzz.worker", step, str(share), _WORK, *names]
        with open(_WORK / "workers.log", "ab") as log:
            is_clean &= subprocess.run(command, cwd=_ROOT, env=environment, stderr=log).returncode == 0
    return is_clean


def table(counts, seconds):
    """`counts` has, by target and step, how many inputs were run and how many of them parsed."""
    lines = [
        f"Each target had {seconds:g} s of CPU interpreted and {seconds / 2:g} s compiled, and there was no finding.",
        "",
        "| Target | Inputs, interpreted | Inputs, compiled | Compared | Share that parsed |",
        "|---|--:|--:|--:|--:|",
    ]
    totals = [[sum(column) for column in zip(*step, strict=True)] for step in zip(*counts.values(), strict=True)]
    for name, steps in [*((f"`{name}`", steps) for name, steps in counts.items()), ("All", totals)]:
        inputs, parsed = map(sum, zip(*steps[:2], strict=True))
        lines.append(f"| {name} | {' | '.join(f'{count:,}' for count, _ in steps)} | {parsed / inputs:.1%} |")
    return "\n".join(lines) + "\n"


def main():
    options = _options()
    names = options.targets or list(TARGETS)
    if options.replay:
        print(described(TARGETS[names[0]].outcome(options.replay.read_bytes())))
        return
    shutil.rmtree(_WORK / "source", ignore_errors=True)
    shutil.copytree(Path(kop.__file__).parent, _WORK / "source" / "kop", ignore=shutil.ignore_patterns("*.so"))
    for stale in (path for name in names for step in STEPS for path in (_WORK / name).glob(f"{step}.*")):
        stale.unlink()
    shares = [names[job :: options.jobs] for job in range(min(options.jobs, len(names)))]
    with ThreadPoolExecutor(len(shares)) as pool:
        if not all(list(pool.map(lambda share: _run_steps(share, options.seconds), shares))):
            sys.exit(f"The run is not clean. If no finding is named above, see {_WORK / 'workers.log'}.")
    counts = {name: [json.loads((_WORK / name / f"{step}.json").read_text()) for step in STEPS] for name in names}
    print(results := table(counts, options.seconds))
    if not options.targets:
        write_results(_PAGE, "fuzz", results)


if __name__ == "__main__":
    main()

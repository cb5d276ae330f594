"""Runs many seeds of the simulation, or replays one: `make simulate`."""

import datetime
import os
import signal
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.pages import write_results
from tests.support.simulation.run import SimulationError, simulate
from tests.support.simulation.tally import FAULTS, OPERATIONS, OTHER_FAULTS, never_happened

FULL_RUN_SEEDS = 10_000
PAGE = Path(__file__).parents[3] / "docs" / "reliability.md"
_PROGRESS_SEEDS = 250


def parse_arguments(arguments):
    parser = ArgumentParser(
        prog="python -m tests.support.simulation",
        description="Run the broker on a simulated disk. A full, clean run writes its totals to docs/reliability.md.",
        epilog="Exits with 1 if a seed fails, or if an operation or a fault never happens.",
    )
    parser.add_argument("--seeds", type=int, default=FULL_RUN_SEEDS, help="how many (default: %(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the seed to start or go on from (default: 0)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes (default: one for each core)")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print every step of this seed")
    options = parser.parse_args(arguments)
    if options.seeds < 1 or options.jobs < 1:
        parser.error("--seeds and --jobs must be 1 or more")
    return options


def replay(seed):
    try:
        print(*simulate(seed).trace, sep="\n")
    except SimulationError as error:
        print(*error.trace, sep="\n", flush=True)
        raise


def run_one(seed):
    """Returns the counts, and the problem if there was one."""
    try:
        return simulate(seed).counts, None
    except SimulationError as error:
        return Counter(), error.summary


def run_all(seeds, jobs):
    """Returns the totals, the seeds that failed, and those that an interrupt has left."""
    totals, failed, left = Counter(), [], seeds
    with suppress(KeyboardInterrupt), _mapper(jobs) as map_seeds:
        for seed, (counts, problem) in zip(seeds, map_seeds(run_one, seeds), strict=True):
            totals += counts
            left = left[1:]
            if problem is not None:
                failed.append(seed)
                print(problem, flush=True)
            if (seed + 1) % _PROGRESS_SEEDS == 0:
                print(f"Done up to seed {seed}; {len(failed)} failed.", file=sys.stderr, flush=True)
    return totals, failed, left


@contextmanager
def _mapper(jobs):
    if jobs == 1:
        yield map
        return
    pool = ProcessPoolExecutor(jobs, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def table(totals):
    rows = [
        ["Operation", "Finished", *(fault.capitalize() for fault in FAULTS)],
        ["---"] + ["---:"] * (len(FAULTS) + 1),
    ]
    for each in OPERATIONS:
        rows.append([each.capitalize(), f"{totals[each]:,}", *(f"{totals[each, fault]:,}" for fault in FAULTS)])
    rows.append(["At any time", "", *(f"{totals[fault]:,}" for fault in FAULTS)])
    others = "; ".join(f"{fault}, {totals[fault]:,}" for fault in OTHER_FAULTS)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\nOther faults: {others}.\n"


def main(arguments):
    options = parse_arguments(arguments)
    if options.replay is not None:
        replay(options.replay)
        return 0
    seeds, started_s = range(options.first, options.first + options.seeds), time.monotonic()
    totals, failed, left = run_all(seeds, options.jobs)
    print(f"\n{table(totals)}")
    print(f"{len(seeds) - len(left):,} seeds took {time.monotonic() - started_s:,.0f} s. Failed: {failed or 'none'}.")
    if failed:
        print(f"Replay one with: make simulate ARGS='--replay {failed[0]}'")
    if left:
        print(f"Interrupted. Go on with: make simulate ARGS='--first {left[0]} --seeds {len(left)}'")
    if missing := never_happened(totals):
        print(f"Never happened: {', '.join(missing)}.")
    if failed or left or missing:
        return 1
    if len(seeds) >= FULL_RUN_SEEDS:
        results = f"On {datetime.date.today()}, the seeds {seeds[0]:,} to {seeds[-1]:,} all passed.\n\n{table(totals)}"
        write_results(PAGE, "simulate", results)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

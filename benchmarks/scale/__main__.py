"""The command line: `python -m benchmarks.scale`."""

import datetime
import signal
import sys
from argparse import ArgumentParser, Namespace

from benchmarks import load_generator, machine
from benchmarks.load_generator import REPOSITORY, BenchmarkError
from benchmarks.pages import write_results
from benchmarks.rounds import log
from benchmarks.scale.growth import Outcome, table
from benchmarks.scale.jobs import GROWTH, JOBS, Job
from benchmarks.scale.trial import Cost, trial_of

PAGE = REPOSITORY / "docs" / "reliability.md"

_IDLE_S = 10
_QUICK_SHRINKS_BY = 50


def parse_arguments(arguments: list[str]) -> Namespace:
    names = [job.name for job in JOBS]
    parser = ArgumentParser(
        prog="python -m benchmarks.scale",
        description="Run each job at two sizes. A full run needs 11 GB of disk, and rewrites docs/reliability.md.",
        epilog="Exits with 1 if a figure grows past its bound, and with 2 if it could not measure.",
    )
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="JOB", help=", ".join(names))
    parser.add_argument("--quick", action="store_true", help="check that everything runs: tiny sizes, no verdict")
    return parser.parse_args(arguments)


def costs_of(job: Job, size: int, idle_s: float) -> dict[str, Cost]:
    log(f"{size:,} {job.unit}")
    with trial_of(size, job.open_files) as trial:
        job.run(trial, idle_s)
    return trial.costs


def outcome_of(job: Job, quick: bool) -> Outcome:
    shrink = _QUICK_SHRINKS_BY if quick else 1
    size, idle_s = job.usual_size // shrink, _IDLE_S / shrink
    return Outcome(job, size, costs_of(job, size, idle_s), costs_of(job, GROWTH * size, idle_s))


def main(arguments: list[str]) -> int:
    options = parse_arguments(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the broker and its data are cleaned up.
    try:
        load_generator.build()
        outcomes = [outcome_of(job, options.quick) for job in JOBS if job.name in options.only]
    except (BenchmarkError, RuntimeError, TimeoutError) as error:  # The last two: the broker did not start or stop.
        log("\n".join([f"error: {error}", *getattr(error, "__notes__", [])]))
        return 2
    results = f"Measured on {datetime.date.today()}: {machine.describe_hardware()}.\n\n{table(outcomes)}"
    print(results, flush=True)
    if options.quick:
        log("The figures of a quick run mean nothing, and do not decide its exit status.")
        return 0
    if len(outcomes) == len(JOBS):
        write_results(PAGE, "bench-scale", results)
    excesses = [line for outcome in outcomes for line in outcome.excesses()]
    for line in excesses:
        log(line)
    return 1 if excesses else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

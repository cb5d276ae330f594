"""The command line: `python -m benchmarks`."""

import datetime
import signal
import sys
from argparse import ArgumentParser, Namespace

from benchmarks import machine, report
from benchmarks.brokers import KAFKA, KOP
from benchmarks.comparison import Plan, compare
from benchmarks.load_generator import REPOSITORY, BenchmarkError
from benchmarks.results import Results
from benchmarks.rounds import log
from benchmarks.rows import ROWS

SAVED_RUN = REPOSITORY / "build" / "bench.json"
FULL_RUN_ROUNDS = 3


def parse_arguments(arguments: list[str]) -> Namespace:
    names = [row.name for row in ROWS]
    parser = ArgumentParser(
        prog="python -m benchmarks",
        description="Measure kop beside Apache Kafka. A full run rewrites the results in the docs and the README.",
        epilog="Exits with 1 if a row is below its floor, and with 2 if it could not measure.",
    )
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="ROW", help=", ".join(names))
    parser.add_argument("--rounds", type=int, help=f"measured rounds for each broker (default: {FULL_RUN_ROUNDS})")
    parser.add_argument("--broker", choices=[KOP, KAFKA], help="run this broker alone, for profiling")
    parser.add_argument("--quick", action="store_true", help="check that everything runs: tiny rounds, no verdict")
    parser.add_argument(
        "--render", action="store_true", help="measure nothing: rewrite the pages from the last full run"
    )
    options = parser.parse_args(arguments)
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return options


def plan_for(options: Namespace) -> Plan:
    return Plan(
        rows=[row for row in ROWS if row.name in options.only],
        brokers=[options.broker] if options.broker else [KAFKA, KOP],
        rounds=options.rounds or (1 if options.quick else FULL_RUN_ROUNDS),
        quick=options.quick,
    )


def is_full_run(plan: Plan) -> bool:
    return len(plan.rows) == len(ROWS) and len(plan.brokers) == 2 and plan.rounds >= FULL_RUN_ROUNDS and not plan.quick


def measure(plan: Plan) -> Results:
    outcomes = compare(plan)
    conditions = (
        f"Measured on {datetime.date.today()}: {machine.describe_hardware()}. Rounds per figure: {plan.rounds}."
    )
    return Results(conditions, outcomes)


def main(arguments: list[str]) -> int:
    options = parse_arguments(arguments)
    plan = plan_for(options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that brokers and their data are cleaned up.
    try:
        results = Results.load(SAVED_RUN) if options.render else measure(plan)
    except (BenchmarkError, RuntimeError, TimeoutError) as error:  # The last two: a broker did not start or stop.
        log("\n".join([f"error: {error}", *getattr(error, "__notes__", [])]))
        return 2
    print(f"{results.conditions}\n\n{report.table(results.outcomes)}", flush=True)
    if options.render:
        results.publish(REPOSITORY)
    elif plan.quick:
        log("The figures of a quick run mean nothing, and do not decide its exit status.")
        return 0
    elif is_full_run(plan):
        results.save(SAVED_RUN)
        results.publish(REPOSITORY)
    missed = [outcome.row.name for outcome in results.outcomes if outcome.missed]
    if missed:
        log(f"Below the floor: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

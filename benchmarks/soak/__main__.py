"""The command line: `python -m benchmarks.soak`."""

import datetime
import os
import signal
import sys
import tempfile
import time
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from confluent_kafka import KafkaException

from benchmarks import machine
from benchmarks.pages import write_results
from benchmarks.soak import clients, sampling, stream, transactions
from benchmarks.soak.churn import Churn
from benchmarks.soak.compacted import Compacted
from benchmarks.soak.judgement import Finding, Sample, judge, table
from benchmarks.soak.records import SoakError
from benchmarks.soak.run import Plan, Run
from benchmarks.soak.subscriptions import Subscriptions
from tests.support.kop_process import KopProcess
from tests.support.peers import PEERS_DIRECTORY

PAGE = Path(__file__).resolve().parents[2] / "docs" / "reliability.md"
_SAMPLE_INTERVAL_S = 1
_SAMPLES_PER_LINE = 30


def broker_settings(plan: Plan) -> dict[str, object]:
    """Durability and limits are the defaults. Only what would take longer than the run is made shorter."""
    horizon_ms = int(plan.horizon_s * 1000)
    return {
        "messagingProtocols": "kafka,pulsar",
        "producerIdExpirationMs": horizon_ms,
        "kafkaTransactionalIdExpirationMs": horizon_ms,
        "offsetsRetentionMinutes": plan.horizon_s / 60,
        "offsetsRetentionCheckIntervalMs": horizon_ms // 10,
        "brokerDeduplicationProducerInactivityTimeoutMinutes": plan.horizon_s / 60,
        "groupInitialRebalanceDelayMs": 0,
        "groupConsumerHeartbeatIntervalMs": 500,
    }


def soak(plan: Plan) -> tuple[list[Finding], list[str]]:
    """Returns the findings, and what went wrong besides."""
    cpus = sorted(os.sched_getaffinity(0))
    PEERS_DIRECTORY.mkdir(exist_ok=True)
    # The system's temporary directory may be in memory, where a sync is free and no read is cold.
    with tempfile.TemporaryDirectory(prefix="soak-", dir=PEERS_DIRECTORY) as directory:
        with KopProcess(directory, broker_settings(plan), cpus[0]) as broker:
            os.sched_setaffinity(0, cpus[1:] or cpus)
            run = Run(plan, broker)
            samples = _load(run)
        complaints = [line for line in broker.log.splitlines() if " INFO " not in line]
    if complaints:
        run.fail("\n".join(["the broker's log has more than information:", *complaints[:40]]))
    return judge(plan, samples, run.counts), run.failures


def _load(run: Run) -> list[Sample]:
    broker, began = run.broker, time.monotonic()
    samples = [sampling.sample(broker, began)]  # The first scrape starts the broker's watch on its loop.
    reads_before = sampling.device_reads(broker.pid)
    try:
        for activity in (stream.Stream, transactions.Transactions, Compacted, Subscriptions, Churn):
            activity(run).start()
        while samples[-1].at_s < run.plan.seconds and not run.time_is_up.wait(_SAMPLE_INTERVAL_S):
            samples.append(sampling.sample(broker, began))
            if len(samples) % _SAMPLES_PER_LINE == 0:
                print(_progress(samples[-1]), file=sys.stderr, flush=True)
        run.count("cold bytes", sampling.device_reads(broker.pid) - reads_before)
        run.count("deleted by size", clients.start_offset(run, stream.TOPIC))
        run.count("deleted by time", clients.start_offset(run, transactions.TOPIC))
    except (SoakError, KafkaException, OSError) as error:
        run.fail(f"the broker does not answer: {error!r}")
    except KeyboardInterrupt:
        run.fail("the run was interrupted")
    run.finish()
    return samples


def _progress(sample: Sample) -> str:
    return (
        f"{sample.at_s:5.0f} s: {sample.memory / 1e6:.1f} MB of memory, {sample.descriptors} descriptors, "
        f"{sample.disk / 1e6:,.0f} MB on disk, recent stalls up to {sample.stall_s * 1000:.0f} ms"
    )


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ArgumentTypeError("it must be more than 0")
    return float(text)


def main(arguments: list[str]) -> int:
    parser = ArgumentParser(
        prog="python -m benchmarks.soak",
        description="Soak a broker in a mixed load. A run with the defaults rewrites its table in docs/reliability.md.",
        epilog="Exits with 1 if a rule is not met, or a client has read or been told something wrong.",
    )
    full = Plan()
    parser.add_argument("--minutes", type=_positive, default=full.minutes, help="default: %(default)s")
    parser.add_argument(
        "--rate", type=_positive, default=full.megabytes_per_second, help="in MB a second; default: %(default)s"
    )
    options = parser.parse_args(arguments)
    plan = Plan(options.minutes, options.rate)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the broker and its data are cleaned up.
    findings, failures = soak(plan)
    results = f"Measured on {datetime.date.today()}: {machine.describe_hardware()}.\n\n{table(findings)}\n"
    print(results, *(f"error: {failure}" for failure in failures), sep="\n", flush=True)
    if plan == full and not failures:
        write_results(PAGE, "soak", results)
    return 0 if not failures and all(finding.is_met for finding in findings) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Runs a workload on running brokers: one round, the warm-up, and the alternating rounds that count."""

import os
import sys
import time
import uuid
from dataclasses import replace

from benchmarks import machine
from benchmarks.brokers import Contender
from benchmarks.load_generator import BenchmarkError, LoadGenerator, LoadResult
from benchmarks.report import describe
from benchmarks.rows import STEADY_JIT_SHARE, Figure, Load, Pair, Reading, Readings, Workload

STEADY_GAIN = 1.1
SETTLE_LIMIT_SECONDS = 30


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def log_readings(label: str, readings: Readings) -> None:
    log(f"{label}: " + "; ".join(f"{figure.value} {describe(figure, value)}" for figure, value in readings.items()))


def run_round(broker: Contender, workload: Workload, label: str) -> Readings:
    """Create a topic, fill it, read it back and delete it."""
    topic = f"{workload.name}-{uuid.uuid4().hex[:8]}"
    load = LoadGenerator(broker.process.bootstrap_servers, broker.pid, topic, workload.partitions)
    load.run("create", *(f"-config={config}" for config in broker.topic_configs(workload.pair)))
    os.sync()
    copies = 1 if workload.pair is Pair.UNSYNCED else 2  # A journal holds the second.
    machine.touch_page_cache(broker.process.directory, int(1.1 * copies * workload.records * workload.value_bytes))

    started, jit_before = time.monotonic(), machine.jit_seconds(broker.pid)
    readings = _measure(load, workload)
    jit_share = (machine.jit_seconds(broker.pid) - jit_before) / (time.monotonic() - started)

    load.run("delete")
    settle(broker)
    jit = f", JIT {jit_share:.0%}" if broker.has_jit else ""
    log_readings(f"{workload.name}, {broker.name}, {label}{jit}", readings)
    return {figure: replace(reading, jit_busy=jit_share) for figure, reading in readings.items()}


def _measure(load: LoadGenerator, workload: Workload) -> Readings:
    result = load.measure(workload.load.value, *_flags(workload, workload.records))
    if workload.load is Load.PRODUCE_THEN_READ:
        return _with_reading_back(load, workload, result)
    if workload.load is Load.ONE_AT_A_TIME:
        return {Figure.P99: Reading(result.p99_seconds)}
    return {Figure.RATE: _rate(result)}


def _flags(workload: Workload, records: int) -> list[str]:
    return [
        f"-records={records}",
        f"-value-bytes={workload.value_bytes}",
        f"-stop-after={workload.max_seconds}s",
        f"-batch-bytes={workload.batch_bytes}",
        f"-linger={workload.linger_ms}ms",
        f"-lz4={workload.lz4}",
        f"-clients={workload.clients}",
    ]


def _with_reading_back(load: LoadGenerator, workload: Workload, produced: LoadResult) -> Readings:
    read = load.measure("consume", *_flags(workload, produced.records))
    # Work too short for the kernel to count is charged one tick, so that a ratio always exists.
    cpu_seconds = max(produced.broker_cpu_seconds, machine.TICK_SECONDS)
    return {
        Figure.PRODUCE_RATE: _rate(produced),
        Figure.PRODUCE_CPU: Reading(cpu_seconds / produced.records),
        Figure.READ_RATE: _rate(read),
    }


def _rate(result: LoadResult) -> Reading:
    seconds = result.seconds
    return Reading(result.records / seconds, result.broker_cpu_seconds / seconds, result.client_cpu_seconds / seconds)


def settle(broker: Contender) -> None:
    """Wait until the broker has finished deleting and compiling, since the next round shares its core and disk."""
    deadline = time.monotonic() + SETTLE_LIMIT_SECONDS
    while time.monotonic() < deadline:
        before = machine.cpu_seconds(broker.pid)
        time.sleep(0.2)
        quiet = machine.cpu_seconds(broker.pid) - before < 2.5 * machine.TICK_SECONDS
        if quiet and not broker.is_deleting():
            return
    raise BenchmarkError(f"{broker.name} is still busy after {SETTLE_LIMIT_SECONDS} s without load")


def is_steady(rounds: list[Readings]) -> bool:
    """Whether in the last round the JIT compiler was nearly idle, and no figure clearly beat all earlier ones."""
    *earlier, last = rounds
    if not earlier:
        return False
    for figure, reading in last.items():
        values = [each[figure].value for each in earlier]
        gain = reading.value / max(values) if figure.is_rate else min(values) / reading.value
        if gain > STEADY_GAIN or reading.jit_busy > STEADY_JIT_SHARE:
            return False
    return True


def warm_up(broker: Contender, workload: Workload) -> None:
    """Meanwhile a JIT compiler runs on the load's core, where it does not queue behind the broker's many threads."""
    deadline = time.monotonic() + workload.warm_up_seconds
    machine.pin_jit(broker.pid, os.sched_getaffinity(0))
    rounds = [run_round(broker, workload, "warm-up")]
    while broker.has_jit and not is_steady(rounds):
        if time.monotonic() > deadline:
            log(f"warning: {broker.name} is not steady on {workload.name} after {len(rounds)} warm-up rounds")
            break
        rounds.append(run_round(broker, workload, "warm-up"))
    machine.pin_jit(broker.pid, os.sched_getaffinity(broker.pid))


def alternate(brokers: list[Contender], workload: Workload, rounds: int) -> dict[str, list[Readings]]:
    """Each broker's readings by its name. The brokers take turns to go first."""
    readings: dict[str, list[Readings]] = {broker.name: [] for broker in brokers}
    for index in range(rounds):
        for broker in reversed(brokers) if index % 2 else brokers:
            readings[broker.name].append(run_round(broker, workload, f"round {index + 1}"))
    return readings

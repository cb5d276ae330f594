"""`python -m benchmarks.quota`: is a tenant that floods held to its quota, while its neighbour keeps working?"""

import asyncio
import datetime
import os
import signal
import sys
import time
from argparse import ArgumentParser
from dataclasses import dataclass
from statistics import mean

from benchmarks import load_generator, machine
from benchmarks.brokers import KOP, prepared
from benchmarks.load_generator import REPOSITORY, BenchmarkError, LoadGenerator
from benchmarks.pages import write_results
from benchmarks.quota_flood import BATCH, Flood
from benchmarks.rounds import log
from kop.names import Namespace
from tests.support.client import Topic, unique_name
from tests.support.core import running_service
from tests.support.kop_process import KopProcess
from tests.support.quotas import FETCH, PRODUCE, alter, entry
from tests.support.secured import SUPER_USER, connect_as, secured_settings, token

PAGE = REPOSITORY / "docs" / "quotas.md"
QUOTA = 10_000_000
TOLERANCE = 0.1
LEAST_NEIGHBOUR_RATE = 0.5
"""As a share of its rate alone."""

_FLOODER, _NEIGHBOUR = Namespace("flooder", "apps"), Namespace("neighbour", "apps")
_APIS = {"Fetch": FETCH, "Produce": PRODUCE}
_SECONDS = 5
_SETTLING_SECONDS = 2


@dataclass(frozen=True)
class Neighbour:
    records_per_second: float
    p50_seconds: float
    p99_seconds: float


@dataclass(frozen=True)
class Outcome:
    api: str
    unlimited_rate: float
    held_rate: float
    beside: Neighbour
    alone: Neighbour

    @property
    def neighbour_share(self) -> float:
        return self.beside.records_per_second / self.alone.records_per_second

    @property
    def missed(self) -> bool:
        """A flood that stays near the quota without one would prove nothing."""
        is_held = abs(self.held_rate / QUOTA - 1) <= TOLERANCE and self.unlimited_rate >= 2 * QUOTA
        return not is_held or self.neighbour_share < LEAST_NEIGHBOUR_RATE


def table(outcomes: list[Outcome]) -> str:
    rows = [
        "| Flood | With no quota | With the quota | Of the quota | Neighbour's rate | Its p50 | Its p99 | Met |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for each in outcomes:
        rows.append(
            f"| {each.api} | {each.unlimited_rate / 1e6:.0f} MB/s | {each.held_rate / 1e6:.2f} MB/s "
            f"| {each.held_rate / QUOTA:.1%} | {each.neighbour_share:.2f} "
            f"| {each.beside.p50_seconds / each.alone.p50_seconds:.2f} "
            f"| {each.beside.p99_seconds / each.alone.p99_seconds:.2f} | {'no' if each.missed else 'yes'} |"
        )
    return "\n".join(rows)


def _measure_neighbour(broker: KopProcess, seconds: int = _SECONDS) -> Neighbour:
    login = [f"-user={_NEIGHBOUR}", f"-password=token:{token(_NEIGHBOUR.tenant)}"]
    work = ["-records=160000000", f"-stop-after={seconds}s", "-value-bytes=100", "-batch-bytes=1024"]
    results = []
    for command, flags in (("produce", work), ("latency", ["-records=1600000", *work[1:]])):
        generator = LoadGenerator(broker.bootstrap_servers, broker.pid, unique_name())
        generator.run("create", *login)
        results.append(generator.measure(command, *login, *flags))
        generator.run("delete", *login)
    rate, latency = results
    return Neighbour(rate.records / rate.seconds, latency.p50_seconds, latency.p99_seconds)


def _flood(broker: KopProcess, api: str, topic: Topic) -> tuple[float, float, Neighbour]:
    """The flood's rate with no quota and then with one, and how its neighbour does meanwhile."""
    flood = Flood(api, topic)
    with connect_as(broker.port, SUPER_USER) as admin, flood.running(broker.port, _FLOODER.tenant, str(_FLOODER)):
        mark = flood.mark()
        time.sleep(1)
        unlimited_rate = flood.rate_since(mark)
        if any(alter(admin, entry({"namespace": str(_FLOODER)}, {_APIS[api]: QUOTA}))):
            raise BenchmarkError("the broker refused the quota")
        time.sleep(_SETTLING_SECONDS)  # The burst that a quota allows is spent by then.
        mark = flood.mark()
        beside = _measure_neighbour(broker)
        return unlimited_rate, flood.rate_since(mark), beside


async def _create_tenants(broker: KopProcess) -> None:
    async with running_service(broker.data_directory, webServicePort="") as service:
        for namespace in (_FLOODER, _NEIGHBOUR):
            await service.tenants.create_tenant(namespace.tenant, admin_roles=[namespace.tenant])
            await service.tenants.create_namespace(namespace)


def measure() -> tuple[Neighbour, list[Outcome]]:
    load_generator.build()
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise BenchmarkError("the broker and the load need a core each")
    with prepared(KOP, cpus[0]) as contender:
        broker = contender.process
        assert isinstance(broker, KopProcess)
        asyncio.run(_create_tenants(broker))
        broker.settings |= secured_settings()
        broker.start()
        os.sched_setaffinity(0, {cpus[1]})
        with connect_as(broker.port, _FLOODER.tenant, str(_FLOODER)) as client:
            topic = client.create_topic()
            client.append(topic, BATCH)
        _measure_neighbour(broker, seconds=1)
        log("The neighbour alone")
        before, floods = _measure_neighbour(broker), {}
        for api in _APIS:
            log(f"A flood of {api}")
            floods[api] = _flood(broker, api, topic)
        log("The neighbour alone again")
        after = _measure_neighbour(broker)
    alone = Neighbour(*map(mean, zip(vars(before).values(), vars(after).values(), strict=True)))
    return alone, [Outcome(api, *figures, alone) for api, figures in floods.items()]


def main(arguments: list[str]) -> int:
    ArgumentParser(
        prog="python -m benchmarks.quota",
        description="Measure a flooding tenant and its neighbour, and rewrite the results in docs/quotas.md.",
        epilog="Exits with 1 on a miss, and with 2 if it could not measure.",
    ).parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the broker and its data are cleaned up.
    try:
        alone, outcomes = measure()
    except (BenchmarkError, RuntimeError, TimeoutError) as error:
        log("\n".join([f"error: {error}", *getattr(error, "__notes__", [])]))
        return 2
    results = (
        f"Measured on {datetime.date.today()}: {machine.describe_hardware()}.\n"
        f"Alone, the neighbour wrote {alone.records_per_second:,.0f} records a second, with a latency of "
        f"{alone.p50_seconds * 1000:.2f} ms at p50 and {alone.p99_seconds * 1000:.2f} ms at p99.\n\n{table(outcomes)}\n"
    )
    print(results, end="", flush=True)
    write_results(PAGE, "bench-quota", results)
    return 1 if any(outcome.missed for outcome in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

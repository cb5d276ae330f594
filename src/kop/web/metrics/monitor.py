"""What monitoring asks of a broker: its metrics as Prometheus text, and whether it is ready."""

import asyncio
from importlib.metadata import version

from kop.broker.group_progress import ShardState
from kop.broker.ownership.cluster import ClusterOwnership
from kop.broker.service import BrokerService
from kop.metrics import Metrics, OffloadMeter
from kop.records import COMPILED
from kop.web.metrics import catalog
from kop.web.metrics.groups import GroupSeries
from kop.web.metrics.loop_watch import LoopWatch
from kop.web.metrics.page import Page
from kop.web.metrics.subscriptions import SubscriptionSeries
from kop.web.metrics.topics import TopicSeries
from kop.web.turns import Turns

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Monitor:
    """Make one for each broker: it remembers which topics and groups have series of their own."""

    def __init__(self, service: BrokerService) -> None:
        self._service = service
        self._topics = TopicSeries(service)
        self._groups = GroupSeries(service)
        self._subscriptions = SubscriptionSeries(service)
        self._loop_watch = LoopWatch(service.clock)
        self._scraping = asyncio.Lock()
        self._version: str | None = None
        self._was_ready = False

    async def render(self) -> bytes:
        """One scrape runs at a time, and lets the loop run every few milliseconds."""
        self._loop_watch.start()
        async with self._scraping:
            self._version = self._version or await asyncio.to_thread(version, "kop")
            page, turns = Page(), Turns()
            page.add(catalog.BUILD, 1, self._version, str(COMPILED).lower())
            page.add_histogram(catalog.LOOP_DELAY, self._loop_watch.delays)
            page.add(catalog.LOOP_STALL, self._loop_watch.longest_stall_seconds)
            _write_requests(page, self._service.metrics)
            _write_storage(page, self._service.metrics)
            _write_offload(page, self._service.offloading.meter if self._service.offloading else OffloadMeter())
            _write_clients(page, self._service)
            _write_bundles(page, self._service)
            _write_links(page, self._service)
            await self._topics.write(page, turns)
            await self._groups.write(page, turns)
            await self._subscriptions.write(page, turns)
            return await page.text(turns)

    def close(self) -> None:
        self._loop_watch.stop()

    def why_not_ready(self) -> list[str]:
        """Empty once all that the broker started with has loaded, or has failed to. Anyone may be told the reasons.

        Nothing that one tenant does, nor a full disk or a damaged partition, makes the broker unready again: that
        would cut off every other tenant, and the very requests that free space. A cluster's lack of ZooKeeper or
        bookies does, while it lasts.
        """
        reasons = self._service.problems()
        if self._was_ready:
            return reasons
        if any(partition.loading is not None for partition in self._service.topics.partitions()):
            reasons.append("Partitions are still loading.")
        if any(ShardState.LOADING in source.shard_states() for source in self._service.group_sources):
            reasons.append("Groups and transactions are still loading.")
        self._was_ready = not reasons
        return reasons


def _write_requests(page: Page, metrics: Metrics) -> None:
    for (protocol, api), meter in sorted(metrics.apis.items()):
        page.add(catalog.REQUESTS, sum(meter.seconds.counts), protocol, api)
        page.add_histogram(catalog.REQUEST_SECONDS, meter.seconds, protocol, api)
        names = metrics.error_names.get(protocol, {})
        for code, count in sorted(meter.errors.items()):
            page.add(catalog.ERRORS, count, protocol, api, names.get(code, str(int(code))))
    page.add_histogram(catalog.PRODUCE_SECONDS, metrics.produce_queued, "queued")
    page.add_histogram(catalog.PRODUCE_SECONDS, metrics.produce_encode, "encode")
    page.add_histogram(catalog.PRODUCE_SECONDS, metrics.produce_publish, "publish")
    page.add_histogram(catalog.FETCH_SECONDS, metrics.fetch_wait, "wait")
    page.add_histogram(catalog.FETCH_SECONDS, metrics.fetch_read, "read")
    page.add_histogram(catalog.FETCH_SECONDS, metrics.fetch_encode, "encode")


def _write_storage(page: Page, metrics: Metrics) -> None:
    for file, histogram in metrics.store.syncs.items():
        page.add_histogram(catalog.SYNC_SECONDS, histogram, file)
    if (space := metrics.store.disk_space()) is not None:
        page.add(catalog.DISK_SIZE, space.size_bytes)
        page.add(catalog.DISK_FREE, space.free_bytes)
        page.add(catalog.DISK_RESERVE, space.reserve_bytes)


def _write_offload(page: Page, meter: OffloadMeter) -> None:
    page.add(catalog.OFFLOADED, meter.offloaded_bytes)
    page.add(catalog.OFFLOAD_STORED, meter.stored_bytes)
    page.add(catalog.OFFLOAD_PENDING, meter.pending_bytes)
    page.add(catalog.OFFLOAD_CLEANUPS, meter.pending_cleanups)
    for operation, count in meter.failures.items():
        page.add(catalog.OFFLOAD_FAILURES, count, operation)
    page.add(catalog.OFFLOAD_CACHE_READS, meter.cache_hits, "hit")
    page.add(catalog.OFFLOAD_CACHE_READS, meter.cache_misses, "miss")
    page.add(catalog.OFFLOAD_CACHE_SIZE, meter.cached_bytes)


def _write_links(page: Page, service: BrokerService) -> None:
    for name, summary in service.links.summaries.items():
        page.add(catalog.LINK_LAG, summary.lag, name)
        page.add(catalog.LINK_STOPPED, summary.stopped_partitions, name)
        page.add(catalog.LINK_FAILING, int(summary.is_failing), name)


def _write_bundles(page: Page, service: BrokerService) -> None:
    """A broker on its own has one bundle for each namespace, which never moves."""
    cluster = service.ownership if isinstance(service.ownership, ClusterOwnership) else None
    page.add(catalog.BROKERS, len(cluster.members) if cluster else 1)
    page.add(catalog.BUNDLES, cluster.bundles_owned if cluster else len(service.tenants.namespaces()))
    page.add(catalog.BUNDLE_MOVES, cluster.gained if cluster else 0, "in")
    page.add(catalog.BUNDLE_MOVES, cluster.lost if cluster else 0, "out")
    page.add(catalog.BUNDLE_SPLITS, cluster.splits if cluster else 0)


def _write_clients(page: Page, service: BrokerService) -> None:
    metrics = service.metrics
    for protocol, meter in metrics.connections.items():
        page.add(catalog.CONNECTIONS, meter.count_open(), protocol)
        page.add(catalog.ACCEPTED, meter.accepted, protocol)
        page.add(catalog.REFUSED, meter.refused, protocol)
    # A counter that starts at 0 lets `rate` see its first step.
    for protocol in dict.fromkeys([*metrics.connections, *metrics.failed_logins]):
        page.add(catalog.FAILED_LOGINS, metrics.failed_logins[protocol], protocol)
    for direction in ("produce", "fetch"):
        page.add(catalog.THROTTLES, metrics.throttles[direction], direction)
        page.add(catalog.THROTTLE_SECONDS, metrics.throttled_ms[direction] / 1000, direction)
    page.add(catalog.FULL_NAMESPACES, len(service.quotas.full_namespaces))
    if service.tls is not None:
        for certificate, expiry in service.tls.not_after.items():
            page.add(catalog.CERTIFICATE_EXPIRY, expiry, certificate)

"""Takes up, releases and drops this broker's partitions, as the table of bundles says."""

import asyncio
import logging
from array import array
from collections.abc import Callable, Iterator, Sequence

from kop.broker.ownership.bundles import Bundle, BundleTable, point_of
from kop.broker.ownership.contract import ReleaseHook
from kop.broker.ownership.members import Registration
from kop.broker.topics import Topic, Topics
from kop.errors import KopError
from kop.names import Namespace
from kop.partition.partition import Partition
from kop.system.clock import Clock
from kop.system.tasks import Tasks
from kop.system.worker import settle

log = logging.getLogger(__name__)

RELEASE_STEP_MS = 5000
"""How long a hand-over waits for its hooks, and then for the last writes. The next owner recovers what is cut off."""


class Holdings:
    def __init__(
        self,
        topics: Topics,
        registration: Registration,
        clock: Clock,
        hooks: Sequence[ReleaseHook],
        announce: Callable[[Topic, int], None],
        on_loaded: Callable[[], None],
        on_released: Callable[[], None],
    ) -> None:
        self.tasks = Tasks()
        self._topics = topics
        self._registration = registration
        self._clock = clock
        self._hooks = hooks
        self._announce = announce
        self._on_loaded = on_loaded
        self._on_released = on_released
        self._releasing: set[Partition] = set()
        self._carried_out: dict[tuple[Namespace, int], object] = {}
        self._points: dict[Topic, array[int]] = {}
        topics.deletion_listeners.append(self._forget)

    def __iter__(self) -> Iterator[tuple[Topic, int, Partition]]:
        for topic in self._topics:
            yield from ((topic, index, each) for index, each in enumerate(topic.partitions) if each.is_owned)

    def follow(self, table: BundleTable) -> set[tuple[Namespace, int]]:
        """Visits the bundles that have changed. Returns those, by start, where partitions are still being released."""
        token, busy = self._registration.token, set()
        orders = {(namespace, each.start): (token, each.end, each.owner, each.heir) for namespace, each in table}
        changed = {key for key, order in orders.items() if self._carried_out.get(key) != order}
        unchanged_namespaces = table.namespaces.keys() - {namespace for namespace, _ in changed}
        for topic in self._topics:
            namespace = topic.name.home
            for index, point in enumerate(() if namespace in unchanged_namespaces else self._points_of(topic)):
                bundle = table.holding(namespace, point)
                if bundle is None or (namespace, bundle.start) in changed:
                    self._follow_bundle(bundle, topic, index)
                    if bundle is not None and topic.partitions[index] in self._releasing:
                        busy.add((namespace, bundle.start))
        self._carried_out = {key: order for key, order in orders.items() if key not in busy}
        return busy

    def follow_one(self, table: BundleTable, topic: Topic, index: int) -> None:
        """For a new partition. The table is the one that was last followed."""
        self._follow_bundle(table.holding(topic.name.home, self._points_of(topic)[index]), topic, index)

    def _points_of(self, topic: Topic) -> Sequence[int]:
        points = self._points.setdefault(topic, array("L"))
        if len(points) < len(topic.partitions):
            points.extend(point_of(topic.name, index) for index in range(len(points), len(topic.partitions)))
        return points

    def _follow_bundle(self, bundle: Bundle | None, topic: Topic, index: int) -> None:
        partition, lease, token = topic.partitions[index], self._registration.lease, self._registration.token
        if bundle is None or lease is None or token is None or bundle.owner != token:
            self._drop(topic, index)
        elif partition in self._releasing:
            pass
        elif bundle.heir is None and not partition.is_owned:
            partition.take_up(lambda: lease.is_held, self._on_loaded)
            self._announce(topic, index)
        elif bundle.heir is not None and partition.is_owned:
            self._releasing.add(partition)
            self.tasks.start(self._release(topic, index))

    def drop_all(self) -> None:
        for topic, index, _ in list(self):
            self._drop(topic, index)

    def _forget(self, topic: Topic) -> None:
        self._points.pop(topic, None)

    def _drop(self, topic: Topic, index: int) -> None:
        if topic.partitions[index].is_owned:
            topic.partitions[index].drop()
            self._announce(topic, index)

    async def _release(self, topic: Topic, index: int) -> None:
        partition = topic.partitions[index]
        try:
            await self._within_a_step(self.tasks.start(self._run_hooks(topic, index)))
            if partition.is_owned:
                finishing = partition.release()
                self._announce(topic, index)
                if not await self._within_a_step(finishing) and self._topics.by_id(topic.id):
                    partition.drop()
        finally:
            self._releasing.discard(partition)
            self._on_released()

    async def _run_hooks(self, topic: Topic, index: int) -> None:
        partition = topic.partitions[index]
        for hook in self._hooks:
            try:
                if partition.is_owned and partition in self._releasing:  # A slow hook can outlast its hand-over.
                    await hook(topic, index, partition)
            except KopError as error:
                log.warning("Partition %r is handed over with something left unsaved: %s", partition.label, error)

    async def _within_a_step(self, work: asyncio.Task[None]) -> bool:
        over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        timer = self._clock.call_later(RELEASE_STEP_MS, lambda: settle(over, None, None))
        work.add_done_callback(lambda _work: settle(over, None, None))
        await over
        timer.cancel()
        return work.done()

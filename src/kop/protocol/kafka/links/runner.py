"""Keeps this broker's share of the work of every link running, as links change and partitions move."""

import asyncio
from contextlib import suppress
from typing import Any
from uuid import UUID

from kop.broker.links.records import Link, LinkState
from kop.broker.links.registry import PROMOTE, STATUS
from kop.broker.links.source import Source
from kop.broker.service import BrokerService
from kop.broker.topics import Topic
from kop.errors import KopError, NotOwnerError
from kop.partition.copying import abort_open_transactions
from kop.protocol.kafka.links.copier import Copier
from kop.protocol.kafka.links.follower import Follower
from kop.protocol.kafka.links.host import PROGRESS, SEAL
from kop.protocol.kafka.links.partition_copy import open_doubts
from kop.system.tasks import Tasks, for_each

_RECONCILE_MS = 10_000  # Events prompt most changes. This picks up after partitions that have stopped.


class Runner:
    def __init__(self, service: BrokerService) -> None:
        self._service = service
        self._links = service.links
        self._copiers: dict[tuple[str, Source], Copier] = {}
        self._followers: dict[str, Follower] = {}
        self._moving = asyncio.Lock()  # Held while a log's start is moved, which takes more than one step.
        self._is_stale = False
        self._tasks = Tasks()
        service.links.listeners.append(self._reconcile)
        service.topics.growth_listeners.append(self._reconcile_soon)
        service.topics.deletion_listeners.append(self._reconcile_soon)
        service.ownership.listeners.append(self._reconcile_soon)
        self._tasks.repeat("Running links", service.clock, _RECONCILE_MS, self._reconcile_again)
        self._reconcile()

    async def answer(self, call: str, request: Any) -> Any:
        if call == PROGRESS:
            return self._progress(self._links.get(request["link"]))
        await self._links.settle()
        self._reconcile()
        if call == SEAL:
            return await self._seal(request["topics"])
        if (follower := self._followers.get(self._links.get(request["link"]).name)) is None:
            raise NotOwnerError("Another broker has taken the links over.")
        if call == STATUS:
            return await follower.status()
        return await (follower.promote if call == PROMOTE else follower.fail_over)(request["topics"])

    async def close(self) -> None:
        self._reconcile_copiers([])
        self._reconcile_followers([])
        await self._tasks.stop()

    def _reconcile_soon(self, *_: object) -> None:
        if not self._is_stale:
            self._is_stale = True
            self._service.clock.call_later(0, self._reconcile)

    async def _reconcile_again(self) -> None:
        self._reconcile()

    def _reconcile(self) -> None:
        self._is_stale = False
        if not self._tasks.stopping:
            links = [self._links.get(name) for name in self._links.names()]
            self._reconcile_copiers([link for link in links if link.state is LinkState.ACTIVE])
            self._reconcile_followers(links if self._leads() else [])

    def _reconcile_copiers(self, links: list[Link]) -> None:
        wanted = {(link.name, link.source): link for link in links}
        for key in self._copiers.keys() - wanted.keys():
            copier = self._copiers.pop(key)
            copier.want(set())
            self._tasks.start(copier.close())
        for key, link in wanted.items():
            if key not in self._copiers:
                self._copiers[key] = Copier(self._service, link, self._moving)
            self._copiers[key].want(self._to_copy(link))

    def _reconcile_followers(self, links: list[Link]) -> None:
        for name in self._followers.keys() - {link.name for link in links}:
            self._tasks.start(self._followers.pop(name).close())
            self._links.summaries.pop(name, None)
        for link in links:
            if link.name not in self._followers:
                self._followers[link.name] = Follower(self._service, link)
            self._followers[link.name].update(link)

    def _leads(self) -> bool:
        offsets_topic = self._service.topics.get(self._service.names.offsets_topic)
        return offsets_topic is not None and offsets_topic.partitions[0].is_owned

    def _to_copy(self, link: Link) -> set[tuple[Topic, int]]:
        return {
            (topic, index)
            for topic in self._links.mirrors(link)
            if topic.mirror is not None and self._links.follows(topic) and topic.name.local_name in link.topics
            for index, partition in enumerate(topic.partitions)
            if partition.is_owned and index not in topic.mirror.stopped
        }

    def _progress(self, link: Link) -> list[Any]:
        copier, rows = self._copiers.get((link.name, link.source)), []
        for topic in self._links.mirrors(link):
            for index, partition in enumerate(topic.partitions):
                copy = None if copier is None else copier.copies.get((topic, index))
                seen = (
                    (copy.source_end, copy.problem, copy.is_verified) if copy and copy.is_wanted else (None, None, True)
                )
                with suppress(KopError):
                    partition.check_owned()
                    rows.append((topic.id.hex, index, partition.end_offset, len(open_doubts(topic, index)), *seen))
        return rows

    async def _seal(self, topic_ids: list[str]) -> list[Any]:
        """This broker knows by now that the topics are released, so it appends no more copies to them."""
        rows = []

        async def seal(where: tuple[Topic, int]) -> None:
            topic, index = where
            with suppress(KopError):  # The partition is left out, and asked for again.
                partition = self._service.owned_partition(topic, index)
                await partition.ready()
                end_offset = partition.log.next_offset
                # Another broker's call may come late, when the transactions are those of local producers.
                aborted = 0 if topic.mirror is None else abort_open_transactions(partition)
                await partition.durable()
                rows.append((topic.id.hex, index, end_offset, aborted))

        topics = filter(None, (self._service.topics.by_id(UUID(each)) for each in topic_ids))
        async with self._moving:
            await for_each([(topic, index) for topic in topics for index in range(len(topic.partitions))], seal)
        return rows

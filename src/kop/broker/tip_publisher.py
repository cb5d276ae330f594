"""Tells direct readers, through a cluster's metadata, how far this broker's partitions may be read."""

import uuid
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count

from kop.broker.topics import Topic, Topics
from kop.errors import KopError, StorageError, VersionConflictError
from kop.ledger.chain import stored_chain
from kop.ledger.tips import PAGES, pack_page, pack_tip, unpack_page
from kop.metadata.store import MetadataStore
from kop.partition.partition import Partition
from kop.system.clock import Clock
from kop.system.tasks import Pace

TIPS_PER_PAGE = 1000
MIN_PAUSE_MS = 250
MAX_BYTES_PER_MS = 1000
SWEEP_INTERVAL_MS = 60_000


class TipPublisher:
    """A round writes the pages that have changed. The more it wrote, the later comes the next."""

    def __init__(self, topics: Topics, metadata: MetadataStore, clock: Clock) -> None:
        self._topics = topics
        self._metadata = metadata
        self._clock = clock
        self._name = uuid.uuid4().hex
        self._tips: dict[Partition, bytes] = {}
        self._page_of: dict[Partition, int] = {}
        self._stored: dict[int, bytes | None] = {}  # None after a write whose outcome is unknown.
        self._is_published = True
        self._next_round_ms = clock.monotonic_ms()
        self._next_sweep_ms = self._next_round_ms + SWEEP_INTERVAL_MS

    async def publish(self) -> None:
        now_ms = self._clock.monotonic_ms()
        if not self._is_published or (self._topics.changed_partitions and now_ms >= self._next_round_ms):
            self._is_published, self._next_round_ms = False, now_ms + MIN_PAUSE_MS
            await self._gather()
            written = await self._store(self._pages())
            self._is_published, self._next_round_ms = True, now_ms + max(MIN_PAUSE_MS, written // MAX_BYTES_PER_MS)
        if now_ms >= self._next_sweep_ms:
            self._next_sweep_ms = now_ms + SWEEP_INTERVAL_MS
            await self._sweep()

    async def close(self) -> bytes:
        """A closed partition needs no tip: its chain and its snapshot say all. There is no final catalog."""
        with suppress(StorageError):  # Another broker sweeps what is left.
            await self._store({})
        return b""

    async def _gather(self) -> None:
        changed = set(self._topics.changed_partitions)
        self._topics.changed_partitions.clear()
        tips: dict[Partition, bytes] = {}
        pace = Pace()
        for topic in self._topics:
            for index, partition in enumerate(topic.partitions):
                if partition in self._tips and partition not in changed:
                    tips[partition] = self._tips[partition]
                elif partition.is_owned and (tip := _pack(topic, index, partition)):
                    tips[partition] = tip
                    await pace.step()
        self._tips = tips

    def _pages(self) -> dict[int, bytes]:
        """A tip stays on its page, so that no reader meets an older copy of it, or none."""
        page_of = self._page_of = {each: page for each, page in self._page_of.items() if each in self._tips}
        sizes = Counter(page_of.values())
        room = (page for page in count() for _ in range(TIPS_PER_PAGE - sizes[page]))
        pages = defaultdict(list)
        for partition, tip in self._tips.items():
            if partition not in page_of:
                page_of[partition] = next(room)
            pages[page_of[partition]].append(tip)
        return {page: pack_page(tips) for page, tips in pages.items()}

    async def _store(self, pages: dict[int, bytes]) -> int:
        written = 0
        for number, page in pages.items():
            if self._stored.get(number) != page:
                self._stored[number] = None
                await self._metadata.put(f"{PAGES}/{self._name}-{number}", page)
                self._stored[number] = page
                written += len(page)
        for number in self._stored.keys() - pages.keys():
            self._stored[number] = None
            await self._metadata.delete(f"{PAGES}/{self._name}-{number}")
            del self._stored[number]
        return written

    async def _sweep(self) -> None:
        """Removes what dead brokers left, once each of their logs has been deleted or opened again."""
        for name, page in (await self._metadata.children(PAGES)).items():
            if not name.startswith(self._name) and await self._is_outdated(page.value, name):
                with suppress(VersionConflictError):
                    await self._metadata.delete(f"{PAGES}/{name}", page.version)

    async def _is_outdated(self, page: bytes, name: str) -> bool:
        for tip in unpack_page(page, name):
            chain = await stored_chain(tip.log_name, self._metadata)
            if chain is not None and chain.epoch <= tip.epoch:
                return False
        return True


def _pack(topic: Topic, index: int, partition: Partition) -> bytes | None:
    try:
        chain = partition.log.chain
        aborted = partition.state.transactions.aborted_columns(chain.end_offset)
        return pack_tip(topic.id.bytes, index, chain, partition.stable_offset, aborted)
    except KopError:
        return None

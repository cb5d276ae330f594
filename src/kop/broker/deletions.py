"""Removes the storage of deleted topics. A record of each stays until that is done, so that a crash loses none.

In a cluster, a broker may write for a topic until it learns of the deletion. So the purge waits until every live
broker has let go, and one that lets go after a purge has begun asks for another.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress
from functools import partial

from kop import formats
from kop.broker.changes import Changes
from kop.errors import StorageError, VersionConflictError
from kop.ledger.context import LedgerContext
from kop.ledger.durable_cursors import delete_cursors
from kop.metadata.store import Versioned
from kop.partition.partition import Partition
from kop.system.tasks import for_each

_DELETIONS = "/deleted-topics"


class Deletions:
    def __init__(self, context: LedgerContext, changes: Changes, living: Container[uuid.UUID]) -> None:
        self.purgers: list[Callable[[uuid.UUID], Awaitable[None]]] = []
        self._context = context
        self._metadata = context.metadata
        self._changes = changes
        self._living = living
        self._purging = asyncio.Lock()
        self._is_pending = True
        self._unconfirmed: dict[uuid.UUID, int] = {}  # The partition counts of those for which `let_go` has failed.

    async def record(self, topic_id: uuid.UUID, partitions: int) -> None:
        """Comes before the deletion itself."""
        try:
            await self._metadata.put(_key(topic_id), formats.DELETED_TOPIC.pack(partitions=partitions))
        finally:
            self._is_pending = True

    async def let_go(self, topic_id: uuid.UUID, partitions: int) -> None:
        """This broker has read of the deletion, and has begun its last write for the topic."""
        self._is_pending = True
        if self._changes.is_shared:
            self._unconfirmed[topic_id] = partitions
            with suppress(StorageError):
                await self._confirm(topic_id)

    async def tidy(self) -> None:
        async with self._purging:
            await for_each(self._unconfirmed, self._confirm)
            if self._changes.is_shared and not self._is_pending:
                return
            async with self._changes.turn():
                doomed = await self._doomed() if self._is_pending else {}
            if doomed and await self._changes.spread():
                await for_each(doomed.items(), lambda each: self._try_to_purge(*each))

    async def _confirm(self, topic_id: uuid.UUID) -> None:
        stored = await self._metadata.get(_key(topic_id))
        if (partitions := self._unconfirmed.get(topic_id)) is not None:
            fields = formats.DELETED_TOPIC.unpack(stored.value, _key(topic_id)) if stored else None
            if fields is None or fields.get("begun"):
                await self.record(topic_id, max(partitions, fields["partitions"] if fields else 0))
            self._unconfirmed.pop(topic_id, None)

    async def _doomed(self) -> dict[uuid.UUID, Versioned]:
        doomed = {}
        for name, record in (await self._metadata.children(_DELETIONS)).items():
            if (topic_id := uuid.UUID(name)) in self._living:
                await self._metadata.delete(_key(topic_id), record.version)  # That deletion never took effect.
            else:
                doomed[topic_id] = record
        self._is_pending = bool(doomed)
        return doomed

    async def _try_to_purge(self, topic_id: uuid.UUID, record: Versioned) -> None:
        with suppress(VersionConflictError):  # Another broker has finished it, or asks for it again.
            await self._purge(topic_id, record)

    async def _purge(self, topic_id: uuid.UUID, record: Versioned) -> None:
        key, version = _key(topic_id), record.version
        fields = formats.DELETED_TOPIC.unpack(record.value, key)
        if self._changes.is_shared and not fields.get("begun"):
            version = await self._metadata.put(
                key, formats.DELETED_TOPIC.pack(partitions=fields["partitions"], begun=True), version
            )
        names = [log_name(topic_id, index) for index in range(fields["partitions"])]
        await for_each(names, partial(delete_cursors, metadata=self._metadata))
        await for_each(names, partial(Partition.delete, context=self._context))
        for purge in self.purgers:
            await purge(topic_id)
        await self._metadata.delete(key, version)


def log_name(topic_id: uuid.UUID, index: int) -> str:
    return f"{topic_id.hex}-{index}"


def _key(topic_id: uuid.UUID) -> str:
    return f"{_DELETIONS}/{topic_id.hex}"

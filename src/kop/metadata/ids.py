"""Numbers that are never given out twice, whatever crashes."""

import asyncio
from contextlib import suppress

from kop import formats
from kop.errors import VersionConflictError
from kop.metadata.store import ABSENT, MetadataStore

_BLOCK = 1000


class IdAllocator:
    """Reserves ids a block at a time. What is left of a block at a restart is never used."""

    def __init__(self, metadata: MetadataStore, key: str) -> None:
        self._metadata = metadata
        self._key = key
        self._next = self._end = 0
        self._reserving = asyncio.Lock()

    async def next_id(self) -> int:
        async with self._reserving:
            while self._next == self._end:
                with suppress(VersionConflictError):
                    await self._reserve()
            self._next += 1
            return self._next - 1

    async def _reserve(self) -> None:
        stored = await self._metadata.get(self._key)
        first = formats.ID_COUNTER.unpack(stored.value, self._key)["next"] if stored else 0
        reserved = formats.ID_COUNTER.pack(next=first + _BLOCK)
        await self._metadata.put(self._key, reserved, stored.version if stored else ABSENT)
        self._next, self._end = first, first + _BLOCK

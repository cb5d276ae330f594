"""Moves a sealed ledger to S3 in two steps, each of which ends in a compare-and-set of its chain.

So a replaced owner can neither name a copy nor delete the first one, however late it finishes.
"""

import logging
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace

from kop.config.settings import Settings
from kop.errors import StorageError
from kop.ledger.chain import LedgerInfo, OffloadedCopy
from kop.ledger.managed import ManagedLedger
from kop.ledger.offload import layout
from kop.ledger.offload.objects import Objects
from kop.ledger.offload.pending import PENDING, Pending, Suspect
from kop.metrics import OffloadMeter

log = logging.getLogger(__name__)

_READ_SIZE = 1024 * 1024  # The loop runs between reads.
_READ_BACK_SIZE = 4 * 1024 * 1024


class Mover:
    def __init__(self, settings: Settings, objects: Objects, cluster_id: str, meter: OffloadMeter) -> None:
        self._settings = settings
        self._objects = objects
        self._cluster_id = cluster_id
        self._meter = meter
        self._token = uuid.uuid4().hex[:12]  # Not even a broker on a copy of the metadata writes to the same keys.

    async def offload(self, managed: ManagedLedger, ledger: LedgerInfo) -> OffloadedCopy | None:
        """Returns None if the ledger has been deleted meanwhile. A second try in one epoch writes the same objects."""
        prefix = layout.prefix(self._cluster_id, managed.name, ledger.ledger_id, managed.chain.epoch, self._token)
        block_size = self._settings.s3_managed_ledger_offload_max_block_size_in_bytes
        copy = OffloadedCopy(
            self._settings.s3_managed_ledger_offload_bucket, prefix, ledger.length, block_size, offloaded_ms=0
        )
        return await self._copy(managed, ledger, copy)

    async def drop_first_copy(self, managed: ManagedLedger, ledger: LedgerInfo, copy: OffloadedCopy) -> None:
        """Hours may have passed since the upload, so it looks again whether the objects are there."""
        sizes = await self._objects.sizes(copy.bucket, copy.prefix)
        if any(
            sizes.get(layout.block_key(copy, block)) != end for block, _, end in layout.pieces(copy, 0, copy.length)
        ):
            if _is_listed(managed, ledger):
                log.warning("Objects have gone from %r, and are uploaded again", layout.url_of(copy, copy.prefix))
                await self._copy(managed, ledger, copy)
        else:
            await managed.set_offloaded(ledger.ledger_id, replace(copy, is_only_copy=True))

    async def _copy(self, managed: ManagedLedger, ledger: LedgerInfo, copy: OffloadedCopy) -> OffloadedCopy | None:
        metadata, clock, epoch = managed.context.metadata, managed.context.clock, managed.chain.epoch
        key = f"{PENDING}/{managed.name}-{ledger.ledger_id}-{epoch}-{self._token}"
        suspects = (Suspect(ledger.ledger_id, copy.bucket, copy.prefix),)

        async def record() -> None:
            await metadata.put(key, Pending(managed.name, epoch, clock.now_ms(), True, suspects).pack())

        is_first_try = await metadata.get(key) is None
        await record()
        is_listed = False
        try:
            await self._upload(managed, ledger, copy)
            copy = replace(copy, offloaded_ms=clock.now_ms())
            is_listed = await managed.set_offloaded(ledger.ledger_id, copy)
        except StorageError:
            if _is_listed(managed, ledger):
                raise
        if not is_listed:
            await record()  # However long this process was paused, what it wrote is swept.
            return None
        self._meter.offloaded_bytes += copy.length
        if is_first_try:  # Otherwise a request of an earlier try may land after the ledger has been deleted.
            with suppress(StorageError):
                await metadata.delete(key)
        return copy

    async def _upload(self, managed: ManagedLedger, ledger: LedgerInfo, copy: OffloadedCopy) -> None:
        number = 0
        async with aclosing(_blocks(managed, ledger, copy)) as blocks:
            async for block in blocks:
                await self._put(managed, ledger, copy, layout.block_key(copy, number), block)
                number += 1
        indexes = managed.context.indexes
        index = indexes.cached(ledger.ledger_id) or await indexes.load(ledger)
        await self._put(managed, ledger, copy, layout.index_key(copy), index.pack())

    async def _put(
        self, managed: ManagedLedger, ledger: LedgerInfo, copy: OffloadedCopy, key: str, data: bytes | bytearray
    ) -> None:
        """Reads the object back. If every byte and the length are the same, then every frame passes its checksum."""
        if not _is_listed(managed, ledger):
            raise StorageError(f"Ledger {ledger.ledger_id} is no longer this broker's to offload.")
        await self._objects.put(copy.bucket, key, data)
        for start in range(0, len(data), _READ_BACK_SIZE):
            end = start + _READ_BACK_SIZE + 1  # One more, to see an object that is too long.
            if await self._objects.get(copy.bucket, key, (start, end)) != data[start:end]:
                raise StorageError(f"The object {layout.url_of(copy, key)!r} reads back other than it was written.")


def _is_listed(managed: ManagedLedger, ledger: LedgerInfo) -> bool:
    return managed.error is None and any(each.ledger_id == ledger.ledger_id for each in managed.chain.ledgers)


async def _blocks(managed: ManagedLedger, ledger: LedgerInfo, copy: OffloadedCopy) -> AsyncGenerator[bytearray, None]:
    """Each with its header. The store verifies the frames as it reads them."""
    position, frames = 0, memoryview(b"")
    for piece in layout.pieces(copy, 0, ledger.length):
        block = bytearray(layout.block_header(copy, ledger.ledger_id, piece.block))
        while wanted := piece.end - len(block):
            if not frames:
                size = min(_READ_SIZE, ledger.length - position)
                frames = await managed.context.store.read(ledger.ledger_id, position, size, True)
                position += len(frames)
            block += frames[:wanted]
            frames = frames[wanted:]
        yield block

"""A failed sync may drop a ledger's pages. The journal has the bytes, so a read that meets the hole is no damage."""

import asyncio
import errno
import os
import threading
from contextlib import asynccontextmanager

import pytest

from kop.errors import DamageError, StorageError
from kop.ledger.local.files import LEDGER_HEADER_SIZE
from kop.ledger.local.store import LocalLedgerStore
from kop.metadata.sqlite import SqliteMetadataStore
from kop.system import System
from kop.system.disk import Disk
from tests.ledger.test_store_contract import Listener

TIMEOUT_S = 30


class DroppingDisk(Disk):
    """One sync wipes the frames, and fails when it is let go. One read is then held on its way back."""

    def __init__(self):
        self.is_armed = self._holds_a_read = False
        self.has_dropped, self.sync_may_fail, self.has_read, self.read_may_end = (threading.Event() for _ in range(4))

    def sync(self, file):
        if not self.is_armed:
            return super().sync(file)
        self.is_armed, self._holds_a_read = False, True
        self.write(file, LEDGER_HEADER_SIZE, [bytes(self.size(file) - LEDGER_HEADER_SIZE)])
        self.has_dropped.set()
        self.sync_may_fail.wait(TIMEOUT_S)
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    def read(self, file, position, size):
        data = super().read(file, position, size)
        if self._holds_a_read and position == LEDGER_HEADER_SIZE:
            self._holds_a_read = False
            self.has_read.set()
            self.read_may_end.wait(TIMEOUT_S)
        return data


@asynccontextmanager
async def read_during_a_failing_sync(directory, disk):
    """Yields the store, the ledger's id and frame, and the tasks of the sync and the read, both of them held."""
    metadata = await SqliteMetadataStore.open(directory / "metadata.db", System())
    store = await LocalLedgerStore.open(directory, metadata, System(disk=disk), journaled=True)
    try:
        writer = await store.create("log", Listener())
        frame = writer.append(b"head", memoryview(b"acknowledged"))
        await writer.drain()
        disk.is_armed = True
        sync = asyncio.create_task(writer.seal())
        assert await asyncio.to_thread(disk.has_dropped.wait, TIMEOUT_S)
        read = asyncio.create_task(store.read(writer.ledger_id, 0, len(frame), True))
        assert await asyncio.to_thread(disk.has_read.wait, TIMEOUT_S)
        yield store, writer.ledger_id, frame, sync, read
        assert not store.meter.damaged_ledgers
    finally:
        disk.sync_may_fail.set()
        disk.read_may_end.set()
        await store.close(None)
        await metadata.close()


async def test_a_read_that_ends_before_the_failure_is_known_may_be_tried_again(tmp_path):
    disk = DroppingDisk()
    async with read_during_a_failing_sync(tmp_path, disk) as (store, ledger_id, frame, sync, read):
        disk.read_may_end.set()
        await asyncio.wait([read], timeout=0.05)  # Time in which to give a wrong answer.
        disk.sync_may_fail.set()
        for error in await asyncio.gather(sync, read, return_exceptions=True):
            assert isinstance(error, StorageError)
            assert not isinstance(error, DamageError)
        await store.recover(ledger_id)
        assert await store.read(ledger_id, 0, len(frame), True) == frame


async def test_a_read_of_the_old_file_that_ends_after_its_replacement_gets_the_frames(tmp_path):
    disk = DroppingDisk()
    async with read_during_a_failing_sync(tmp_path, disk) as (store, ledger_id, frame, sync, read):
        disk.sync_may_fail.set()
        with pytest.raises(StorageError):
            await sync
        await store.recover(ledger_id)
        disk.read_may_end.set()
        assert await read == frame

"""A disk whose room is what its files leave, so that the broker itself has to free any that it needs."""

import asyncio
import errno
import os
from contextlib import suppress

import pytest

from kop.errors import DiskFullError, StorageError
from kop.ledger.local import store
from kop.records import Record, build_batch
from kop.system import System
from kop.system.disk import Disk
from tests.support.core import ShiftedClock, append, first_partition, running_service, stored_records

MB = 1024 * 1024


class SmallDisk(Disk):
    def __init__(self, directory, capacity):
        self.directory, self.capacity = directory, capacity

    def free_bytes(self, path):
        used = 0
        for each in self.directory.rglob("*"):
            with suppress(FileNotFoundError):
                used += each.stat().st_size
        return max(self.capacity - used, 0)

    def write(self, file, position, buffers):
        if position + sum(map(len, buffers)) - self.size(file) > self.free_bytes(None):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(file, position, buffers)

    def fill(self):
        self.capacity -= self.free_bytes(None)


async def until(condition):
    async with asyncio.timeout(30):
        for _ in iter(condition, True):
            await asyncio.sleep(0.01)


def on(disk, **settings):
    return running_service(disk.directory, System(ShiftedClock(), disk), **settings)


async def test_appends_in_flight_count_against_the_reserve(tmp_path, caplog):
    disk = SmallDisk(tmp_path, 60 * MB)
    async with on(disk, minFreeDiskMB=20) as service:
        partition = await first_partition(service)
        with pytest.raises(DiskFullError):
            for _ in range(100):
                partition.append(build_batch([Record(None, bytes(MB))]))
        await partition.durable()
        assert partition.end_offset > 10
        assert disk.free_bytes(None) > 19 * MB
    assert caplog.text.count("Refusing produces") == 1


async def test_commits_stop_before_the_reserve_is_gone(tmp_path):
    disk = SmallDisk(tmp_path, 21 * MB)
    async with on(disk, minFreeDiskMB=20, journalSyncData=False) as service:
        offsets = await first_partition(service, "__consumer_offsets")
        with pytest.raises(DiskFullError):
            for _ in range(100):
                await append(offsets, Record(b"\0\1", bytes(MB)))
        assert offsets.end_offset > 10
        assert disk.free_bytes(None) > 4 * MB


async def test_on_a_disk_that_others_fill_the_ballast_makes_room_to_delete_a_topic(tmp_path):
    disk = SmallDisk(tmp_path, 100 * MB)
    async with on(disk, minFreeDiskMB=8, journalSyncData=False) as service:
        kept, doomed = await first_partition(service, "kept"), await first_partition(service, "doomed")
        for _ in range(6):
            await append(doomed, bytes(5 * MB))
        await until((tmp_path / "ballast").exists)
        disk.fill()
        await until(lambda: not (tmp_path / "ballast").exists())
        with pytest.raises(DiskFullError):
            await append(kept, b"refused")
        await service.topics.delete(service.find_topic("doomed"))
        assert await append(kept, b"accepted") == 0


async def test_a_broker_starts_on_a_full_disk(tmp_path):
    disk = SmallDisk(tmp_path, 100 * MB)
    async with on(disk, minFreeDiskMB=8) as service:
        await append(await first_partition(service), b"kept")
        await until((tmp_path / "ballast").exists)
    disk.fill()
    async with on(disk, minFreeDiskMB=8) as service:
        assert [record.value for record in await stored_records(await first_partition(service))] == [b"kept"]


async def test_a_ledger_file_that_vanishes_does_not_pin_the_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHECKPOINT_JOURNAL_BYTES", 10_000)
    async with running_service(tmp_path) as service:
        victim, other = await first_partition(service, "victim"), await first_partition(service, "other")
        await append(victim, b"only in the journal")
        (ledger,) = (tmp_path / "ledgers").glob("*.ledger")
        (journal,) = (tmp_path / "journal").iterdir()
        ledger.unlink()
        await append(other, bytes(20_000))
        await until(lambda: not journal.exists())
        with suppress(StorageError):
            await victim.ready()
        assert [record.value for record in await stored_records(victim)] == [b"only in the journal"]

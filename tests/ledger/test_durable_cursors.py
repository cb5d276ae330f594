import asyncio
from contextlib import asynccontextmanager

import pytest

from kop.errors import FencedError, NewerFormatError, StorageError
from kop.formats import BinaryFormat
from kop.ledger.durable_cursors import DurableCursors
from kop.metadata.sqlite import SqliteMetadataStore
from kop.system import System
from kop.system.clock import Clock


class ManualClock(Clock):
    def __init__(self):
        self.timers = []

    def call_later(self, delay_ms, callback):
        self.timers.append(callback)
        return self

    def cancel(self):
        self.timers.clear()


class FlakyMetadata:
    """The next write fails if `fails` is "before" or "after" it takes effect."""

    def __init__(self, store):
        self.get, self.children, self._store = store.get, store.children, store
        self.fails = None
        self.writes = 0

    async def put(self, *arguments):
        return await self._write(self._store.put, arguments)

    async def delete(self, *arguments):
        return await self._write(self._store.delete, arguments)

    async def _write(self, write, arguments):
        fails, self.fails = self.fails, None
        self.writes += 1
        result = None if fails == "before" else await write(*arguments)
        if fails:
            raise StorageError("The disk failed.")
        return result


@asynccontextmanager
async def opened(directory):
    store = await SqliteMetadataStore.open(directory / "metadata.db", System())
    clock = ManualClock()
    cursors = DurableCursors(FlakyMetadata(store), clock, 100)
    try:
        yield cursors, clock
    finally:
        await cursors.close()
        await store.close()


async def stored_positions(cursors):
    return {name: cursor.acked.position for name, cursor in (await cursors.load("log")).items()}


async def test_changes_that_nobody_waits_for_share_one_timer_and_one_write_each(tmp_path):
    async with opened(tmp_path) as (cursors, clock):
        pair = [cursors.create("log", name, 0) for name in ("a", "../\ud800 é")]
        for offset in range(100):
            for cursor in pair:
                cursor.acked.add(offset, offset + 1)
                cursor.save_soon()
        (timer,) = clock.timers
        await timer()
        assert (await stored_positions(cursors), cursors.metadata.writes) == ({"a": 100, "../\ud800 é": 100}, 2)


async def test_a_change_during_a_write_waits_for_the_next_which_all_waiters_share(tmp_path):
    async with opened(tmp_path) as (cursors, _):
        cursor = cursors.create("log", "a", 0)
        waiters = [asyncio.ensure_future(cursor.durable())]
        while not cursors.metadata.writes:  # noqa: ASYNC110
            await asyncio.sleep(0)
        for offset in range(10):
            cursor.acked.add(offset, offset + 1)
            waiters.append(asyncio.ensure_future(cursor.durable()))
        await asyncio.gather(*waiters)
        assert (await stored_positions(cursors), cursors.metadata.writes) == ({"a": 10}, 2)


@pytest.mark.parametrize("fails", ["before", "after"])
@pytest.mark.parametrize("change", ["create", "move", "delete"])
async def test_after_a_write_with_an_unknown_outcome_storage_catches_up_with_memory(tmp_path, change, fails):
    async with opened(tmp_path) as (cursors, clock):
        cursor = cursors.create("log", "a", 0)
        if change != "create":
            await cursor.durable()
        cursor.acked.add(0, 1)
        cursors.metadata.fails = fails
        with pytest.raises(StorageError):
            await (cursor.delete() if change == "delete" else cursor.durable())
        cursor.acked.add(0, 2)
        await clock.timers.pop()()
        assert await stored_positions(cursors) == {"a": 2}
        await cursor.delete()
        assert await stored_positions(cursors) == {}


async def test_a_cursor_that_another_owner_has_written_is_fenced(tmp_path):
    async with opened(tmp_path) as (cursors, _):
        old = cursors.create("log", "a", 0)
        await old.durable()
        new = (await cursors.load("log"))["a"]
        new.acked.add(0, 5)
        await new.durable()
        for _ in range(2):
            old.acked.add(0, 9)
            with pytest.raises(FencedError):
                await old.durable()
        assert await stored_positions(cursors) == {"a": 5}


async def test_a_cursor_of_a_newer_format_is_refused_by_name_and_left_as_it_is(tmp_path):
    async with opened(tmp_path) as (cursors, _):
        await cursors.metadata.put("/cursors/log/a", newer := BinaryFormat("cursor", b"kopC", 2).pack(b"unknown"))
        cursor = (await cursors.load("log"))["a"]
        assert isinstance(cursor.damage, NewerFormatError)
        cursor.acked.add(0, 5)
        await cursor.durable()
        assert (await cursors.metadata.get("/cursors/log/a")).value == newer

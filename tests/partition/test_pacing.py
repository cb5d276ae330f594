"""Looking into stored batches must not hold the event loop, however far they inflate."""

import asyncio
import threading

import pytest

from kop.ledger.deliveries import LARGE
from kop.partition import compaction, lookup
from kop.records import Record
from kop.records.cleaning import LatestOffsets
from kop.records.codecs import ZSTD
from tests.support.compacted import compacted_log


class Looks(list):
    """For each look into a batch, the turn of the loop in which it was taken, or None if it was on another thread."""

    def __init__(self):
        self._loop, self._thread, self._turn = asyncio.get_running_loop(), threading.current_thread(), 0
        self._count_turn()

    def noting(self, work):
        def noted(*arguments):
            self.append(self._turn if threading.current_thread() is self._thread else None)
            return work(*arguments)

        return noted

    def _count_turn(self):
        self._turn += 1
        self._loop.call_soon(self._count_turn)


def watch_compaction(monkeypatch):
    looks = Looks()

    class Watched:
        size = 0

        def __init__(self):
            latest = LatestOffsets()
            self.add, self.clean = looks.noting(latest.add), looks.noting(latest.clean)

    monkeypatch.setattr(compaction, "LatestOffsets", Watched)
    return looks


@pytest.mark.parametrize("entry_format", ["kafka", "pulsar"])
async def test_a_batch_that_inflates_far_is_compacted_on_a_thread(tmp_path, monkeypatch, entry_format):
    async with compacted_log(tmp_path, entryFormat=entry_format) as log:
        await log.write((b"a", bytes(LARGE)), (b"b", b"1"), (b"a", b"2"), codec=ZSTD)
        looks = watch_compaction(monkeypatch)
        await log.roll_and_compact()
        assert looks == [None, None]
        assert await log.contents() == [(b"b", b"1"), (b"a", b"2")]


async def test_batches_that_are_small_only_as_stored_are_compacted_over_many_turns(tmp_path, monkeypatch):
    async with compacted_log(tmp_path) as log:
        for _ in range(10):
            await log.write((b"a", bytes(LARGE // 2)), codec=ZSTD)
        looks = watch_compaction(monkeypatch)
        await log.roll_and_compact()
        assert None not in looks
        assert len(set(looks)) == len(looks) == 20
        assert await log.stored_offsets() == [9]


async def test_a_time_is_searched_for_on_a_thread_in_a_batch_that_inflates_far(tmp_path, monkeypatch):
    async with compacted_log(tmp_path) as log:
        await log.write(Record(b"a", bytes(LARGE), 1000), Record(b"b", b"", 2000), codec=ZSTD)
        looks = Looks()
        monkeypatch.setattr(lookup, "find_record", looks.noting(lookup.find_record))
        assert (await lookup.find_time(log.partition.cursors, 1500))[:2] == (1, 2000)
        assert looks == [None]

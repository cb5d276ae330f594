"""The runtime on real storage, under a machine that only keeps a list."""

import asyncio
import errno
from contextlib import asynccontextmanager

import pytest

from kop.coordinator import runtime
from kop.coordinator.machine import Refusal
from kop.coordinator.runtime import Shard
from kop.errors import MalformedError, StorageError
from kop.records import Record
from kop.system import System
from kop.system.clock import Clock
from tests.support.core import append, first_partition, running_service, stored_records
from tests.support.faulty_disk import FaultyDisk


class Notes:
    def __init__(self):
        self.notes = []
        self.discarded = False

    def add(self, step, note):
        self.notes.append(note)
        step.write(b"key", note)
        return note

    def replay(self, record):
        if record.value == b"unreadable":
            raise MalformedError("it is no note")
        self.notes.append(record.value)

    def resume(self, step):
        pass

    def expire(self, step, timer):
        self.add(step, timer)

    def discard(self):
        self.discarded = True


class HandClock(Clock):
    """Timers run when the test says so. Only the pause between loads passes by itself."""

    def __init__(self):
        self.timers = []
        self.time_ms = 0

    def monotonic_ms(self):
        return self.time_ms

    def call_later(self, delay_ms, callback):
        timer = asyncio.Handle(callback, (), asyncio.get_running_loop())
        self.timers.append((timer, callback, self.time_ms + delay_ms))
        return timer

    async def sleep(self, delay_ms):
        await Clock().sleep(delay_ms)

    def run_timers(self):
        timers, self.timers = self.timers, []
        for timer, callback, _ in timers:
            if not timer.cancelled():
                callback()

    def advance(self, delay_ms):
        self.time_ms += delay_ms
        while due := [each for each in self.timers if each[2] <= self.time_ms]:
            self.timers.remove(due[0])
            if not due[0][0].cancelled():
                due[0][1]()


class Bench:
    def __init__(self, partition, disk):
        self.partition, self.disk, self.clock, self.machines = partition, disk, HandClock(), []
        self.shard = Shard(partition, self.clock, self._new_machine)

    def add(self, note):
        return self.shard.run(lambda machine, step: machine.add(step, note))

    def read(self):
        return self.shard.run(lambda machine, step: list(machine.notes))

    def park(self):
        return self.shard.submit(lambda machine, step, ticket: None)

    async def stored(self):
        return [record.value for record in await stored_records(self.partition)]

    def _new_machine(self):
        self.machines.append(Notes())
        return self.machines[-1]


@asynccontextmanager
async def bench_on(directory, *stored):
    """The shard has yet to load."""
    disk = FaultyDisk()
    async with running_service(directory, System(disk=disk)) as service:
        partition = await first_partition(service)
        if stored:
            await append(partition, *stored)
        bench = Bench(partition, disk)
        try:
            yield bench
        finally:
            await bench.shard.close()
    disk.release()


async def test_requests_wait_for_the_load_and_keep_their_order(tmp_path):
    async with bench_on(tmp_path, b"old") as bench:
        replies = await asyncio.gather(bench.read(), bench.add(b"new"), bench.read())
        assert replies == [[b"old"], b"new", [b"old", b"new"]]
        assert await bench.stored() == [b"old", b"new"]


async def test_the_wait_for_a_load_is_limited_in_time_and_in_number(tmp_path):
    async with bench_on(tmp_path) as bench:
        *waiting, surplus = [bench.add(b"late") for _ in range(runtime.MAX_WAITING_FOR_LOAD + 1)]
        assert surplus.result() is Refusal.COORDINATOR_LOAD_IN_PROGRESS
        assert not any(reply.done() for reply in waiting)
        bench.clock.run_timers()
        assert {reply.result() for reply in waiting} == {Refusal.COORDINATOR_LOAD_IN_PROGRESS}
        assert await bench.read() == []


async def test_replies_reads_and_effects_wait_until_earlier_writes_are_durable(tmp_path):
    async with bench_on(tmp_path, b"old") as bench:
        await bench.read()
        effects = []
        with bench.disk.holding_journal_syncs() as wait_for_sync:
            write, read = bench.add(b"new"), bench.read()
            bench.shard.notify(lambda machine, step: step.effects.append(lambda: effects.append("done")))
            await asyncio.to_thread(wait_for_sync)
            assert (write.done(), read.done(), effects) == (False, False, [])
        assert (await write, await read, effects) == (b"new", [b"old", b"new"], ["done"])


@pytest.mark.parametrize(("operation", "suffix"), [("write", ""), ("write", ".journal"), ("sync", ".journal")])
async def test_a_failed_write_fails_every_waiter_and_the_log_decides_what_remains(tmp_path, operation, suffix):
    async with bench_on(tmp_path, b"old") as bench:
        await bench.shard.run(lambda machine, step: step.schedule(b"timer", 1))
        effects = []
        with bench.disk.failing(operation, suffix, errno.EIO):
            waiters = [bench.park(), bench.add(b"doubtful"), bench.read()]
            bench.shard.notify(lambda machine, step: step.effects.append(lambda: effects.append("done")))
            assert await asyncio.gather(*waiters) == [Refusal.NOT_COORDINATOR] * 3
        assert await bench.add(b"new") == b"new"
        bench.clock.run_timers()
        notes = await bench.read()
        assert notes == await bench.stored()
        assert notes in ([b"old", b"new"], [b"old", b"doubtful", b"new"])
        assert effects == []
        assert [machine.discarded for machine in bench.machines] == [True] * (len(bench.machines) - 1) + [False]


async def test_a_partition_that_was_opened_again_is_replayed_again(tmp_path):
    async with bench_on(tmp_path, b"old") as bench:
        await bench.read()
        with bench.disk.failing("write", "", errno.EIO), pytest.raises(StorageError):
            await append(bench.partition, b"doubtful")
        await bench.partition.ready()
        await append(bench.partition, b"by another")
        assert (await bench.read())[-1] == b"by another"


async def test_a_step_that_raises_leaves_no_trace(tmp_path, caplog):
    async with bench_on(tmp_path, b"old") as bench:
        assert await bench.shard.run(lambda machine, step: machine.add(step, b"half") + 1) is Refusal.NOT_COORDINATOR
        assert await bench.read() == await bench.stored() == [b"old"]
        assert "TypeError" in caplog.text


async def test_a_timer_is_replaced_or_cancelled_by_its_key(tmp_path):
    async with bench_on(tmp_path) as bench:
        for key in (b"twice", b"twice", b"cancelled"):
            await bench.shard.run(lambda machine, step, key=key: step.schedule(key, 1))
        await bench.shard.run(lambda machine, step: step.cancel(b"cancelled"))
        bench.clock.run_timers()
        assert await bench.read() == await bench.stored() == [b"twice"]


@pytest.mark.parametrize("delays", [(10, 30), (30, 10), (10, 50, 5), (10, 50, 20), (10, None, 30), (10, 30, 30)])
async def test_a_timer_expires_once_and_after_its_latest_delay(tmp_path, delays):
    async with bench_on(tmp_path) as bench:
        for delay_ms in delays:
            bench.clock.advance(2)
            await bench.shard.run(lambda _, step, ms: step.schedule(b"t", ms) if ms else step.cancel(b"t"), delay_ms)
        bench.clock.advance(delays[-1] - 1)
        assert await bench.read() == []
        bench.clock.advance(1)
        assert await bench.read() == [b"t"]
        bench.clock.advance(100)
        assert await bench.read() == [b"t"]


async def test_the_loop_runs_during_a_replay(tmp_path):
    async with bench_on(tmp_path, *[Record(None, b"")] * 5000) as bench:
        loaded, seen = bench.read(), set()
        while not loaded.done():
            seen.update(len(machine.notes) for machine in bench.machines)
            await asyncio.sleep(0)
        assert len(seen - {0, 5000}) >= 10


async def test_an_unreadable_record_is_reported_and_nothing_is_served(tmp_path, caplog):
    async with bench_on(tmp_path, b"old", b"unreadable", b"later") as bench:
        assert await bench.read() is await bench.add(b"new") is Refusal.COORDINATOR_NOT_AVAILABLE
        assert "offset 1 cannot be read: it is no note" in caplog.text


async def test_closing_finishes_writes_and_sends_the_rest_away(tmp_path):
    async with bench_on(tmp_path) as bench:
        await bench.read()
        parked, abandoned, write = bench.park(), bench.add(b"abandoned"), bench.add(b"kept")
        abandoned.cancel()
        await bench.shard.close()
        assert write.result() == b"kept"
        assert parked.result() is await bench.read() is Refusal.NOT_COORDINATOR


async def test_closing_during_the_load_answers_those_who_wait(tmp_path):
    async with bench_on(tmp_path, b"old") as bench:
        waiting = bench.read()
        await bench.shard.close()
        assert waiting.result() is Refusal.NOT_COORDINATOR

"""Entries that inflate do not hold up the event loop."""

import asyncio
import weakref

import pytest

from kop.broker.subscriptions import reading
from kop.broker.subscriptions.contract import Ack, LastMessage, SubscriptionType
from kop.ledger import deliveries
from kop.records import validate_batch
from kop.records.pulsar import codecs
from tests.broker.subscriptions.rig import running
from tests.support.batches import Record, batch, now_ms
from tests.support.message_layout import messages_of

KIB = 1024


async def produce(rig, *batches):
    for data in batches:
        rig.partition.append(validate_batch(memoryview(bytearray(data)), rig.partition.policy.batch_rules, now_ms()))
    await rig.partition.durable()


def values(delivery):
    return [value for _, value in messages_of(delivery.body)]


@pytest.fixture
def loops_of_large_work(monkeypatch):
    """The running loop, or None, at each scan of a large entry. Those are the ones with three records."""
    loops = []

    def watch(module, name, is_large):
        original = getattr(module, name)

        def watched(*arguments):
            if is_large(*arguments):
                loops.append(asyncio._get_running_loop())
            return original(*arguments)

        monkeypatch.setattr(module, name, watched)

    for name in ("converted", "RecordScanner"):
        watch(deliveries, name, lambda data, *_: int.from_bytes(data[57:61]) == 3)
    watch(codecs, "_inflate", lambda _codec, _data, size: size > 1024 * KIB)
    return loops


@pytest.mark.parametrize("entry_format", ["kafka", "pulsar"])
@pytest.mark.parametrize("kind", SubscriptionType)
async def test_a_large_entry_is_prepared_on_a_thread_and_keeps_its_place(
    tmp_path, loops_of_large_work, entry_format, kind
):
    large = [bytes([number]) * 700 * KIB for number in range(3)]
    async with running(tmp_path, entryFormat=entry_format) as rig:
        inflating = batch(*(Record(each, b"k") for each in large), codec="zstd")
        await produce(rig, batch(b"before", codec="gzip"), inflating, inflating, batch(b"after", codec="lz4"))
        link = await rig.subscribe(type=kind)
        assert [values(each) for each in await link.take(4)] == [[b"before"], large, large, [b"after"]]
        await rig.subscriptions.create("cut", 2)
        link = await rig.subscribe("cut", type=kind)
        rest, *_ = await link.take(3)
        assert (rest.entry_id, values(rest)) == (2, large[1:])
        link.consumer.acknowledge([Ack(2)])
        assert link.consumer.subscription.position == 4
    assert set(loops_of_large_work) == {None}


async def test_what_compaction_left_of_a_large_entry_is_found_on_a_thread(tmp_path, loops_of_large_work):
    async with running(tmp_path, compacted=True) as rig:
        await produce(rig, batch(*(Record(bytes(700 * KIB), key) for key in (b"a", b"a", b"b", b"c")), codec="zstd"))
        await rig.log.roll_and_compact()
        assert await rig.subscriptions.last_message() == LastMessage(0, 3)
        (delivery,) = await (await rig.subscribe()).take(1)
        assert delivery.unacked == 0b1110
    assert set(loops_of_large_work) == {None}


async def test_a_turn_counts_small_entries_at_their_inflated_size(tmp_path):
    async with running(tmp_path) as rig:
        await produce(rig, *[batch(bytes(500 * KIB), codec="zstd")] * 20)
        link, turns = await rig.subscribe(), []
        link.deliver = lambda dealt: (turns.append(len(dealt)), link.deliveries.extend(dealt))
        assert await link.take_ids(20) == list(range(20))
        assert max(turns) == 1


async def test_a_closed_consumer_keeps_nothing_that_was_read_for_it(tmp_path, monkeypatch):
    read = []

    def noted(frames):
        found = deliveries.deliveries(frames)
        read.extend(map(weakref.ref, found))
        return found

    monkeypatch.setattr(reading, "deliveries", noted)
    async with running(tmp_path) as rig:
        await rig.send(1, 1, 1)
        link = await rig.subscribe(permits=1)
        await link.take(1)
        link.consumer.close()
        assert [entry() for entry in read] == [None] * len(read) != []

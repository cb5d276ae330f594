"""Creating, moving and deleting subscriptions, and what is left of them after a restart."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from kop.broker.subscriptions import subscription as subscription_module
from kop.broker.subscriptions.contract import EARLIEST, LATEST, Ack, LastMessage, SubscriptionType
from kop.errors import (
    AlreadyExistsError,
    ConsumerBusyError,
    DamageError,
    InUseError,
    InvalidArgumentError,
    LimitError,
    NotFoundError,
    UnknownTopicError,
)
from tests.broker.subscriptions.rig import running, until
from tests.support.sends import Sender, read_body, send

SHARED = SubscriptionType.SHARED


def query(directory, statement):
    with closing(sqlite3.connect(directory / "metadata.db")) as database, database:
        return database.execute(statement).fetchall()


def stored_cursors(directory):
    return dict(query(directory, "SELECT name, value FROM metadata WHERE parent LIKE '/cursors/%'"))


class Observer:
    def __init__(self, rig):
        self.heard = []
        self.refuses = False
        rig.service.subscriptions.observers.append(self)

    async def before_first_consumer(self, key):
        self._ask("first", key.name)

    async def before_reset(self, key, offset):
        self._ask("reset", offset)

    async def before_delete(self, key):
        self._ask("delete", key.name)

    def moved(self, key, offset):
        self.heard.append(("moved", offset))

    def occupied(self, key, has_consumers):
        self.heard.append(("occupied", has_consumers))

    def _ask(self, *event):
        if self.refuses:
            raise InUseError("No.")
        self.heard.append(event)


async def test_positions_ranges_types_and_properties_outlive_a_restart(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(1, 1, 3, 1)
        link = await rig.subscribe("a/b ..", type=SHARED)
        await link.take(4)
        link.consumer.acknowledge([Ack(0), Ack(2, unacked=0b101), Ack(5)])
        await rig.subscriptions.set_position("group", 2, {"commit": 7})
        await rig.subscribe("reader", durable=False)
    async with running(tmp_path) as rig:
        assert rig.subscriptions.names() == ["a/b ..", "group"]
        group, shared = rig.subscriptions.get("group"), rig.subscriptions.get("a/b ..").stats()
        assert (group.position, group.properties, group.stats().type) == (2, {"commit": 7}, SubscriptionType.FAILOVER)
        assert (shared.position, shared.backlog, shared.type) == (1, 3, SHARED)
        link = await rig.subscribe("a/b ..", start_offset=LATEST)
        assert [(each.entry_id, each.unacked) for each in await link.take(2)] == [(1, 0), (2, 0b101)]


async def test_a_cursor_that_is_past_the_logs_end_comes_back_to_it(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(1)
        context = rig.subscriptions.context
        await context.cursors.create(rig.partition.log.name, "s", 3).durable()
    async with running(tmp_path) as rig:
        await rig.send(4)
        assert [(each.entry_id, each.unacked) for each in await (await rig.subscribe()).take(1)] == [(1, 0)]


async def test_a_change_is_stored_by_the_time_it_is_answered(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(1, 1, 1)
        link = await rig.subscribe()
        subscription = link.consumer.subscription
        seen = [stored_cursors(tmp_path)["s"]]
        link.consumer.acknowledge([Ack(0)])
        for change in link.consumer.durable, lambda: subscription.skip(1), lambda: subscription.seek(LATEST):
            await change()
            seen.append(stored_cursors(tmp_path)["s"])
        assert len(set(seen)) == 4
        await subscription.delete()
        assert stored_cursors(tmp_path) == {}


async def test_an_acknowledgement_beyond_the_stored_ranges_gets_no_receipt_and_its_message_comes_again(tmp_path):
    async with running(tmp_path, managedLedgerMaxUnackedRangesToPersist=2) as rig:
        await rig.send(*[1] * 6)
        link = await rig.subscribe(type=SHARED)
        await link.take(6)
        link.consumer.acknowledge([Ack(1), Ack(3)])
        await link.consumer.durable()
        link.consumer.acknowledge([Ack(5)])
        with pytest.raises(LimitError):
            await link.consumer.durable()
        assert link.consumer.subscription.backlog() == 3
    async with running(tmp_path) as rig:
        assert await (await rig.subscribe()).take_ids(4) == [0, 2, 4, 5]


async def test_a_seek_closes_the_consumers_and_forgets_later_acknowledgements(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(1, 3, 1)
        links = [await rig.subscribe(type=SHARED) for _ in range(2)]
        links[0].consumer.acknowledge([Ack(4)])
        await links[0].consumer.durable()
        await links[0].consumer.subscription.seek(2, by_consumer=True)
        assert [link.is_closed for link in links] == [True, True]
        links[0].consumer.acknowledge([Ack(1)])
        link = await rig.subscribe()
        assert [(each.entry_id, each.unacked) for each in await link.take(2)] == [(1, 0b110), (4, 0)]


@pytest.mark.parametrize("way", ["create", "set_position", "seek", "skip", "retention"])
async def test_a_batch_that_the_position_is_put_into_goes_on_as_a_batch_of_its_own(tmp_path, way):
    async with running(tmp_path) as rig:
        await send(rig.partition, Sender("p", rig.log.now_ms()).batch(0, b"0", b"1", b"2", b"3", compressed=True))
        subscription = await rig.subscriptions.create("s", 1 if way == "create" else 0)
        moves = {"seek": subscription.seek, "skip": subscription.skip, "retention": rig.partition.delete_before}
        await moves.get(way, lambda offset: rig.subscriptions.set_position("s", offset))(1)
    async with running(tmp_path) as rig:
        link = await rig.subscribe()
        (rest,) = await link.take(1)
        assert (rest.entry_id, rest.last_offset, rest.unacked) == (1, 3, 0)
        assert [value for _, value in read_body(rest.body)[1]] == [b"1", b"2", b"3"]
        link.consumer.acknowledge([Ack(1, unacked=0b110)])
        link.consumer.close()
        link = await rig.subscribe()
        assert [(each.entry_id, each.unacked) for each in await link.take(1)] == [(1, 0b110)]
        link.consumer.close()
        link = await rig.subscribe(permits=0)
        link.consumer.acknowledge([Ack(1)])
        await link.consumer.durable()
        assert link.consumer.subscription.position == 4


@pytest.mark.parametrize("way", ["skip", "retention"])
async def test_a_batch_is_cut_under_a_connected_consumer_unless_that_has_it_already(tmp_path, way):
    async with running(tmp_path) as rig:
        await rig.send(4)
        waiting, holding = await rig.subscribe("waiting", permits=0), await rig.subscribe("holding")
        assert await holding.take_ids(1) == [0]
        for link in (waiting, holding):
            await (link.consumer.subscription.skip if way == "skip" else rig.partition.delete_before)(1)
        waiting.consumer.grant(10)
        assert [(each.entry_id, each.unacked) for each in await waiting.take(1)] == [(1, 0)]
        for link, entry_id in ((waiting, 1), (holding, 0)):
            link.consumer.acknowledge([Ack(entry_id)])
            assert (link.consumer.subscription.position, link.deliveries) == (4, [])


async def test_a_reader_gives_its_name_up_to_a_durable_subscription_and_cannot_take_it_back(tmp_path):
    async with running(tmp_path) as rig:
        readers = [await rig.subscribe(name, durable=False) for name in ("joined", "created")]
        await rig.subscribe("joined")
        await rig.subscriptions.create("created", EARLIEST)
        assert all(reader.consumer.is_closed for reader in readers)
        assert [each.is_durable for each in rig.subscriptions] == [True, True]
        with pytest.raises(InvalidArgumentError, match="is durable"):
            await rig.subscribe("created", durable=False)


async def test_a_reader_outlives_a_seek_for_a_while_but_not_its_close(tmp_path, monkeypatch):
    async with running(tmp_path) as rig:
        await rig.send(1, 1, 1)
        link = await rig.subscribe("r", durable=False)
        await link.consumer.subscription.seek(2)
        link = await rig.subscribe("r", durable=False, start_offset=LATEST)
        assert await link.take_ids(1) == [2]
        link.consumer.close()
        assert rig.subscriptions.names() == []
        monkeypatch.setattr(subscription_module, "LINGER_MS", 1)
        await (await rig.subscribe("r", durable=False)).consumer.subscription.seek(0)
        await until(lambda: not rig.subscriptions.names())
        assert stored_cursors(tmp_path) == {}


async def test_times_and_the_last_message_are_found_among_markers(tmp_path):
    async with running(tmp_path) as rig:
        assert (await rig.subscriptions.offset_at(5), await rig.subscriptions.last_message()) == (0, None)
        now_ms, ids = rig.log.now_ms(), []
        for number in range(9):
            ids += await rig.send(1 + number % 3, publish_time=now_ms - 1000 + 10 * number)
            await rig.log.write((b"k", b"aborted"), producer=1)
            await rig.log.end(1, commit=False)
        found = [await rig.subscriptions.offset_at(now_ms - 1000 + 5 * step) for step in range(-1, 18)]
        assert found == [*(each for entry_id in ids for each in (entry_id, entry_id)), rig.partition.end_offset]
        assert await rig.subscriptions.last_message() == LastMessage(ids[-1], 2)
        await rig.send(1)
        assert await rig.subscriptions.last_message() == LastMessage(rig.partition.end_offset - 1, -1)


async def test_a_skip_counts_only_the_backlog_and_keeps_the_consumers(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(*[1] * 6)
        link = await rig.subscribe(type=SHARED)
        subscription = link.consumer.subscription
        await link.take(6)
        link.consumer.acknowledge([Ack(1)])
        await subscription.skip(2)
        assert (subscription.position, subscription.stats().unacked_messages, link.is_closed) == (3, 3, False)
        await subscription.skip_all()
        assert subscription.backlog() == 0


async def test_only_force_deletes_a_subscription_that_others_use(tmp_path):
    async with running(tmp_path) as rig:
        first, second = await rig.subscribe(type=SHARED), await rig.subscribe(type=SHARED)
        subscription = first.consumer.subscription
        with pytest.raises(AlreadyExistsError):
            await rig.subscriptions.create("s", EARLIEST)
        for attempt in first.consumer.unsubscribe, subscription.delete:
            with pytest.raises(ConsumerBusyError):
                await attempt()
        assert not await rig.subscriptions.discard("s") and not await rig.subscriptions.set_position("s", 0)
        await first.consumer.unsubscribe(force=True)
        assert (first.is_closed, second.is_closed, rig.subscriptions.names()) == (False, True, [])
        with pytest.raises(NotFoundError):
            await subscription.seek(0)


async def test_a_subscriber_that_meets_a_deletion_gets_a_new_subscription(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(1)
        old = await rig.subscriptions.create("s", LATEST)
        _, link = await asyncio.gather(old.delete(), rig.subscribe())
        assert await link.take_ids(1) == [0]
        assert list(stored_cursors(tmp_path)) == ["s"]


async def test_cursors_go_with_their_topic(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(1)
        link = await rig.subscribe()
        await link.take(1)
        link.consumer.acknowledge([Ack(0)])
        await rig.service.topics.delete(rig.subscriptions.topic)
        assert link.is_closed
        with pytest.raises(UnknownTopicError):
            await rig.subscribe()
    assert stored_cursors(tmp_path) == {}


async def test_observers_hear_of_changes_and_can_refuse_them(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(1, 1, 1)
        observer = Observer(rig)
        await rig.subscriptions.set_position("s", 1)
        (await rig.subscribe("r", durable=False)).consumer.close()
        link = await rig.subscribe()
        subscription = link.consumer.subscription
        link.consumer.acknowledge([Ack(1)])
        await link.consumer.durable()
        observer.refuses = True
        for attempt in subscription.seek(0), subscription.skip(1), subscription.delete(True), rig.subscribe("new"):
            with pytest.raises(InUseError):
                await attempt
        assert (subscription.position, link.is_closed, rig.subscriptions.names()) == (2, False, ["s"])
        observer.refuses = False
        await subscription.seek(EARLIEST)
        await subscription.delete()
        changes = [("moved", 2), ("reset", 0), ("occupied", False), ("delete", "s")]
        assert observer.heard == [("first", "s"), ("occupied", True), *changes]


async def test_a_damaged_cursor_is_refused_until_it_is_reset_and_spares_the_others(tmp_path):
    async with running(tmp_path) as rig:
        await rig.send(1, 1)
        for name in "bad", "good", "worse":
            await rig.subscriptions.create(name, 1)
    query(tmp_path, "UPDATE metadata SET value = substr(value, 1, 20) WHERE name IN ('bad', 'worse')")
    async with running(tmp_path) as rig:
        with pytest.raises(DamageError):
            await rig.subscribe("bad")
        assert "checksum" in rig.subscriptions.get("bad").stats().problem
        assert await (await rig.subscribe("good")).take_ids(1) == [1]
        await rig.subscriptions.get("worse").delete()
        await rig.subscriptions.get("bad").seek(0)
        assert await (await rig.subscribe("bad")).take_ids(2) == [0, 1]
        assert sorted(stored_cursors(tmp_path)) == ["bad", "good"]

"""Partitions that come and go among brokers in one process."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from kop.broker.ownership import holdings
from kop.broker.ownership.cluster import REPORTS_BEFORE_STANDING_ASIDE
from kop.errors import NoOwnerError, NotOwnerError, StartupError, StorageError
from kop.ledger.chain import Chain
from kop.names import Namespace
from kop.records import Record, build_batch
from kop.records.validation import validate_batch
from tests.support.batches import batch, now_ms
from tests.support.core import append, stored_records
from tests.support.local_cluster import local_cluster, until

HOME = Namespace("public", "default")
SMALL = {"offsetsTopicNumPartitions": 1}


async def values(partition):
    return [record.value for record in await stored_records(partition)]


def queue(partition, value):
    partition.append(build_batch([Record(None, value)]))
    return asyncio.ensure_future(partition.durable())


def send(partition, sequence):
    data = memoryview(bytearray(batch(b"v", producer=(7, 0, sequence))))
    return partition.append(validate_batch(data, partition.policy.batch_rules, now_ms()))


def leaders(cluster, name, index=0):
    found = (each.service.ownership.leader_of(each.service.find_topic(name), index) for each in cluster.connected)
    return {(leader.broker.id, leader.epoch) for leader in found}


async def test_a_topic_spreads_and_is_dormant_where_it_is_not_owned(tmp_path):
    async with local_cluster(tmp_path, **SMALL) as cluster:
        await cluster.create_topic("t", 24)
        assert {cluster.owner("t", index).id for index in range(24)} == {1, 2, 3}
        assert all(leaders(cluster, "t", index) == {(cluster.owner("t", index).id, 0)} for index in range(24))
        other = next(each.service for each in cluster if each is not cluster.owner("t"))
        dormant = other.find_topic("t").partitions[0]
        for use in (
            lambda: other.owned_partition(other.find_topic("t"), 0),
            lambda: dormant.end_offset,
            lambda: queue(dormant, b"x"),
        ):
            with pytest.raises(NotOwnerError):
                use()
        assert not (tmp_path / "unused").exists()


async def test_a_hand_over_runs_the_hooks_finishes_the_writes_and_keeps_the_producers(tmp_path):
    async with local_cluster(tmp_path, 2, **SMALL) as cluster:
        await cluster.create_topic("t")
        first, partition, events, writes = cluster.owner("t"), cluster.partition("t"), [], []

        async def hook(_topic, _index, released):
            await append(released, b"hook")
            writes.append(queue(released, b"in flight"))

        first.service.ownership.before_release.append(hook)
        for broker in cluster:
            broker.service.ownership.listeners.append(lambda _t, _i, each, b=broker: events.append((b, each.is_owned)))
        send(partition, 0)
        second = await cluster.move("t")
        await writes[0]
        assert events == [(first, False), (second, True)]
        assert leaders(cluster, "t") == {(second.id, 1)}
        assert send(cluster.partition("t"), 0) == 0
        assert await cluster.move("t") is first
        assert cluster.partition("t") is partition
        assert await values(partition) == [b"v", b"hook", b"in flight"]
        assert leaders(cluster, "t") == {(first.id, 2)}


async def test_a_hook_that_hangs_only_delays_a_hand_over(tmp_path, monkeypatch):
    monkeypatch.setattr(holdings, "RELEASE_STEP_MS", 20)
    async with local_cluster(tmp_path, 2, **SMALL) as cluster:
        await cluster.create_topic("t")
        first, freed = cluster.owner("t"), asyncio.Event()
        first.service.ownership.before_release.append(lambda *_: freed.wait())
        assert await cluster.move("t") is not first
        freed.set()


async def test_a_hook_that_outlasts_its_hand_over_sets_none_on_the_partition_once_it_is_back(tmp_path, monkeypatch):
    monkeypatch.setattr(holdings, "RELEASE_STEP_MS", 20)
    async with local_cluster(tmp_path, 1, **SMALL) as cluster:
        await cluster.create_topic("t")
        service, freed = cluster[1].service, asyncio.Event()
        service.ownership.before_release.insert(0, lambda *_: freed.wait())
        await cluster.move("t")
        freed.set()
        await append(cluster.partition("t"), b"a")
        assert (await service.subscriptions.of(service.find_topic("t"), 0)).names() == []


async def test_a_broker_that_stops_hands_over_first_and_one_that_is_killed_is_replaced(tmp_path):
    async with local_cluster(tmp_path, **SMALL) as cluster:
        await cluster.create_topic("t")
        await append(cluster.partition("t"), b"a")
        stopping = cluster.owner("t")
        await stopping.service.ownership.hand_over()
        assert not any(each.is_owned for each in stopping.service.topics.partitions())
        await cluster.stop(stopping)
        await cluster.settled()
        await append(cluster.partition("t"), b"b")
        await cluster.kill(cluster.owner("t"))
        await cluster.settled()
        assert await values(cluster.partition("t")) == [b"a", b"b"]


async def test_a_paused_broker_acknowledges_nothing_once_replaced_and_then_rejoins(tmp_path):
    async with local_cluster(tmp_path, 2, **SMALL) as cluster:
        await cluster.create_topic("t")
        paused, stale = cluster.owner("t"), cluster.partition("t")
        send(stale, 0)
        await stale.durable()
        await stale.log.seal()  # So that no fence tells it either.
        await paused.session.cut_off(notices=False)
        await cluster.settled()
        await append(cluster.partition("t"), b"new")
        assert stale.is_owned
        with pytest.raises(NotOwnerError):
            paused.service.owned_partition(paused.service.find_topic("t"), 0)
        with pytest.raises(NoOwnerError):
            paused.service.owner_of(paused.service.find_topic("t"), 0)
        assert send(stale, 0) == 0
        with pytest.raises(NotOwnerError):
            await stale.durable()  # The answer to a duplicate, which needs no write.
        paused.session.heal()
        await cluster.settled()
        assert paused.service.ownership.bundles_owned == 16
        assert await values(cluster.partition("t")) == [b"v", b"new"]


async def test_a_write_that_is_confirmed_after_the_lease_has_ended_is_not_acknowledged(tmp_path):
    async with local_cluster(tmp_path, 1, **SMALL) as cluster:
        await cluster.create_topic("t")
        partition, outcomes = cluster.partition("t"), []
        await append(partition, b"a")
        partition.append(build_batch([Record(None, b"b")]))
        partition.when_durable(outcomes.append)
        await cluster[1].session.cut_off(notices=False)
        assert isinstance((await until(lambda: outcomes))[0], NotOwnerError)


async def test_a_reload_that_was_paused_does_not_fence_the_next_owner(tmp_path):
    async with local_cluster(tmp_path, 2, **SMALL) as cluster:
        await cluster.create_topic("t")
        paused, stale = cluster.owner("t"), cluster.partition("t")
        name, reading, woken = stale.log.name, asyncio.Event(), asyncio.Event()

        async def get_slowly(key):
            if key.endswith(name):
                reading.set()
                await woken.wait()
            return await cluster.metadata.get(key)

        paused.session.get = get_slowly
        stale.log.failed(StorageError("A write failed."))
        await reading.wait()
        await paused.session.cut_off(notices=False)
        await cluster.settled()
        rightful = cluster.partition("t")
        await append(rightful, b"a")
        managed, paused.session.problem = rightful.log, None  # It reaches the store again, and has heard of nothing.
        paused.service.ownership._rounds.wake = lambda: None
        woken.set()
        with pytest.raises(NotOwnerError):
            await stale.ready()
        await append(rightful, b"b")
        assert rightful.log is managed
        assert Chain.unpack((await cluster.metadata.get(f"/managed-ledgers/{name}")).value, name).epoch == 1
        await paused.session.cut_off()


async def test_every_broker_learns_the_epoch_of_a_reload(tmp_path):
    async with local_cluster(tmp_path, 2, **SMALL) as cluster:
        await cluster.create_topic("t")
        cluster.partition("t").log.failed(StorageError("A write failed."))
        await until(lambda: leaders(cluster, "t") == {(cluster.owner("t").id, 1)})


async def test_a_live_brokers_id_is_refused_and_a_dead_ones_is_waited_for(tmp_path, caplog):
    caplog.set_level("INFO")
    async with local_cluster(tmp_path, 1, loadBalancerReportUpdateMinIntervalMillis=20, **SMALL) as cluster:
        with pytest.raises(StartupError, match="has the id 1; give this one its own brokerId"):
            await cluster.add(1)
        lease = await cluster.metadata.lease("/brokers/2", (await cluster.metadata.get("/brokers/1")).value)
        restart = asyncio.ensure_future(cluster.add(2))
        await until(lambda: "Broker 2 is still registered" in caplog.text)
        assert not restart.done()
        await lease.release()
        await restart
        await cluster.settled()


async def test_a_bundle_with_too_many_partitions_is_split_and_shared(tmp_path):
    limits = {"defaultNumberOfNamespaceBundles": 1, "loadBalancerNamespaceBundleMaxTopics": 5}
    async with local_cluster(tmp_path, 2, **limits, **SMALL) as cluster:
        await cluster.create_topic("t", 8)
        await cluster.owner("t").service.ownership.report_load()
        await until(lambda: len(cluster[1].service.ownership.table.namespaces[HOME]) == 2)
        await cluster.settled()
        assert Counter(cluster.owner("t", index).id for index in range(8)) == {1: 4, 2: 4}


async def test_a_busy_bundle_is_split_between_its_busy_partitions_but_not_for_one(tmp_path):
    settings = {
        "defaultNumberOfNamespaceBundles": 1,
        "loadBalancerNamespaceBundleMaxMsgRate": 1,
        "loadBalancerReportUpdateMinIntervalMillis": 30_000,
    }
    async with local_cluster(tmp_path, 2, **settings, **SMALL) as cluster:
        await cluster.create_topic("t", 8)
        ownership = cluster.owner("t").service.ownership
        for busy, splits in (((), 0), ((2,), 0), ((2, 5), 1)):
            for index in busy:
                await append(cluster.partition("t", index), *[b"x"] * 200)
            await ownership.report_load()
            assert ownership.splits == splits
        await until(lambda: len(ownership.table.namespaces[HOME]) == 2)
        await cluster.settled()
        assert cluster.owner("t", 2) is not cluster.owner("t", 5)


async def test_a_storage_limit_counts_every_brokers_partitions(tmp_path):
    async with local_cluster(tmp_path, 2, **SMALL) as cluster:
        await cluster.create_topic("t", 16)
        await cluster[1].service.tenants.set_limits(HOME, max_storage_bytes=15_000)
        for broker in cluster:
            index = next(index for index in range(16) if cluster.owner("t", index) is broker)
            await append(cluster.partition("t", index), bytes(10_000))
        for broker in cluster:
            await broker.service.ownership.report_load()
        for broker in cluster:
            await until(lambda broker=broker: broker.service.ownership.stored_elsewhere(HOME))
            await broker.service.quotas.storage.measure()
            assert broker.service.quotas.full_namespaces == {HOME}


async def test_a_deleted_namespace_leaves_the_table(tmp_path):
    async with local_cluster(tmp_path, 2, **SMALL) as cluster:
        service, namespace = cluster[1].service, Namespace("public", "brief")
        await service.tenants.create_namespace(namespace)
        await cluster.create_topic("public/brief/t", 4)
        await service.topics.delete(service.find_topic("public/brief/t"))
        await service.tenants.delete_namespace(namespace)
        await until(lambda: all(namespace not in each.service.ownership.table.namespaces for each in cluster))


async def test_a_round_visits_only_the_partitions_of_bundles_that_have_changed(tmp_path, monkeypatch):
    async with local_cluster(tmp_path, size=2) as cluster:
        await cluster.create_topic("t", 40)
        before, visited = [cluster.owner("t", index) for index in range(40)], set()
        follow = holdings.Holdings._follow_bundle

        def note(self, bundle, topic, index):
            visited.add((topic.name.local_name, index))
            follow(self, bundle, topic, index)

        monkeypatch.setattr(holdings.Holdings, "_follow_bundle", note)
        monkeypatch.setattr(holdings, "point_of", None)  # Each partition is hashed once.
        await cluster.move("t")

        moved = {("t", index) for index in range(40) if cluster.owner("t", index) is not before[index]}
        assert moved <= visited
        assert 0 < len(visited) < 40


async def test_a_broker_without_bookies_gives_its_bundles_to_one_that_has_them_and_takes_them_back(tmp_path):
    async with local_cluster(tmp_path, size=2, loadBalancerReportUpdateMinIntervalMillis=30_000) as cluster:
        await cluster.create_topic("t", 16)
        one, other = (broker.service.ownership for broker in cluster)
        one.bookkeeper, other.bookkeeper = (SimpleNamespace(problem="No bookie answers.") for _ in range(2))
        share = one.bundles_owned

        async def report(ownership, times=1):
            for _ in range(times):
                await ownership.report_load()
            token, can_write = ownership._registration.token, ownership.bookkeeper.problem is None
            await until(lambda: one._loads.of(one.members[token]).get("can_write") is can_write)

        await report(other)
        await report(one, REPORTS_BEFORE_STANDING_ASIDE)
        await cluster.settled()
        assert one.bundles_owned == share > 0, "nobody could do better"

        other.bookkeeper.problem = None
        await report(other)
        await report(one)
        await cluster.settled()
        assert one.bundles_owned == 0
        await append(cluster.partition("t"), b"served")

        one.bookkeeper.problem = None
        await report(one)
        await cluster.settled()
        assert one.bundles_owned == share

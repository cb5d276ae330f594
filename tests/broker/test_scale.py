"""With many partitions, no turn of the loop grows long, and no work is done once each that could be shared."""

import asyncio
import shutil
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import replace

from kop.broker.catalog_publisher import CatalogPublisher
from kop.ledger import replay_budget
from kop.ledger.catalog import unpack_catalog
from kop.ledger.chain import LedgerInfo
from kop.metadata import sqlite
from kop.protocol.kafka.apis import list_offsets, metadata
from kop.server import Server
from kop.system import System
from kop.system.tasks import Pace
from tests.support.core import append, first_partition, ledgers_of, running_service, settings_for
from tests.support.faulty_disk import FaultyDisk
from tests.support.wire import Connection

MANY = 60


class CountingDisk(FaultyDisk):
    def __init__(self):
        super().__init__()
        self.directory_syncs, self.renames = Counter(), Counter()

    def sync_directory(self, path):
        self.directory_syncs[path.name] += 1
        super().sync_directory(path)

    def rename(self, source, target):
        self.renames[target.suffix] += 1
        super().rename(source, target)


def calls_by_turn(monkeypatch, owner, name):
    """Counts the calls of a function, apart for each turn of the loop in which there are any."""
    counts, real = [0], getattr(owner, name)

    def counted(*arguments, **keywords):
        if counts[-1] == 0:
            asyncio.get_running_loop().call_soon(counts.append, 0)
        counts[-1] += 1
        return real(*arguments, **keywords)

    monkeypatch.setattr(owner, name, counted)
    return counts


@asynccontextmanager
async def served(directory, system=None):
    """Yields the service, and a way to make a Kafka request of it."""
    server = Server(settings_for(directory), system)
    await server.start()
    try:
        with Connection(server.listeners["kafka"][0].port) as connection:
            yield server.service, lambda *api, **fields: asyncio.to_thread(connection.call, *api, **fields)
    finally:
        await server.close()


async def written_topic(service, name, partitions, value=b"x"):
    topic = await service.create_topic(service.names.parse(name), partitions)
    await asyncio.gather(*(append(partition, value) for partition in topic.partitions))
    return topic


async def test_metadata_and_offsets_of_many_partitions_are_found_over_many_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(Pace, "STEPS_PER_TURN", 10)
    async with served(tmp_path) as (service, call):
        await service.create_topic(service.names.parse("t"), MANY)
        described = calls_by_turn(monkeypatch, metadata, "describe_leader")
        looked_up = calls_by_turn(monkeypatch, list_offsets, "loaded_partition")

        await call("Metadata", 12, topics=[{"name": "t"}])
        latest = [{"partition_index": index, "timestamp": -1} for index in range(MANY)]
        await call("ListOffsets", 5, replica_id=-1, topics=[{"name": "t", "partitions": latest}])

    assert (sum(described), max(described)) == (sum(looked_up), max(looked_up)) == (MANY, 10)


async def test_only_so_many_partitions_load_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(replay_budget, "LOADS_AT_ONCE", 5)
    async with running_service(tmp_path) as service:
        ledgers_of_log, loading = service._context.store.ledgers_of, []

        async def note(name):
            loaded = sum(each.loading is None for each in service.find_topic("t").partitions)
            loading.append(len(loading) + 1 - loaded)
            return await ledgers_of_log(name)

        await service.find_topic("__consumer_offsets").loaded()
        monkeypatch.setattr(service._context.store, "ledgers_of", note)
        await service.create_topic(service.names.parse("t"), MANY)

    assert (len(loading), max(loading)) == (MANY, 5)


async def test_a_deletion_does_not_wait_for_a_turn_to_load(tmp_path, monkeypatch):
    monkeypatch.setattr(replay_budget, "LOADS_AT_ONCE", 1)
    async with running_service(tmp_path) as service:
        async with service._context.replay_budget.loading, asyncio.timeout(20):
            topic = await service.topics.create(service.names.parse("t"), 3, {})
            await service.topics.delete(topic)
        assert service.find_topic("t") is None
        await written_topic(service, "next", 2)


async def test_a_stop_shares_its_syncs_of_the_directory_and_writes_each_index_once(tmp_path):
    disk = CountingDisk()
    async with running_service(tmp_path, System(disk=disk)) as service:
        await written_topic(service, "t", MANY)

    assert disk.renames[".index"] == MANY
    assert 0 < disk.directory_syncs["ledgers"] < MANY / 2


async def test_topics_that_one_request_deletes_share_the_syncs_that_remove_their_files(tmp_path):
    disk = CountingDisk()
    async with served(tmp_path, System(disk=disk)) as (service, call):
        names = [f"t{number}" for number in range(MANY)]
        await asyncio.gather(*(written_topic(service, name, 1) for name in names))
        async with service.topics._deletions._purging:  # Or maintenance could remove a few early.
            deleting = asyncio.create_task(call("DeleteTopics", 5, topic_names=names))
            async with asyncio.timeout(20):
                while service.find_topic(names[-1]):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)

        assert [each.error_code for each in (await deleting).responses] == [0] * MANY
        assert not list((tmp_path / "ledgers").iterdir())
        assert 0 < disk.directory_syncs["ledgers"] < MANY / 2


async def test_an_append_makes_the_catalog_describe_one_ledger_again(tmp_path, monkeypatch):
    async with running_service(tmp_path, **ledgers_of(2)) as service:
        await written_topic(service, "quiet", 3)
        partition = await first_partition(service)
        for _ in range(9):
            await append(partition, b"x")
        partition.set_policy(replace(partition.policy, rollover=replace(partition.policy.rollover, max_entries=100)))
        publisher = CatalogPublisher(service.topics, service._context.store)
        await publisher.catalog()
        monkeypatch.setattr(service._publisher, "catalog", publisher.catalog)
        described = calls_by_turn(monkeypatch, LedgerInfo, "fields")

        await append(partition, b"x")
        published = unpack_catalog(await publisher.catalog())[-1]

        assert sum(described) == 1
        assert (published.end_offset, published.ledgers) == (10, partition.log.chain.ledgers)
        assert len(published.ledgers) == 5


async def test_a_start_after_a_kill_reads_no_more_for_more_data(tmp_path, monkeypatch):
    most, least, count, size = 400_000, 50_000, 4, 50_000
    monkeypatch.setattr(replay_budget, "EMBEDDED_COSTS", (most, least))
    async with running_service(tmp_path / "killed") as service:
        topic = await written_topic(service, "t", count)
        for _ in range(40):
            await asyncio.gather(*(append(partition, bytes(size)) for partition in topic.partitions))
        await service._context.store.checkpoint()
        await asyncio.gather(*(partition.state.settled() for partition in topic.partitions))
        shutil.copytree(tmp_path / "killed", tmp_path / "left", ignore=shutil.ignore_patterns("*.new", "ballast"))

    disk = FaultyDisk()
    async with running_service(tmp_path / "left", System(disk=disk)) as service:
        await service.find_topic("t").loaded()

        assert [partition.end_offset for partition in service.find_topic("t").partitions] == [41] * count
        assert disk.bytes_read[".ledger"] < count * 40 * size / 3


async def test_topics_with_the_same_settings_share_a_policy(tmp_path):
    async with running_service(tmp_path) as service:
        one, other = await first_partition(service, "a"), await first_partition(service, "b")
        assert one.policy is other.policy

        await service.topics.reconfigure(service.find_topic("a"), lambda _: {"retention.ms": "5000"})
        assert one.policy.retention.time_ms == 5000 != other.policy.retention.time_ms


async def test_the_metadata_store_answers_a_crowd_over_several_turns_and_finishes_it_when_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "MAX_GROUP_SIZE", 10)
    store = await sqlite.SqliteMetadataStore.open(tmp_path / "metadata.db", System())
    answered = calls_by_turn(monkeypatch, sqlite, "settle")

    assert await asyncio.gather(*(store.put("/key", b"") for _ in range(MANY))) == list(range(MANY))
    assert max(answered) < MANY / 2

    *versions, _ = await asyncio.gather(*(store.put("/key", b"") for _ in range(MANY)), store.close())
    assert versions == list(range(MANY, 2 * MANY))

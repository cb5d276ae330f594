"""The workload. Clients use the broker as a protocol handler does, and tell the history all that they learn."""

import asyncio
import struct
import uuid
from collections import deque
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kop.coordinator.groups.messages import Caller, Commit, PartitionOffset, TopicPartition
from kop.coordinator.machine import Refusal
from kop.errors import (
    DamageError,
    OffsetOutOfRangeError,
    OutOfOrderSequenceError,
    StorageError,
    TopicExistsError,
    UnknownTopicError,
)
from kop.ledger.catalog import unpack_catalog
from kop.ledger.entry import payloads
from kop.ledger.local.files import LedgerFiles
from kop.ledger.local.manifest import ManifestFile
from kop.records import iter_records, validate_batch
from tests.support.batches import Record, batch
from tests.support.simulation.history import Value
from tests.support.simulation.tally import APPEND, COMMIT

KEPT, PASSING = "kept", "passing"
PARTITIONS = {KEPT: 3, PASSING: 2}
GROUPS = ("first", "second", "third")
_MAX_IN_FLIGHT = 5
_VALUE = struct.Struct(">qqq")


class Session:
    """The clients' connection to one life of the broker."""

    def __init__(self, service, coordinators, history, random, tally):
        self.service = service
        self.coordinators = coordinators
        self.groups = coordinators.groups
        self.history = history
        self.random = random
        self.tally = tally
        self._loop = asyncio.get_running_loop()
        self._pauses = {}
        self._is_ending = False
        self._dismissed = set()

    async def pause(self, typical_ms):
        """Clients end here and nowhere else, since a stopping broker lets the requests under way finish."""
        if not self._is_ending:
            elapsed = self._loop.create_future()
            self._pauses[elapsed] = self._loop.call_later(
                self.random.expovariate(1000 / typical_ms), elapsed.set_result, None
            )
            try:
                await elapsed
            finally:
                self._pauses.pop(elapsed).cancel()
        if self._is_ending or (self._dismissed and asyncio.current_task() in self._dismissed):
            raise asyncio.CancelledError

    def dismiss(self, task):
        """One client ends after its next pause."""
        self._dismissed.add(task)

    def end(self):
        self._is_ending = True
        for elapsed, timer in self._pauses.items():
            timer.cancel()
            elapsed.cancel()

    def topics(self):
        topics = [topic for topic in self.service.topics if topic.name.local_name in PARTITIONS]
        self.history.topics_listed({topic.id for topic in topics})
        return topics

    async def topic(self, name):
        while (topic := self.service.find_topic(name)) is None:
            await self.pause(50)
        return topic

    def refused(self, error):
        """Faults may make the broker refuse for a while, but none of them damages what it has promised to keep."""
        self.history.expect(not isinstance(error, DamageError), f"damage: {error}")

    def span(self, topic, index):
        partition = topic.partitions[index]
        start, end = partition.start_offset, partition.end_offset
        self.history.log(topic.id, index).spans(start, end, self.service.clock.now_ms())
        return start, end

    def append(self, partition, data):
        now_ms = self.service.clock.now_ms()
        return partition.append(validate_batch(memoryview(bytearray(data)), partition.policy.batch_rules, now_ms))

    async def read(self, topic, index, offset, max_bytes):
        """Returns the offset to go on from."""
        cursor = topic.partitions[index].cursor(offset)
        frames = cursor.read_nowait(max_bytes) or await cursor.read(max_bytes)
        self.history.log(topic.id, index).read(offset, _records(frames))
        return cursor.offset


class _Batch(NamedTuple):
    values: list[Value]
    data: bytes


class Producer:
    """Idempotent. It outlives the broker, pipelines, and starts again from its oldest batch after any trouble."""

    _news_delays_ms = (0, 10, 150)

    def __init__(self, topic_name, index):
        self.acknowledged = 0
        self._topic_name = topic_name
        self._index = index
        self.start_afresh()

    def start_afresh(self):
        self._topic_id = self._id = None
        self._sequence = self._connection = self._in_flight = 0
        self._unacknowledged = deque()

    async def run(self, session):
        typical_pause_ms = session.random.choice([40, 300, 300])
        self._reconnect()
        while True:
            await session.pause(typical_pause_ms)
            topic = await session.topic(self._topic_name)
            if topic.id != self._topic_id:
                with suppress(StorageError):
                    await self._introduce(session, topic)
                continue
            await topic.partitions[self._index].loaded()
            await self._prepare(session, topic.partitions[self._index])
            if session.random.random() < 0.05:
                self._reconnect()  # As after a timeout: what is in flight is sent again.
            for _ in range(session.random.choice([1, 1, 2, _MAX_IN_FLIGHT])):
                if self._in_flight < _MAX_IN_FLIGHT:
                    self._send(session, topic)

    async def _introduce(self, session, topic):
        self.start_afresh()
        self._id = await session.service.producer_ids.next_id()
        self._topic_id = topic.id
        session.history.producer_id_given(self._id)

    async def _prepare(self, session, partition):
        """A Kafka producer has nothing to ask of a partition before it sends."""

    def _reconnect(self):
        self._connection, self._in_flight = object(), 0

    def _send(self, session, topic):
        partition, log = topic.partitions[self._index], session.history.log(topic.id, self._index)
        now_ms = session.service.clock.now_ms()
        if self._in_flight == len(self._unacknowledged):
            self._unacknowledged.append(self._new_batch(session.random, now_ms))
        sent = self._unacknowledged[self._in_flight]
        is_oldest = self._in_flight == 0
        self._in_flight += 1
        log.sent(sent.values)
        try:
            offset = self._append(session, partition, sent, now_ms)
        except OutOfOrderSequenceError as error:
            session.history.expect(not is_oldest, f"lost: a producer's oldest batch was refused: {error}")
            self._reconnect()
        except (StorageError, UnknownTopicError) as error:
            session.refused(error)
            self._hear_of_failure(session, self._connection)
        else:
            partition.when_durable(partial(self._answered, session, self._connection, log, offset, sent.values))

    def _append(self, session, partition, sent, now_ms):
        return session.append(partition, sent.data)

    def _new_batch(self, random, now_ms):
        values = [Value(self._id, self._sequence + number, now_ms) for number in range(random.randint(1, 3))]
        padding = b"." * random.choice([0, 0, 40, 700])
        data = self._encode(random, self._sequence, [_VALUE.pack(*value) + padding for value in values], now_ms)
        self._sequence += len(values)
        return _Batch(values, data)

    def _encode(self, random, first_sequence, payloads, now_ms):
        return batch(*(Record(each, timestamp=now_ms) for each in payloads), producer=(self._id, 0, first_sequence))

    def _answered(self, session, connection, log, offset, values, error):
        if error is not None:
            self._hear_of_failure(session, connection)
            return
        log.shown(offset, values)
        if connection is self._connection and self._unacknowledged[0].values is values:
            self._unacknowledged.popleft()
            self._in_flight -= 1
            self.acknowledged += 1
            session.tally.done(APPEND)

    def _hear_of_failure(self, session, connection):
        """The news takes a while, in which the producer goes on sending."""

        def hear():
            if connection is self._connection:
                self._reconnect()

        session.service.clock.call_later(session.random.choice(self._news_delays_ms), hear)


async def follow_logs(session):
    """Reads at the end of each log, and now and then from somewhere before."""
    places = {}
    while True:
        await session.pause(25)
        if not (topics := session.topics()):
            continue
        topic = session.random.choice(topics)
        index = session.random.randrange(len(topic.partitions))
        try:
            start, end = session.span(topic, index)
            offset = max(places.get((topic.id, index), end - 1), start)
            if session.random.random() < 0.2:
                offset = session.random.randint(start, end)
            if offset < end:
                places[topic.id, index] = await session.read(topic, index, offset, session.random.choice([1, 2000]))
        except (StorageError, UnknownTopicError, OffsetOutOfRangeError) as error:
            session.refused(error)


async def follow_catalog(session, directory, disk):
    """Reads the newest ledger of each partition straight from the files, as far as the manifest allows."""
    files = LedgerFiles(directory, disk)
    while True:
        await session.pause(200)
        for published in unpack_catalog(ManifestFile(directory, disk).read().catalog):
            if published.topic.rpartition("/")[2] in PARTITIONS and published.problem is None:
                log = session.history.log(uuid.UUID(published.topic_id), published.index)
                log.published(published.end_offset)
                for ledger in [ledger for ledger in published.ledgers if ledger.length][-1:]:
                    with suppress(StorageError):  # A direct reader may be refused, but never misled.
                        frames = files.read(ledger.ledger_id, ledger.length, 0, ledger.length, True)
                        log.read(ledger.first_offset, _records(frames))


async def manage_topics(session):
    """Keeps one topic for good, and deletes and creates the other by turns."""
    service, history = session.service, session.history
    while True:
        try:
            for name, partitions in PARTITIONS.items():
                if service.find_topic(name) is None:
                    history.topic_created((await service.create_topic(service.names.parse(name), partitions)).id)
            await session.pause(1000)
            if topic := service.find_topic(PASSING):
                history.deletion_sent(topic.id)
                await service.topics.delete(topic)
                history.deletion_acknowledged(topic.id)
        except (StorageError, TopicExistsError, UnknownTopicError) as error:
            session.refused(error)
            await session.pause(50)


class Committer:
    def __init__(self, group):
        self.acknowledged = 0
        self._group = group

    async def run(self, session):
        history, group = session.history, self._group
        where = TopicPartition((await session.topic(KEPT)).id, 0)
        while True:
            replies = {}
            for _ in range(session.random.randint(1, 3)):
                offset = history.commits_sent[group] = history.commits_sent[group] + 1
                replies[offset] = session.groups.commit(group, Commit(Caller(), [PartitionOffset(where, offset)]))
            with session.tally.doing(COMMIT):
                if session.random.random() < 0.3:
                    await fetch_commit(session, group, where)
                for offset, reply in replies.items():
                    if await reply == [None]:
                        history.commit_acknowledged(group, offset)
                        self.acknowledged += 1
                        session.tally.done(COMMIT)
            await session.pause(200)


async def fetch_commit(session, group, where):
    """Returns whether the coordinator answered."""
    shown_before = session.history.commits_shown[group]
    reply = await session.groups.fetch(group, [where])
    session.history.expect(reply is not Refusal.COORDINATOR_NOT_AVAILABLE, "damage: the coordinator is out of service")
    if isinstance(reply, Refusal):
        return False
    session.history.commit_fetched(group, reply[where].offset if reply else 0, shown_before)
    return True


async def audit(session):
    """Reads all that the broker holds, trying again until it has."""
    for topic in session.topics():
        for index in range(len(topic.partitions)):
            while not await _audit_log(session, topic, index):
                await session.pause(50)
    if session.history.may_have_lost_a_suffix:
        session.history.commits_shown.clear()
    if topic := session.service.find_topic(KEPT):
        for group in GROUPS:
            while not await fetch_commit(session, group, TopicPartition(topic.id, 0)):
                await session.pause(50)
    session.history.may_have_lost_a_suffix = False


async def _audit_log(session, topic, index):
    partition = topic.partitions[index]
    try:
        await partition.loaded()
        if session.history.may_have_lost_a_suffix:
            session.history.log(topic.id, index).forget_from(partition.end_offset)
        offset, end = session.span(topic, index)
        while offset < end:
            offset = await session.read(topic, index, offset, 2**20)
    except UnknownTopicError:
        pass  # Whether it may be gone is checked whenever topics are listed.
    except (StorageError, OffsetOutOfRangeError) as error:
        session.refused(error)
        return False
    return True


def _records(frames):
    records = (record for payload in payloads(frames) for record in iter_records(payload))
    return [(record.offset, Value(*_VALUE.unpack_from(record.value))) for record in records]

"""The workload of a compacted topic: writers with and without transactions, and `read_committed` readers."""

import asyncio

from kop.broker.topic_config import TopicConfig
from kop.coordinator.groups.messages import Caller, Commit, PartitionOffset, TopicPartition
from kop.coordinator.machine import Refusal
from kop.coordinator.transactions.state import Status
from kop.errors import StaleProducerEpochError, StorageError, TopicExistsError
from kop.protocol.kafka.error_codes import ErrorCode
from kop.records import Record, build_batch
from kop.records.batch import TRANSACTIONAL
from tests.support import batches
from tests.support.committed_reader import CommittedReader, FetchError
from tests.support.sends import Message, Sender, queue
from tests.support.simulation.keyed_history import Fate
from tests.support.simulation.tally import APPEND, TRANSACTION

TOPIC = "compacted"
PARTITIONS = 2
TRANSACTORS = ("classic", "version-2")
_SETTINGS = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.1", "delete.retention.ms": "300"}
_PATIENCE_S = 20
_TRY_AGAIN = (
    Refusal.CONCURRENT_TRANSACTIONS,
    Refusal.COORDINATOR_LOAD_IN_PROGRESS,
    Refusal.NOT_COORDINATOR,
)


def writers(history):
    transactors = [Transactor(history, name, v2=name != "classic") for name in TRANSACTORS]
    return [PlainWriter(history), RepeatingWriter(history), *transactors]


class PlainWriter:
    def __init__(self, history):
        self.acknowledged = 0
        self._history = history

    async def run(self, session):
        topic = await session.topic(TOPIC)
        while True:
            await session.pause(120)
            index, unit = session.random.randrange(PARTITIONS), self._history.begin()
            unit.fate = Fate.IN_DOUBT
            try:
                _append(session, self._history, unit, topic, index)
                await topic.partitions[index].durable()
            except StorageError as error:
                session.refused(error)
            else:
                self._history.decided(unit, Fate.COMMITTED)
                self.acknowledged += 1
                session.tally.done(APPEND)


class RepeatingWriter:
    """Sends each batch as a new idempotent producer, and sends old ones again, which compaction may have removed."""

    def __init__(self, history):
        self.acknowledged = 0
        self._history = history
        self._stored = []

    async def run(self, session):
        topic = await session.topic(TOPIC)
        while True:
            await session.pause(100)
            try:
                repeats = self._stored and session.random.random() < 0.6
                await (self._repeat(session, topic) if repeats else self._write(session, topic))
            except StorageError as error:
                session.refused(error)
            else:
                self.acknowledged += 1

    async def _write(self, session, topic):
        producer = await session.service.producer_ids.next_id(), 0, 0
        index, unit = session.random.randrange(PARTITIONS), self._history.begin()
        unit.fate, records = Fate.IN_DOUBT, _new_records(session, self._history)
        data = batches.batch(
            *(batches.Record(it.value, it.key, it.headers, it.timestamp) for it in records), producer=producer
        )
        offset = session.append(topic.partitions[index], data)
        _note(self._history, unit, index, records, offset)
        await topic.partitions[index].durable()
        self._history.decided(unit, Fate.COMMITTED)
        self._stored.append((index, data, offset))
        session.tally.done(APPEND)

    async def _repeat(self, session, topic):
        index, data, offset = session.random.choice(self._stored)
        if (again := session.append(topic.partitions[index], data)) != offset:
            self._history.fail(f"duplicated: the batch at offset {offset} of partition {index} is now at {again} too")
        await topic.partitions[index].durable()


class Transactor:
    """Outlives the broker. After any trouble it starts again as a new instance, or asks what became of its commit."""

    def __init__(self, history, name, v2):
        self.acknowledged = 0
        self._history = history
        self._name = name
        self._v2 = v2
        self._producer = self._committing = None

    async def run(self, session):
        topic = await session.topic(TOPIC)
        if self._committing is None or session.random.random() < 0.3:
            self._producer = self._committing = None
        while True:
            await session.pause(60)
            if self._committing is not None:
                with session.tally.doing(TRANSACTION):
                    await self._commit(session)
            elif self._producer is None:
                timeout_ms = session.random.choice([400, 3000])
                reply = await (await session.coordinators.transactions.init(self._name, timeout_ms, None))
                self._producer = None if isinstance(reply, Refusal) else reply
            else:
                with session.tally.doing(TRANSACTION):
                    if not await self._transact(session, topic):
                        self._producer = None

    async def _transact(self, session, topic):
        """Returns whether this instance can go on."""
        unit, random = self._history.begin(), session.random
        try:
            for _ in range(random.randint(1, 3)):
                index = random.randrange(PARTITIONS)
                if not await self._enrol(session, TopicPartition(topic.id, index)):
                    return False
                _append(session, self._history, unit, topic, index, self._producer)
                await topic.partitions[index].durable()
            if random.random() < 0.5 and not await self._commit_offset(session, topic, unit):
                return False
        except (StorageError, StaleProducerEpochError) as error:
            session.refused(error)
            return False
        await session.pause(random.choice([5, 5, 200]))
        if random.random() < 0.7:
            unit.fate, self._committing = Fate.IN_DOUBT, unit
            await self._commit(session)
            return self._producer is not None
        return random.random() < 0.8 and not isinstance(await self._end(session, commit=False), Refusal)

    async def _enrol(self, session, where):
        return await session.coordinators.transactions.add(self._name, self._producer, [where]) is None

    async def _commit_offset(self, session, topic, unit):
        offsets_topic, index = session.coordinators.offsets_topic, session.groups.partition_for(self._name)
        partition, producer = offsets_topic.partitions[index], self._producer
        guard = partition.marker_guard(producer.id)
        if not await self._enrol(session, TopicPartition(offsets_topic.id, index)):
            return False
        self._history.offset_sent(unit, self._name)
        commit = Commit(Caller(), [PartitionOffset(TopicPartition(topic.id, 0), unit.number)])
        reply = session.groups.commit_in_transaction(
            self._name, commit, producer, lambda: guard == partition.marker_guard(producer.id)
        )
        return await reply == [None]

    async def _commit(self, session):
        reply = await self._end(session, commit=True)
        if reply in _TRY_AGAIN:
            return
        unit, self._committing = self._committing, None
        if reply in (Refusal.PRODUCER_FENCED, Refusal.INVALID_TXN_STATE):  # It has timed out.
            self._history.decided(unit, Fate.ABORTED)
            self._producer = None
        else:
            assert not isinstance(reply, Refusal), f"a commit was refused with {reply}"
            self._history.decided(unit, Fate.COMMITTED)
            self.acknowledged += 1
            session.tally.done(TRANSACTION)

    async def _end(self, session, *, commit):
        transactions = session.coordinators.transactions
        reply = await (await transactions.end(self._name, self._producer, commit=commit, bumps_epoch=self._v2))
        if not isinstance(reply, Refusal):
            self._producer = reply
        return reply


def _append(session, history, unit, topic, index, producer=None):
    partition, records = topic.partitions[index], _new_records(session, history)
    if producer is not None:
        first_offset = partition.append(build_batch(records, TRANSACTIONAL, producer))
    elif session.random.random() < 0.5:
        first_offset = partition.append(build_batch(records))
    else:
        first_offset = queue(partition, _as_pulsar_send(records, records[0].timestamp), deduplicate=False)
    _note(history, unit, index, records, first_offset)


def _new_records(session, history):
    """Each record names its write in a header, since a tombstone has no value to do it with."""
    random = session.random
    return [
        Record(
            b"%d" % random.randrange(random.choice([3, 20])),
            None if random.random() < 0.25 else b"value",
            session.service.clock.now_ms(),
            ((b"write", b"%d" % number),),
        )
        for number in range(len(history.writes), len(history.writes) + random.randint(1, 3))
    ]


def _note(history, unit, index, records, first_offset):
    for offset, record in enumerate(records, first_offset):
        history.written(unit, index, record.key, record.value is None, offset)


def _as_pulsar_send(records, now_ms):
    sender = Sender("keyed", now_ms)
    messages = [Message(each.value, each.key, properties=each.headers) for each in records]
    return sender.single(0, *messages) if len(messages) == 1 else sender.batch(0, *messages)


async def keep_reading(session, history):
    service = session.service
    while (topic := service.find_topic(TOPIC)) is None:
        try:
            await service.topics.create(
                service.names.parse(TOPIC), PARTITIONS, TopicConfig.parse(service.settings, _SETTINGS)
            )
        except (StorageError, TopicExistsError) as error:
            session.refused(error)
            await session.pause(50)
    while True:
        await _read_everything(session, history, topic)
        await session.pause(400)


async def audit(session, history):
    """With no writer left, every transaction must come to its end, and then all that was committed must be there."""
    topic, transactions = session.service.find_topic(TOPIC), session.coordinators.transactions
    assert topic is not None, "lost: the compacted topic"
    for _ in range(_PATIENCE_S * 10):
        states = [await transactions.describe(name) for name in TRANSACTORS]
        unfinished = [
            each
            for each in states
            if isinstance(each, Refusal) or each.status.is_ending or each.status is Status.ONGOING
        ] + [
            partition.label
            for partition in topic.partitions + session.coordinators.offsets_topic.partitions
            if partition.error or partition.stable_offset < partition.end_offset
        ]
        # Twice, because the first reading may show that a transaction in doubt was committed.
        if not unfinished and all([await _read_everything(session, history, topic) for _ in range(2)]):
            for index, partition in enumerate(topic.partitions):
                history.ended(index, partition.stable_offset)
            return
        await asyncio.sleep(0.1)
    history.fail(f"unfinished or unreadable: {unfinished}")


async def _read_everything(session, history, topic):
    """Returns whether every read was answered."""
    scans = [await _scan(session, history, topic, index) for index in range(PARTITIONS)]
    return all(scans + [await _fetch_offset(session, history, topic, group) for group in TRANSACTORS])


async def _scan(session, history, topic, index):
    partition, reader = topic.partitions[index], CommittedReader(session.service, TOPIC, index)
    await partition.loaded()
    try:
        ledgers_before = _ledger_ids(partition)
        await reader.read_to_end(session.random.choice([300, 2**20]))
    except StorageError as error:
        session.refused(error)
        return False
    except FetchError as error:
        assert error.code == ErrorCode.KAFKA_STORAGE_ERROR, f"damage or loss: a fetch failed with the code {error.code}"
        return False
    seen = [(history.writes[int(record.headers[0][1])], record) for record in reader.records]
    history.scanned(index, seen, reader.offset, was_rewritten=not ledgers_before <= _ledger_ids(partition))
    return True


def _ledger_ids(partition):
    return {ledger.ledger_id for ledger in partition.log.chain.ledgers}


async def _fetch_offset(session, history, topic, group):
    where, committed_before = TopicPartition(topic.id, 0), history.committed_offset(group)
    reply = await session.groups.fetch_stable(group, [where])
    if isinstance(reply, Refusal) or (where in reply and reply[where] is None):
        return False
    history.offset_fetched(group, reply[where].offset if reply else -1, committed_before)
    return True

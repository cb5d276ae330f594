"""A compacted partition of the broker's core, in which only the test starts maintenance and compaction."""

from contextlib import asynccontextmanager

from kop.broker.topic_config import TopicConfig
from kop.partition.reading import read_batches
from kop.records import Record, build_batch, iter_records, read_header
from kop.records.batch import CONTROL, TRANSACTIONAL
from kop.records.markers import Marker
from tests.support.committed_reader import CommittedReader
from tests.support.core import first_partition, running_service

BY_HAND = {"retentionCheckIntervalInSeconds": 10**6}
_EAGER = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0}


class CompactedLog:
    def __init__(self, directory, service, partition):
        self.directory = directory
        self.service = service
        self.partition = partition

    def now_ms(self):
        return self.service.clock.now_ms()

    def advance(self, ms):
        self.service.clock.shift_ms += ms

    async def write(self, *records, producer=None, codec=0):
        """Stores one batch of records or of keys with values, in the producer's transaction if there is one."""
        records = [each if isinstance(each, Record) else Record(*each, self.now_ms()) for each in records]
        transaction = (codec,) if producer is None else (codec | TRANSACTIONAL, (producer, 0))
        offset = self.partition.append(build_batch(records, *transaction))
        await self.partition.durable()
        return [record._replace(offset=at) for at, record in enumerate(records, offset)]

    async def end(self, producer, *, commit):
        self.partition.append_marker(Marker(producer, 0, commit, 0))
        await self.partition.durable()

    async def roll(self):
        await self.partition.log.seal()

    async def compact(self):
        await self.partition.compact(lambda: False)

    async def roll_and_compact(self):
        await self.roll()
        await self.compact()

    def reader(self, offset=None):
        return CommittedReader(self.service, "t", offset=self.partition.start_offset if offset is None else offset)

    async def contents(self):
        return [(record.key, record.value) for record in await self.reader().read_to_end()]

    async def stored_offsets(self, *, markers=False):
        """Those of the records, aborted or not, or else those of the markers."""
        return [
            record.offset
            async for batch in read_batches(self.partition, self.partition.start_offset)
            if bool(read_header(batch).attributes & CONTROL) == markers
            for record in iter_records(batch)
        ]

    def ledger_ids(self):
        return [ledger.ledger_id for ledger in self.partition.log.chain.ledgers]

    def check_files(self):
        in_use = {each.ledger_id for owner in self.service.topics.partitions() for each in owner.log.chain.ledgers}
        files = list((self.directory / "ledgers").iterdir())
        assert {int(path.stem) for path in files if path.suffix == ".ledger"} == in_use
        assert {int(path.name.partition(".")[0]) for path in files} == in_use


@asynccontextmanager
async def compacted_log(directory, topic_settings=None, system=None, **settings):
    async with running_service(directory, system, **BY_HAND | settings) as service:
        if service.find_topic("t") is None:
            texts = {name: str(value) for name, value in (_EAGER | (topic_settings or {})).items()}
            await service.topics.create(service.names.parse("t"), 1, TopicConfig.parse(service.settings, texts))
        for partition in service.topics.partitions():
            await partition.ready()
        yield CompactedLog(directory, service, await first_partition(service))

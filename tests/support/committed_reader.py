"""A `read_committed` consumer inside the broker's loop. It goes through the broker's own fetch, with no wire."""

import asyncio
from collections import deque
from types import SimpleNamespace

from kop.protocol.kafka.fetch_pass import FetchPass
from kop.protocol.kafka.fetch_wire import PartitionRead
from kop.protocol.kafka.read_ahead import ReadAhead
from kop.records import iter_records, read_header
from kop.records.batch import CONTROL, TRANSACTIONAL
from kop.records.markers import is_commit
from kop.security.identity import ANONYMOUS


class FetchError(Exception):
    @property
    def code(self):
        return self.args[0]


class CommittedReader:
    def __init__(self, service, topic_name, index=0, offset=0):
        self.offset = offset
        self.records = []
        session = service.open_session(ANONYMOUS, None, "127.0.0.1")
        self._context = SimpleNamespace(service=service, session=session, read_ahead=ReadAhead(service.clock))
        self._read = PartitionRead(topic_name, index)

    async def fetch(self, max_bytes=2**20):
        """Returns whether it has reached the stable offset."""
        self._read.offset, self._read.max_bytes = self.offset, max_bytes
        request = SimpleNamespace(version=12, isolation_level=1, max_bytes=max_bytes)
        fetch = FetchPass(self._context, request, [self._read])
        while (waiting := fetch.advance()) is not None:
            await asyncio.wait([waiting])
        (result,) = fetch.results
        if result.error_code:
            raise FetchError(result.error_code)
        self._take(_split(memoryview(b"".join(result.batches))), result.aborted)
        return self.offset >= result.stable_offset

    async def read_to_end(self, max_bytes=2**20):
        while not await self.fetch(max_bytes):
            pass
        return self.records

    def _take(self, batches, aborted_ranges):
        """As the Java client does: a response says where aborts begin, and only their markers say where they end."""
        beginnings = deque(sorted((first_offset, producer_id) for producer_id, first_offset, _ in aborted_ranges))
        aborting = set()
        for batch in batches:
            header, records = read_header(batch), list(iter_records(batch))
            last_offset = header.base_offset + header.last_offset_delta
            assert last_offset >= self.offset, f"a fetch at offset {self.offset} gave a batch that ends before it"
            while header.producer_id >= 0 and beginnings and beginnings[0][0] <= last_offset:
                aborting.add(beginnings.popleft()[1])
            if header.attributes & CONTROL:
                if not is_commit(records[0]):
                    aborting.discard(header.producer_id)
            elif not (header.attributes & TRANSACTIONAL and header.producer_id in aborting):
                self.records += [record for record in records if record.offset >= self.offset]
            self.offset = last_offset + 1


def _split(data):
    while data:
        size = read_header(data).size
        yield data[:size]
        data = data[size:]

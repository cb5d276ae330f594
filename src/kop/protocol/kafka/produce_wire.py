"""Produce, read and written directly: batches stay in the receive buffer."""

from collections.abc import Sequence

from kop.protocol.kafka.wire import LeaderHint, WireReader, WireWriter
from kop.records.reader import Reader


class PartitionWrite:
    """One partition's part of the request, and then of the response."""

    def __init__(self, wire: WireReader) -> None:
        self._read(wire)

    def _read(self, wire: WireReader) -> None:
        self.index = wire.reader.int32()
        self.source: Reader | None = wire.reader
        """The reader of the whole request, until the records have been dealt with."""
        self.size = wire.bytes_size(True)
        self.start = wire.reader.skip(max(self.size, 0))
        wire.skip_tags()
        self.error_code = 0
        self.error_message: str | None = None
        self.record_errors: Sequence[tuple[int, str]] = ()
        self.base_offset = -1
        self.log_append_time_ms = -1
        self.log_start_offset = -1
        self.leader: LeaderHint | None = None

    @property
    def records(self) -> memoryview | None:
        return None if self.source is None or self.size < 0 else self.source.view[self.start : self.start + self.size]


class ProduceRequest:
    def __init__(self, wire: WireReader, version: int) -> None:
        self.version = version
        self.flexible = wire.flexible
        self.topics: list[tuple[str | bytes, list[PartitionWrite]]] = []
        self._read(wire)

    def _read(self, wire: WireReader) -> None:
        reader = wire.reader
        self.transactional_id = wire.string(True)
        self.acks = reader.int16()
        reader.skip(4)  # The timeout is for replication. An append here ends with its own success or failure.
        for _topic in range(wire.count(False)):
            name_or_id = wire.topic(self.version >= 13)
            writes = []
            for _partition in range(wire.count(False)):
                writes.append(PartitionWrite(wire))
            wire.skip_tags()
            self.topics.append((name_or_id, writes))
        wire.skip_tags()

    def encode_response(self, throttle_ms: int = 0) -> bytes:
        out = WireWriter(self.flexible)
        leaders = []
        out.count(len(self.topics))
        for name_or_id, writes in self.topics:
            out.topic(name_or_id)
            out.count(len(writes))
            for write in writes:
                out.int32(write.index)
                out.int16(write.error_code)
                out.int64(write.base_offset)
                out.int64(write.log_append_time_ms)
                if self.version >= 5:
                    out.int64(write.log_start_offset)
                if self.version >= 8:
                    out.count(len(write.record_errors))
                    for batch_index, message in write.record_errors:
                        out.int32(batch_index)
                        out.string(message)
                        out.no_tags()
                    out.string(write.error_message)
                if write.leader is None or self.version < 10:
                    out.no_tags()
                else:
                    out.current_leader(0, write.leader)
                    leaders.append(write.leader)
            out.no_tags()
        out.int32(throttle_ms)
        if leaders:
            out.node_endpoints(leaders)
        else:
            out.no_tags()
        return out.out.take()

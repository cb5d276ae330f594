"""Fetch, read and written directly: batches go out as views of what was read."""

from collections.abc import Sequence

from kop.protocol.kafka.wire import LeaderHint, WireReader, WireWriter

_FIRST_VERSION_WITH_LEADERS = 16


class PartitionRead:
    """What a client wants of one partition. A session keeps it from fetch to fetch."""

    def __init__(self, topic: str | bytes, index: int) -> None:
        self.topic = topic
        self.index = index
        self.current_leader_epoch = -1
        self.offset = 0
        self.last_fetched_epoch = -1
        self.max_bytes = 0
        self.reported_high_watermark = -2
        self.reported_log_start_offset = -2


class PartitionResult:
    def __init__(self, read: PartitionRead) -> None:
        self.read = read
        self.error_code = 0
        self.high_watermark = -1
        self.stable_offset = -1
        self.log_start_offset = -1
        self.aborted: Sequence[tuple[int, int, int]] | None = None
        self.diverging_epoch: tuple[int, int] | None = None
        self.leader: LeaderHint | None = None
        self.batches: Sequence[memoryview] = ()  # Each holds one or more whole batches.
        self.size = 0


class FetchRequest:
    def __init__(self, wire: WireReader, version: int) -> None:
        self.version = version
        self.flexible = wire.flexible
        self.session_id = 0
        self.session_epoch = -1
        self.reads: list[PartitionRead] = []
        self.forgotten: list[tuple[str | bytes, int]] = []
        self._read(wire)

    def _read(self, wire: WireReader) -> None:
        reader = wire.reader
        if self.version < 15:
            reader.skip(4)  # The replica id. There are no followers.
        self.max_wait_ms = reader.int32()
        self.min_bytes = reader.int32()
        self.max_bytes = reader.int32()
        self.isolation_level = reader.int8()
        if self.version >= 7:
            self.session_id = reader.int32()
            self.session_epoch = reader.int32()
        for _topic in range(wire.count(False)):
            topic = wire.topic(self.version >= 13)
            for _partition in range(wire.count(False)):
                self._read_partition(wire, topic)
            wire.skip_tags()
        for _topic in range(wire.count(False) if self.version >= 7 else 0):
            topic = wire.topic(self.version >= 13)
            for _partition in range(wire.count(False)):
                self.forgotten.append((topic, reader.int32()))
            wire.skip_tags()
        if self.version >= 11:
            wire.string(False)  # The client's rack.
        wire.skip_tags()

    def _read_partition(self, wire: WireReader, topic: str | bytes) -> None:
        reader = wire.reader
        read = PartitionRead(topic, reader.int32())
        if self.version >= 9:
            read.current_leader_epoch = reader.int32()
        read.offset = reader.int64()
        if self.version >= 12:
            read.last_fetched_epoch = reader.int32()
        if self.version >= 5:
            reader.skip(8)  # A follower's log start offset.
        read.max_bytes = reader.int32()
        wire.skip_tags()
        self.reads.append(read)

    def encode_response(
        self, error_code: int, session_id: int, results: list[PartitionResult], throttle_ms: int = 0
    ) -> list[bytes | memoryview]:
        out = WireWriter(self.flexible)
        buffers: list[bytes | memoryview] = []
        out.int32(throttle_ms)
        if self.version >= 7:
            out.int16(error_code)
            out.int32(session_id)
        leaders = []
        topics = _runs_of_one_topic(results)
        out.count(len(topics))
        for run in topics:
            out.topic(run[0].read.topic)
            out.count(len(run))
            for result in run:
                self._write_partition(out, result, buffers)
                if result.leader is not None and self.version >= _FIRST_VERSION_WITH_LEADERS:
                    leaders.append(result.leader)
            out.no_tags()
        if leaders:
            out.node_endpoints(leaders)
        else:
            out.no_tags()
        buffers.append(out.out.take())
        return buffers

    def _write_partition(self, out: WireWriter, result: PartitionResult, buffers: list[bytes | memoryview]) -> None:
        out.int32(result.read.index)
        out.int16(result.error_code)
        out.int64(result.high_watermark)
        out.int64(result.stable_offset)
        if self.version >= 5:
            out.int64(result.log_start_offset)
        out.count(-1 if result.aborted is None else len(result.aborted))
        for producer_id, first_offset, _ in result.aborted or ():
            out.int64(producer_id)
            out.int64(first_offset)
            out.no_tags()
        if self.version >= 11:
            out.int32(-1)  # The preferred read replica.
        out.count(result.size)
        if result.size:
            buffers.append(out.out.take())
            buffers += result.batches
        if result.leader is not None and self.version >= _FIRST_VERSION_WITH_LEADERS:
            out.current_leader(1, result.leader)
        elif result.diverging_epoch is None:
            out.no_tags()
        else:
            out.out.raw(b"\x01\x00\x0d")  # One tagged field: number 0, of 13 bytes.
            out.int32(result.diverging_epoch[0])
            out.int64(result.diverging_epoch[1])
            out.no_tags()


def _runs_of_one_topic(results: list[PartitionResult]) -> list[list[PartitionResult]]:
    """The order of partitions is kept, because it decides who is served first."""
    runs: list[list[PartitionResult]] = []
    topic = None
    for result in results:
        if result.read.topic != topic:
            topic = result.read.topic
            runs.append([])
        runs[-1].append(result)
    return runs

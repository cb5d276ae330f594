"""OffsetCommit and TxnOffsetCommit, read and written directly. They list topics alike, and are answered alike."""

from kop.protocol.kafka.wire import WireReader, WireWriter


class PartitionCommit:
    """One partition's part of the request, and then of the response."""

    def __init__(self, wire: WireReader, has_leader_epoch: bool) -> None:
        reader = wire.reader
        self.index = reader.int32()
        self.offset = reader.int64()
        self.leader_epoch = reader.int32() if has_leader_epoch else -1
        self.metadata = wire.string(True) or ""
        self.error_code = 0
        wire.skip_tags()


class CommitRequest:
    """A field that the API or its version lacks keeps its default."""

    def __init__(self, wire: WireReader, version: int, is_transactional: bool) -> None:
        self.transactional_id = ""
        self.producer_id = self.producer_epoch = self.generation = self.retention_ms = -1
        self.member_id = ""
        self.instance_id: str | None = None
        self.topics: list[tuple[str | bytes, list[PartitionCommit]]] = []
        self._flexible = wire.flexible
        self._has_throttle_time = is_transactional or version >= 3
        if is_transactional:
            self._read_transactional(wire, version)
        else:
            self._read_plain(wire, version)
        wire.skip_tags()

    def _read_plain(self, wire: WireReader, version: int) -> None:
        self.group_id = wire.string(False) or ""
        self._read_member(wire, version >= 7)
        if version <= 4:
            self.retention_ms = wire.reader.int64()
        self._read_topics(wire, version >= 10, version >= 6)

    def _read_transactional(self, wire: WireReader, version: int) -> None:
        self.transactional_id = wire.string(False) or ""
        self.group_id = wire.string(False) or ""
        self.producer_id = wire.reader.int64()
        self.producer_epoch = wire.reader.int16()
        if version >= 3:
            self._read_member(wire, True)
        self._read_topics(wire, version >= 6, version >= 2)

    def _read_member(self, wire: WireReader, has_instance_id: bool) -> None:
        self.generation = wire.reader.int32()
        self.member_id = wire.string(False) or ""
        if has_instance_id:
            self.instance_id = wire.string(True)

    def _read_topics(self, wire: WireReader, by_id: bool, has_leader_epoch: bool) -> None:
        for _topic in range(wire.count(False)):
            name_or_id = wire.topic(by_id)
            self.topics.append(
                (name_or_id, [PartitionCommit(wire, has_leader_epoch) for _ in range(wire.count(False))])
            )
            wire.skip_tags()

    def encode_response(self) -> bytes:
        out = WireWriter(self._flexible)
        if self._has_throttle_time:
            out.int32(0)
        out.count(len(self.topics))
        for name_or_id, commits in self.topics:
            out.topic(name_or_id)
            out.count(len(commits))
            for commit in commits:
                out.int32(commit.index)
                out.int16(commit.error_code)
                out.no_tags()
            out.no_tags()
        out.no_tags()
        return out.out.take()

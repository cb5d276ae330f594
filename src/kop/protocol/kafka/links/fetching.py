"""Fetches from one of the source's brokers, over a connection of its own."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple
from uuid import UUID

from kop.protocol.kafka.error_codes import ErrorCode
from kop.protocol.kafka.links import apis
from kop.protocol.kafka.links.apis import SourceError, error_name
from kop.protocol.kafka.links.cluster import Leader, Place, list_offsets
from kop.protocol.kafka.links.connection import Connection
from kop.records.foreign import MAX_OFFSET, ForeignBatch, import_batches
from kop.system.heavy_work import run_heavy

MAX_FETCH_BYTES = 4 * 1024 * 1024
PARTITION_BYTES = 1024 * 1024
MAX_WAIT_MS = 500

_Request = apis.FETCH.messages.Request


class Spot(NamedTuple):
    """A partition at the source, as a fetch names it."""

    place: Place
    topic_id: UUID | None
    leader: Leader


class Fetched(NamedTuple):
    error_code: int
    start_offset: int
    high_watermark: int
    records: bytes | memoryview


class Fetcher:
    """It never reconnects unnoticed, because a source that has been away may have lost records."""

    def __init__(self, connection: Connection, max_inflated_size: int) -> None:
        self._connection = connection
        self._max_inflated_size = max_inflated_size

    async def fetch(
        self, offsets: Mapping[Spot, int], partition_bytes: int = PARTITION_BYTES, wait_ms: int = MAX_WAIT_MS
    ) -> dict[Spot, Fetched]:
        """The first partition with records gets at least one batch. A throttled answer leaves partitions out."""
        by_topic = defaultdict(list)
        for spot, offset in offsets.items():
            asked = _Request.FetchTopic.FetchPartition(
                partition=spot.place[1],
                current_leader_epoch=spot.leader.epoch,
                fetch_offset=offset,
                partition_max_bytes=partition_bytes,
            )
            by_topic[spot.place[0], spot.topic_id].append(asked)
        topics = [
            _Request.FetchTopic(topic=name, topic_id=id, partitions=each) for (name, id), each in by_topic.items()
        ]
        request = _Request(max_wait_ms=wait_ms, min_bytes=1, max_bytes=MAX_FETCH_BYTES, topics=topics)
        by_id = all(topic_id is not None for _, topic_id in by_topic)
        api = apis.FETCH if by_id else apis.FETCH_BY_NAME
        reply = await self._connection.call(api, request, may_reconnect=False)
        if reply.error_code:
            raise SourceError(f"The source refuses to be fetched from ({error_name(reply.error_code)}).")
        spots = {(key, spot.place[1]): spot for spot in offsets for key in (spot.place[0], spot.topic_id)}
        return {
            spots[key]: Fetched(each.error_code, each.log_start_offset, each.high_watermark, each.records or b"")
            for topic in reply.responses
            for each in topic.partitions
            if (key := (topic.topic_id or topic.topic, each.partition_index)) in spots
        }

    async def fetch_one(self, spot: Spot, offset: int, max_bytes: int, wait_ms: int = 0) -> Fetched:
        """Of the partition's errors only OFFSET_OUT_OF_RANGE is returned. The others are raised."""
        fetched = (await self.fetch({spot: offset}, max_bytes, wait_ms)).get(spot)
        if fetched is None:
            raise SourceError("The source is throttling the link.")
        if fetched.error_code != ErrorCode.OFFSET_OUT_OF_RANGE:
            check_answer(fetched)
        return fetched

    async def edge(self, spot: Spot, edge: int) -> int:
        found = await list_offsets(self._connection, {spot.place: spot.leader}, edge, may_reconnect=False)
        if spot.place not in found:
            raise SourceError("The source does not tell the partition's offsets.")
        return found[spot.place]

    async def batches(self, fetched: Fetched) -> list[ForeignBatch]:
        """Those below the high watermark. Even a small batch may inflate to a large one, so a thread checks them."""
        if not fetched.records:
            return []
        batches = await run_heavy(import_batches, fetched.records, self._max_inflated_size)
        return [each for each in batches if each.end_offset <= fetched.high_watermark]

    def close(self) -> None:
        self._connection.close()


def check_answer(fetched: Fetched) -> None:
    if fetched.error_code:
        raise SourceError(f"The source answers a fetch with {error_name(fetched.error_code)}.")
    if not (0 <= fetched.high_watermark < MAX_OFFSET and fetched.start_offset < MAX_OFFSET):
        raise SourceError("The source answers a fetch with impossible offsets.")

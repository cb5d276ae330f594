"""The entry layout, judged by the protobuf library."""

import random

import pytest

from kop.ledger.entry import EntryHeads, EntryScanner, gather_payloads
from kop.ledger.frames import FRAME_HEADER_SIZE, make_frame, verified_size
from kop.ledger.interceptors import append_index
from kop.records import Record, iter_records
from tests.support.core import append, first_partition, running_service
from tests.support.message_layout import split_body, split_prefix


@pytest.mark.parametrize(
    ("interceptors", "has_timestamp"),
    [
        ("org.apache.pulsar.common.intercept.AppendIndexMetadataInterceptor", False),
        ("org.apache.pulsar.common.intercept.AppendBrokerTimestampMetadataInterceptor", True),
    ],
)
async def test_an_entry_has_pulsars_layout_and_the_index_of_its_last_record(tmp_path, interceptors, has_timestamp):
    async with running_service(tmp_path, brokerEntryMetadataInterceptors=interceptors) as service:
        partition = await first_partition(service)
        await append(partition, b"a", b"b")
        before = service.clock.now_ms()
        await append(partition, *(Record(None, b"v", timestamp) for timestamp in (7, 9, 8)))
        frames = await partition.cursor(2).read(1000)
    entry = bytes(frames[FRAME_HEADER_SIZE:])

    broker, body = split_prefix(entry)
    assert (broker.index, broker.broker_timestamp >= before, broker.HasField("version")) == (4, has_timestamp, False)

    metadata, payload = split_body(body)
    assert [(each.key, each.value) for each in metadata.properties] == [("entry.format", "kafka")]
    assert (metadata.num_messages_in_batch, metadata.event_time) == (3, 9)
    assert [record.offset for record in iter_records(memoryview(payload))] == [2, 3, 4]

    scanner = EntryScanner(frames)
    assert scanner.next_entry()
    assert (scanner.first_offset, scanner.last_offset, scanner.max_timestamp) == (2, 4, 9)
    assert scanner.publish_time == metadata.publish_time >= before


def test_every_byte_of_a_frame_and_its_place_are_checksummed():
    frame = make_frame(7, 100, b"index", memoryview(b"payload"))
    assert verified_size(memoryview(frame + bytes(50)), 7, 100) == len(frame)
    assert verified_size(memoryview(frame), 8, 100) == verified_size(memoryview(frame), 7, 101) == 0
    for at in range(len(frame)):
        damaged = bytearray(frame)
        damaged[at] ^= 1
        assert verified_size(memoryview(damaged), 7, 100) == 0


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_gathering_keeps_every_payload_byte_in_order(kind):
    rng, heads = random.Random(4), EntryHeads((append_index,))
    sent = [rng.randbytes(rng.choice([1, 70, 3000, 20_000])) for _ in range(60)]
    frames = (make_frame(1, 0, heads.for_kafka_batch(each, 0, 1, -1, 0), memoryview(each)) for each in sent)
    stored, gathered = memoryview(kind(b"".join(frames))), []
    assert gather_payloads(stored, gathered) == len(stored)
    assert b"".join(gathered) == b"".join(sent)
    assert len(gathered) == 1 + sum(len(each) == 20_000 for each in sent[1:])

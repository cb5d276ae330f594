import pytest

from kop.errors import MalformedError
from kop.records import iter_records
from kop.records.pulsar.message import FROM_KAFKA
from kop.records.pulsar.to_kafka import batch_from_message
from tests.records.pulsar.stored import valid
from tests.support.message_layout import batch_body, single

SEQUENCE_ID = b"\x40\x81\x01"
SINGLES = (
    single(b"one", SEQUENCE_ID, partition_key="key", event_time=4000),
    single(b""),
    single(b"\x18\x01", partition_key=""),
    single(b"unusual", ordering_key=b"k"),
    single(b"last", event_time=1),
)


def read(body, header, flags, base_timestamp):
    header.base_timestamp = base_timestamp
    try:
        return list(iter_records(batch_from_message(memoryview(body), header, flags)))
    except MalformedError as error:
        return str(error)


@pytest.mark.parametrize("flags", [0, FROM_KAFKA])
def test_no_changed_byte_makes_the_shorter_way_differ_from_the_full_one(flags):
    """A negative base timestamp rules the shorter way out, and leaves the records as they are."""
    body = batch_body(*SINGLES)
    header, outcomes = valid(body).header, set()
    for at in range(len(body) - sum(map(len, SINGLES)), len(body)):
        for byte in {0, 1, 0x12, 0x18, 0x28, 0x40, 127, 128, 255, body[at] ^ 1, body[at] ^ 2, body[at] ^ 128, body[at]}:
            changed = body[:at] + bytes([byte]) + body[at + 1 :]
            found = read(changed, header, flags, 2000)
            assert found == read(changed, header, flags, -1), (at, byte)
            outcomes.add(type(found))
    assert outcomes == {list, str}

import random
import sys
import tracemalloc

import lz4.frame
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kop.errors import BatchTooLargeError, InvalidBatchError, KopError, MalformedError
from kop.records import Record, build_batch, iter_records, validate_batch
from kop.records.batch import find_record
from kop.records.codecs import LZ4, decompress
from kop.records.rules import BatchRules
from kop.records.threads import let_other_threads_run
from tests.support import batches

LIMIT = 1 << 20
COMPRESSED = [name for name in batches.CODECS if name != "none"]

fields = st.none() | st.binary(max_size=200)
headers = st.lists(st.tuples(st.text(max_size=5).map(str.encode), fields), max_size=3).map(tuple)
records = st.lists(st.builds(Record, fields, fields, st.integers(-1, 2**40), headers), min_size=1, max_size=5)


def validate(data, inflate_limit=LIMIT):
    return validate_batch(memoryview(bytearray(data)), BatchRules(1 << 30, inflate_limit), batches.now_ms())


def as_records(fetched):
    return [Record(each.key, each.value, each.timestamp, each.headers, each.offset) for each in fetched]


def numbered(given_records):
    return [record._replace(offset=offset) for offset, record in enumerate(given_records)]


@given(records, st.integers(0, 4))
def test_a_built_batch_is_read_by_an_independent_decoder(given_records, codec):
    assert as_records(batches.read_records(build_batch(given_records, codec).batch)) == numbered(given_records)


@given(records, st.sampled_from(list(batches.CODECS)))
def test_an_independently_built_batch_is_accepted_unchanged(given_records, codec):
    theirs = [batches.Record(each.value, each.key, each.headers, each.timestamp) for each in given_records]
    sent = batches.batch(*theirs, codec=codec)
    valid = validate(sent)
    assert valid.batch == sent
    assert list(iter_records(valid.batch)) == numbered(given_records)


@settings(max_examples=600)
@given(st.sampled_from(list(batches.CODECS)), st.booleans(), st.data())
def test_a_mangled_batch_is_refused_or_is_one_that_consumers_can_read(codec, before_compressing, data):
    def mangle(payload):
        at = data.draw(st.integers(0, len(payload)))
        return payload[:at] + data.draw(st.binary(max_size=3)) + payload[at + data.draw(st.integers(0, 3)) :]

    record = batches.Record(b"value", b"key", ((b"h", b"v"),))
    plain = b"".join(batches.sized(batches.record_body(record, offset)) for offset in range(2))
    payload = batches.compress(mangle(plain), codec) if before_compressing else mangle(batches.compress(plain, codec))
    try:
        valid = validate(batches.wrap(payload, codec=codec, count=2))
    except KopError:
        return
    assert [each.offset for each in iter_records(valid.batch)] == [0, 1]


@pytest.mark.parametrize("codec", COMPRESSED)
def test_a_batch_may_inflate_to_the_limit_and_no_further(codec):
    sent = batches.batch(bytes(600_000), codec=codec)
    size = validate(sent).inflated_size
    assert validate(sent, size).inflated_size == size > 600_000
    with pytest.raises(BatchTooLargeError, match="maxInflatedBatchSize"):
        validate(sent, size - 1)


@pytest.mark.parametrize("codec", COMPRESSED)
def test_a_bomb_is_refused_without_being_inflated(codec):
    bomb = bytearray(batches.batch(bytes(32 * LIMIT), codec=codec))
    tracemalloc.start()
    try:
        with pytest.raises(BatchTooLargeError):
            validate_batch(memoryview(bomb), BatchRules(1 << 30, LIMIT), batches.now_ms())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * LIMIT


def test_a_timestamp_that_overflows_is_refused():
    body = batches.record_body(batches.Record(), timestamp_delta=2**63 - 1)
    with pytest.raises(InvalidBatchError, match="64 bits"):
        validate(batches.wrap(batches.sized(body), base_timestamp=2))


@pytest.mark.parametrize("checksums", [True, False])
def test_an_lz4_frame_is_judged_as_the_reference_decoder_judges_it(checksums):
    def outcome(decode, frame):
        try:
            return bytes(decode(frame))
        except (MalformedError, RuntimeError):
            return None

    options = {"content_checksum": checksums, "block_checksum": checksums, "store_size": checksums}
    content = bytes(70_000) + random.Random(0).randbytes(61_072 + 40)  # A compressed block, a mixed one, a stored one.
    frame = lz4.frame.compress(content, block_linked=False, **options)
    assert decompress(LZ4, memoryview(frame), LIMIT) == content
    for at in [*range(40), *range(len(frame) - 60, len(frame))]:
        for damaged in (frame[:at], frame[:at] + bytes([frame[at] ^ 0x41]) + frame[at + 1 :]):
            ours = outcome(lambda data: decompress(LZ4, memoryview(data), LIMIT), damaged)
            assert ours == outcome(lz4.frame.decompress, damaged), at


def test_only_so_many_records_are_renumbered():
    record = batches.sized(batches.record_body(batches.Record(b"")))
    with pytest.raises(InvalidBatchError, match="too many records to renumber"):
        validate(batches.wrap(record * 100_001, count=100_001))


def test_a_batch_that_grows_past_the_limit_when_it_is_rebuilt_is_refused():
    sent = bytearray(batches.batch(bytes(5000), codec="gzip"))
    with pytest.raises(BatchTooLargeError):
        validate_batch(memoryview(sent), BatchRules(1000, LIMIT, codec=0), batches.now_ms())


def test_a_long_scan_passes_through_the_interpreter_where_threads_can_switch():
    data, callers = memoryview(batches.batch(*[b""] * 10_000)), []
    sys.setprofile(lambda frame, event, _: callers.append(frame.f_code) if event == "call" else None)
    try:
        assert find_record(data, 2**62, 0) is None
    finally:
        sys.setprofile(None)
    assert callers.count(let_other_threads_run.__code__) == 2

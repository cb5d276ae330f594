from kop.records import iter_records, validate_batch
from kop.records.codecs import LZ4
from kop.records.rules import BatchRules
from tests.support.batches import batch, now_ms


def test_bytes_after_a_batch_stay_out_of_it_when_the_topic_compresses_it():
    sent = memoryview(bytearray(batch(b"one", b"two") + b"tail"))
    valid = validate_batch(sent, BatchRules(1000, 1000, codec=LZ4), now_ms())
    assert [record.value for record in iter_records(valid.batch)] == [b"one", b"two"]

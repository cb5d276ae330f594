import sys

from kop.records.pulsar.from_kafka import message_from_batch
from kop.records.threads import let_other_threads_run
from tests.records.pulsar.stored import entry_of
from tests.support.batches import Record, batch


def test_a_long_conversion_passes_through_the_interpreter_where_threads_can_switch():
    data, callers = memoryview(batch(*[bytes(1000)] * 1000)), []
    sys.setprofile(lambda frame, event, _: callers.append(frame.f_code) if event == "call" else None)
    try:
        message_from_batch(data, 0)
    finally:
        sys.setprofile(None)
    assert callers.count(let_other_threads_run.__code__) >= 10


def test_a_batch_that_outgrows_its_buffer_comes_back_whole():
    sent = batch(*[Record(b"v", None, ((b"h", b"\xff" * 7_000),))] * 1000)
    assert entry_of(message_from_batch(memoryview(sent), 0)).batch() == sent

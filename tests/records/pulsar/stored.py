"""Takes messages through an entry, as a log would."""

from kop.ledger.entry import EntryHeads, EntryScanner
from kop.ledger.frames import make_frame
from kop.ledger.interceptors import append_index
from kop.records.pulsar.validation import validate_message
from kop.records.rules import BatchRules

NOW_MS = 5000
RULES = BatchRules(max_size=1 << 20, max_inflated_size=1 << 22)


def valid(body, rules=RULES):
    return validate_message(memoryview(body), rules, NOW_MS)


def frame_of(message, base_offset=0, leader_epoch=-1):
    span = message.header.last_offset_delta + 1
    head = EntryHeads((append_index,)).for_message(message, base_offset + span - 1, span, leader_epoch, NOW_MS)
    return make_frame(1, 0, head, message.body)


def kafka_frame_of(batch, span):
    return make_frame(1, 0, EntryHeads((append_index,)).for_kafka_batch(batch, span - 1, span, -1, NOW_MS), batch)


def entry_of(message, **place):
    entry = EntryScanner(memoryview(frame_of(message, **place)))
    assert entry.next_entry()
    return entry

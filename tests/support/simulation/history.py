"""The checker: all that the broker has told anyone, and whether what it says next agrees. It never calls the broker."""

from collections import defaultdict
from typing import NamedTuple


class Value(NamedTuple):
    """What a record holds. No two are alike."""

    producer_id: int
    sequence: int
    timestamp: int


class LogHistory:
    def __init__(self, name, violations, retention_ms):
        self.values = {}
        self.end = 0
        self._offsets = {}
        self._sent = set()
        self._name = name
        self._violations = violations
        self._retention_ms = retention_ms
        self._checked_start = 0

    def sent(self, values):
        self._sent.update(values)

    def shown(self, first_offset, values):
        """An acknowledgement or a read has put these values at these offsets."""
        for offset, value in enumerate(values, first_offset):
            if value not in self._sent:
                self._fail(f"offset {offset} holds {value}, which nobody sent")
            if self.values.setdefault(offset, value) != value:
                self._fail(f"lost: offset {offset} held {self.values[offset]}, and now holds {value}")
            if self._offsets.setdefault(value, offset) != offset:
                self._fail(f"duplicated or moved: {value} was at offset {self._offsets[value]}, and now is at {offset}")
        self.end = max(self.end, first_offset + len(values))

    def read(self, wanted_offset, records):
        """`records` are offsets with values, from the start of the batch that holds `wanted_offset`."""
        offsets = [offset for offset, _ in records]
        if wanted_offset not in offsets or offsets != list(range(offsets[0], offsets[0] + len(offsets))):
            self._fail(f"a read at offset {wanted_offset} gave the offsets {offsets}")
        else:
            self.shown(offsets[0], [value for _, value in records])

    def published(self, end):
        """A catalog may lag, but what it promises must stay."""
        self.end = max(self.end, end)

    def spans(self, start, end, now_ms):
        if end < self.end:
            self._fail(f"lost: the log reached offset {self.end}, and now ends at {end}")
        self.end = max(self.end, end)
        for offset in range(self._checked_start, start):
            value = self.values.get(offset)
            if self._retention_ms is None or (value and now_ms - value.timestamp <= self._retention_ms):
                self._fail(f"lost: offset {offset} was deleted before it was due")
        self._checked_start = start

    def forget_from(self, end):
        """For the one case in which the broker may lose a suffix: a power loss without the journal."""
        self.values = {offset: value for offset, value in self.values.items() if offset < end}
        self._offsets = {value: offset for offset, value in self.values.items()}
        self.end = min(self.end, end)

    def check_order(self):
        latest = {}
        for offset, value in sorted(self.values.items()):
            if value.sequence <= latest.get(value.producer_id, -1):
                self._fail(f"{value} at offset {offset} follows sequence {latest[value.producer_id]}")
            latest[value.producer_id] = value.sequence

    def _fail(self, problem):
        self._violations.append(f"{self._name}: {problem}")


class History:
    def __init__(self, retention_ms):
        self.violations = []
        self.may_have_lost_a_suffix = False
        self.commits_sent = defaultdict(int)
        """Each group commits 1, 2, 3 and so on."""
        self.commits_shown = defaultdict(int)
        self._retention_ms = retention_ms
        self._logs = {}
        self._producer_ids = set()
        self._existing_topics = set()
        self._doomed_topics = set()
        self._deleted_topics = set()

    def log(self, topic_id, index):
        name = f"{topic_id.hex}-{index}"
        if name not in self._logs:
            self._logs[name] = LogHistory(name, self.violations, self._retention_ms)
        return self._logs[name]

    def expect(self, holds, problem):
        if not holds:
            self.violations.append(problem)

    def producer_id_given(self, producer_id):
        self.expect(producer_id not in self._producer_ids, f"producer id {producer_id} was given out twice")
        self._producer_ids.add(producer_id)

    def commit_acknowledged(self, group, offset):
        self.commits_shown[group] = max(self.commits_shown[group], offset)

    def commit_fetched(self, group, offset, shown_before):
        self.expect(offset >= shown_before, f"lost: {group} had committed {shown_before}, and now has {offset}")
        self.expect(offset <= self.commits_sent[group], f"{group} has offset {offset}, which it never committed")
        self.commit_acknowledged(group, offset)

    def topic_created(self, topic_id):
        self._existing_topics.add(topic_id)

    def deletion_sent(self, topic_id):
        self._doomed_topics.add(topic_id)

    def deletion_acknowledged(self, topic_id):
        self._deleted_topics.add(topic_id)

    def topics_listed(self, topic_ids):
        missing = self._existing_topics - self._doomed_topics - topic_ids
        self.expect(not missing, f"lost: the topics {missing}")
        self.expect(not topic_ids & self._deleted_topics, "a deleted topic is back")
        self._existing_topics |= topic_ids

    def check_order(self):
        for log in self._logs.values():
            log.check_order()

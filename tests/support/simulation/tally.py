"""Counts what really happened in a run, so that a workload or a fault that has stopped working cannot go unnoticed."""

from collections import Counter
from contextlib import contextmanager

OPERATIONS = APPEND, ROLL, COMPACTION, OFFLOAD, COMMIT, TRANSACTION = (
    "append",
    "roll",
    "compaction",
    "offload",
    "commit",
    "transaction",
)
FAULTS = LOST_WRITE, TORN_WRITE, FAILED_WRITE, FAILED_SYNC, FULL_DISK, CRASH = (
    "lost write",
    "torn write",
    "failed write",
    "failed sync",
    "full disk",
    "crash",
)
OTHER_FAULTS = POWER_LOSS, FAILED_FILE_CALL, FAILED_METADATA_COMMIT, FAILED_S3_REQUEST, START_ON_FULL_DISK = (
    "power loss",
    "other failed file call",
    "failed metadata commit",
    "failed S3 request",
    "start on a full disk",
)


class Tally:
    def __init__(self):
        self.counts = Counter()
        """Of each finished operation, each fault, and each pair of an operation and a fault that struck during it."""
        self.observe = set
        """Returns the operations that show in the broker's state, and so are not announced with `doing`."""
        self._doing = Counter()

    @contextmanager
    def doing(self, operation):
        self._doing[operation] += 1
        try:
            yield
        finally:
            self._doing[operation] -= 1

    def done(self, operation):
        self.counts[operation] += 1

    def under_way(self):
        return self.observe() | set(+self._doing)

    def struck(self, fault, during=None):
        self.counts[fault] += 1
        self.counts.update((operation, fault) for operation in (self.under_way() if during is None else during))


def never_happened(counts):
    missing = [name for name in OPERATIONS + FAULTS + OTHER_FAULTS if not counts[name]]
    return missing + [f"{fault} during {each}" for each in OPERATIONS for fault in FAULTS if not counts[each, fault]]

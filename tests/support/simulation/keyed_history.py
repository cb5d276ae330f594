"""The checker of compaction and transactions: what was written to each key, and what readers may therefore see."""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum


class Fate(Enum):
    OPEN = "open"
    """No commit has been sent. It stays so if the writer gives up or aborts."""
    IN_DOUBT = "in doubt"
    COMMITTED = "committed"
    """Acknowledged, or seen in part by a reader."""
    ABORTED = "aborted"


@dataclass(eq=False)
class Unit:
    """What must be visible as a whole or not at all: a transaction, or a batch outside one."""

    number: int
    fate: Fate = Fate.OPEN


@dataclass(frozen=True)
class Write:
    number: int
    """Rises in the order of appends, and so along each log."""
    unit: Unit
    key: bytes
    is_tombstone: bool
    offset: int


class KeyedHistory:
    def __init__(self, violations):
        self.units = []
        self.writes = []
        self._violations = violations
        self._by_key = defaultdict(lambda: defaultdict(list))
        self._offset_commits = defaultdict(list)

    def begin(self):
        self.units.append(Unit(len(self.units)))
        return self.units[-1]

    def written(self, unit, index, key, is_tombstone, offset):
        self.writes.append(Write(len(self.writes), unit, key, is_tombstone, offset))
        self._by_key[index][key].append(self.writes[-1])

    def decided(self, unit, fate):
        if unit.fate in (Fate.COMMITTED, Fate.ABORTED) and unit.fate is not fate:
            self.fail(f"torn: {unit} is now said to be {fate.value}")
        unit.fate = fate

    def scanned(self, index, seen, end_offset, *, was_rewritten):
        """`seen` pairs each write that a scan from the start to the stable offset gave with the record that held it."""
        latest = {}
        for write, record in seen:
            if (record.offset, record.key, record.value is None) != (write.offset, write.key, write.is_tombstone):
                self.fail(f"moved or changed: {write} is now {record}")
            self._saw(write.unit)
            latest[write.key] = write.number
        for key, writes in self._by_key[index].items():
            committed = [each for each in writes if each.unit.fate is Fate.COMMITTED and each.offset < end_offset]
            if not committed or latest.get(key, -1) >= committed[-1].number:
                continue
            may_be_deleted = any(
                each.is_tombstone and each.unit.fate in (Fate.IN_DOUBT, Fate.COMMITTED)
                for each in writes[writes.index(committed[-1]) :]
            )
            if not may_be_deleted:
                self.fail(f"lost: {committed[-1]} in partition {index}")
            elif key in latest and not was_rewritten:  # A slow scan may meet a record, and then miss its tombstone.
                self.fail(f"resurrected: {self.writes[latest[key]]} in partition {index}")

    def ended(self, index, end_offset):
        for writes in self._by_key[index].values():
            if lost := [each for each in writes if each.unit.fate is Fate.COMMITTED and each.offset >= end_offset]:
                self.fail(f"lost: {lost[0]}, since partition {index} ends at {end_offset}")

    def offset_sent(self, unit, group):
        """A transaction commits its own number as the group's offset."""
        self._offset_commits[group].append(unit)

    def committed_offset(self, group):
        return max((unit.number for unit in self._offset_commits[group] if unit.fate is Fate.COMMITTED), default=-1)

    def offset_fetched(self, group, offset, committed_before):
        if offset >= 0:
            self._saw(self.units[offset])
        if offset < committed_before:
            self.fail(f"lost: {group} had committed {committed_before} in a transaction, and now has {offset}")

    def fail(self, problem):
        self._violations.append(problem)

    def _saw(self, unit):
        if unit.fate in (Fate.OPEN, Fate.ABORTED):
            self.fail(f"an open or aborted write is visible: {unit}")
        else:
            unit.fate = Fate.COMMITTED

"""Plans the micro-batches of a stream. All that must outlive a restart is in the offsets that Spark checkpoints."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator
from time import monotonic, sleep
from typing import Any, NamedTuple

from kop import formats
from kop.direct.reader import OffsetRange
from kop.direct.sources import RETRY_PAUSE_S, NotPublishedError
from kop.errors import ConfigError, OffsetOutOfRangeError, UnknownTopicError
from kop.formats import check_version
from kop.ledger.catalog import PublishedPartition
from kop.ledger.chain import LedgerInfo
from kop.spark.bounds import LATEST, Bound, PartitionKey
from kop.spark.options import ReadOptions
from kop.spark.planning import Planner, Task

log = logging.getLogger(__name__)

_LANDMARKS_KEPT = 4

Checkpoint = dict[str, Any]
"""`offsets` has the form of startingOffsets, and `ids` gives each topic's id.

Spark asks for the initial offset again when it repeats the first batch, and by then "latest" means something else.
So that one is UNSTARTED, and the end of the first batch has its real start under `from`.
"""

UNSTARTED: Checkpoint = {"format": formats.STREAM_OFFSET.version}


class _Position(NamedTuple):
    offset: int
    topic_id: str | None
    """A checkpoint of Spark's Kafka source has none."""

    def is_in(self, partition: PublishedPartition) -> bool:
        return self.topic_id in (None, partition.topic_id)


_Positions = dict[PartitionKey, _Position]


class StreamPlanner:
    def __init__(self, options: ReadOptions) -> None:
        if options.end is not None:
            raise ConfigError(f"A stream has no end, so leave {options.end.option} out, or use spark.read.")
        self._options = options
        self._planner = Planner(options)
        self._catalog: list[PublishedPartition] | None = None
        self._partitions: dict[PartitionKey, PublishedPartition] = {}
        self._landmarks: dict[PartitionKey, deque[LedgerInfo]] = {}
        self._is_end_fixed = False
        self._has_checked_names = False
        self._last_batch_at = -math.inf

    def fix_end(self) -> None:
        """From now on, the stream goes no further than the records of this moment."""
        self._see(self._planner.catalog())
        self._is_end_fixed = True

    def next_end(self, start: Checkpoint, *, limited: bool) -> Checkpoint:
        """Where the next batch ends. That is `start` itself if there is to be none."""
        if not self._has_checked_names:
            self._check_names(start)
        elif not self._is_end_fixed:
            catalog, wanted = self._planner.storage.catalog, self._options.selection.includes
            try:
                # A busy stream need not wait. But an old catalog cannot tell of a loss, or that there is nothing to do.
                published = catalog.published(wanted)
                if published is not None and self._reaches(published, start):
                    self._see(published)
                    if (end := self._end_after(start, limited)) != start:
                        return end
                self._see(catalog.recent(wanted))
            except NotPublishedError as error:
                log.warning("%s The stream waits for that.", error)
                sleep(RETRY_PAUSE_S)
        return self._end_after(start, limited)

    def latest(self) -> Checkpoint | None:
        return None if self._catalog is None else self._pack(self._readable_ends())

    def tasks(self, start: Checkpoint, end: Checkpoint) -> list[Task]:
        if start == end:
            return []
        if start == UNSTARTED and "from" not in end:
            raise ConfigError("Spark's Kafka source made this checkpoint; let it finish its first batch.")
        begins = self._unpack(end["from"] if start == UNSTARTED else start)
        catalog = self._last_seen()
        tasks = self._planner.tasks(self._between(begins, self._unpack(end)), catalog)
        return [task._replace(landmark=self._landmark_before(task.offsets)) for task in tasks]

    def _end_after(self, start: Checkpoint, limited: bool) -> Checkpoint:
        begins = self._first_positions() if start == UNSTARTED else self._unpack(start)
        ranges = self._pending(begins)
        if limited:
            ranges = self._limited(ranges)
        ends = _positions((each.partition, each.end_offset) for each in ranges)
        if start == UNSTARTED:
            return self._pack(ends) | {"from": self._pack(begins)}
        return start if ends == begins else self._pack(ends)

    def _reaches(self, catalog: list[PublishedPartition], start: Checkpoint) -> bool:
        """A running broker does not sync the manifest, so a power loss can bring an older one back."""
        partitions = {(each.topic, each.index): each for each in catalog}
        return start != UNSTARTED and all(
            (partition := partitions.get(key)) and position.is_in(partition) and position.offset <= partition.end_offset
            for key, position in self._unpack(start).items()
        )

    def _last_seen(self) -> list[PublishedPartition]:
        return self._see(self._planner.catalog()) if self._catalog is None else self._catalog

    def _see(self, catalog: list[PublishedPartition]) -> list[PublishedPartition]:
        if catalog is not self._catalog:
            self._catalog = catalog
            self._partitions = {(each.topic, each.index): each for each in self._planner.selected(catalog)}
            self._landmarks = {key: self._landmarks.get(key, deque(maxlen=_LANDMARKS_KEPT)) for key in self._partitions}
            for key, partition in self._partitions.items():
                if partition.ledgers and partition.ledgers[-1] not in self._landmarks[key]:
                    self._landmarks[key].append(partition.ledgers[-1])
        return catalog

    def _landmark_before(self, offsets: OffsetRange) -> LedgerInfo | None:
        """The stored index of an open ledger lags behind, so without this each batch would scan what the last read."""
        seen = self._landmarks[offsets.partition.topic, offsets.partition.index]
        return next((each for each in reversed(seen) if each.end_offset <= offsets.start_offset), None)

    def _check_names(self, start: Checkpoint) -> None:
        selection, where = self._options.selection, self._options.where
        catalog = self._last_seen() if self._is_end_fixed else self._see(self._planner.catalog())
        positions = {} if start == UNSTARTED else self._unpack(start)
        selection.check_exists(catalog, where, excused={topic for topic, _index in positions})
        if selection.pattern is not None and not self._partitions:
            log.warning("The stream waits for a topic. %s", selection.no_match(catalog, where))
        self._has_checked_names = True

    def _first_positions(self) -> _Positions:
        bound = self._options.start or Bound("startingOffsets", False, LATEST)
        partitions = list(self._partitions.values())
        return _positions(zip(partitions, self._planner.offsets_at(bound, partitions, is_start=True), strict=True))

    def _readable_ends(self) -> _Positions:
        return _positions((each, self._options.readable_end(each)) for each in self._partitions.values())

    def _pending(self, positions: _Positions) -> list[OffsetRange]:
        self._report_gone(positions)
        ranges = []
        for key, partition in self._partitions.items():
            position, end = positions.get(key), self._options.readable_end(partition)
            start = position.offset if position and position.is_in(partition) else 0
            if start > partition.end_offset:
                name = self._options.name_of(partition)
                self._options.report_loss(
                    OffsetOutOfRangeError(f"The stream is at offset {start} of {name}, which ends at {end}.")
                )
                start = end
            start = max(start, partition.start_offset)  # Planning the tasks reports what that passes over.
            ranges.append(OffsetRange(partition, start, max(start, end)))
        return ranges

    def _report_gone(self, positions: _Positions) -> None:
        causes: dict[str, str] = {}
        for (topic, index), position in positions.items():
            partition = self._partitions.get((topic, index))
            if partition is None:
                causes.setdefault(topic, "was deleted, or the options no longer name all of its partitions")
            elif not position.is_in(partition):
                causes[topic] = "was deleted and made again"
        for topic, cause in causes.items():
            name = self._options.selection.label(topic)
            self._options.report_loss(UnknownTopicError(f"The topic {name!r}, which the stream was reading, {cause}."))

    def _limited(self, ranges: list[OffsetRange]) -> list[OffsetRange]:
        total = sum(end - start for _partition, start, end in ranges)
        is_due = self._is_end_fixed or monotonic() - self._last_batch_at >= self._options.max_trigger_delay_s
        if total < (self._options.min_offsets_per_trigger or 0) and not is_due:
            return [each._replace(end_offset=each.start_offset) for each in ranges]
        if total:
            self._last_batch_at = monotonic()
        most = self._options.max_offsets_per_trigger
        if most is None or total <= most:
            return ranges
        # Each partition gets its share, and at least one offset so that none starves.
        return [
            OffsetRange(partition, start, min(end, start + max(most * (end - start) // total, 1)))
            for partition, start, end in ranges
        ]

    def _between(self, begins: _Positions, ends: _Positions) -> Iterator[OffsetRange]:
        self._report_gone(ends)
        for key, end in ends.items():
            partition, begin = self._partitions.get(key), begins.get(key)
            if partition is not None and end.is_in(partition):
                yield OffsetRange(partition, begin.offset if begin and begin.is_in(partition) else 0, end.offset)

    def _pack(self, positions: _Positions) -> Checkpoint:
        offsets: dict[str, dict[str, int]] = {}
        ids = {}
        for (topic, index), position in positions.items():
            name = self._options.selection.shortest(topic)
            offsets.setdefault(name, {})[str(index)] = position.offset
            ids[name] = position.topic_id
        return {"format": formats.STREAM_OFFSET.version, "offsets": offsets, "ids": ids}

    def _unpack(self, checkpoint: Checkpoint) -> _Positions:
        if isinstance(checkpoint.get("format"), int):
            check_version(checkpoint["format"], formats.STREAM_OFFSET.version, "The stream's checkpoint")
        else:
            checkpoint = {"offsets": checkpoint, "ids": {}}  # Spark's Kafka source wrote it.
        parse = self._options.selection.names.parse
        return {
            (str(parse(name)), int(index)): _Position(offset, checkpoint["ids"].get(name))
            for name, by_index in checkpoint["offsets"].items()
            for index, offset in by_index.items()
        }


def _positions(offsets: Iterable[tuple[PublishedPartition, int]]) -> _Positions:
    return {(partition.topic, partition.index): _Position(offset, partition.topic_id) for partition, offset in offsets}

"""What is known of a link's progress, and how the admin API shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kop.broker.links.records import Link, LinkState
from kop.broker.links.registry import Summary
from kop.broker.topics import Topic
from kop.errors import InvalidArgumentError
from kop.protocol.kafka.links.group_sync import GroupFindings
from kop.protocol.kafka.links.topic_sync import TopicFindings

_MAX_LISTED = 1000

Key = tuple[str, int]
"""A local topic's id in hex, and a partition."""


class Progress(NamedTuple):
    """As a partition's owner tells it."""

    end_offset: int | None = None
    doubted: int = 0
    """How many open transactions may have lost their markers."""
    source_end: int | None = None
    problem: str | None = None
    is_verified: bool = False
    """False while its last records have yet to be compared with the source's."""


class Sealed(NamedTuple):
    end_offset: int
    """Of what was copied. Markers of the aborted transactions follow it."""
    aborted_transactions: int


_UNHEARD = Progress(problem="The partition is not being served here at present.")


@dataclass
class Survey:
    topics: TopicFindings = field(default_factory=TopicFindings)
    groups: GroupFindings = field(default_factory=GroupFindings)
    progress: Mapping[Key, Progress] = field(default_factory=dict)
    source_ends: dict[Key, int] = field(default_factory=dict)
    """The last that were heard of."""
    problem: str | None = None
    source_cluster_id: str | None = None
    heard_ms: int | None = None
    """When the source last told its ends."""

    def note_progress(self, progress: Mapping[Key, Progress]) -> None:
        """An owner forgets the source's end when it stops copying, so that is remembered here."""
        self.progress = progress
        for key, each in progress.items():
            if each.source_end is not None:
                self.source_ends[key] = max(each.source_end, self.source_ends.get(key, 0))

    def obstacle(
        self,
        link: Link,
        topics: list[Topic],
        progress: Mapping[Key, Progress],
        ends: Mapping[Key, int],
        *,
        is_whole: bool,
    ) -> str | None:
        """Why the topics cannot be promoted yet, given the source's present ends. Raises if waiting is of no use."""
        for topic in topics:
            if topic.mirror is not None and topic.mirror.stopped:
                reason = next(iter(topic.mirror.stopped.values()))
                raise InvalidArgumentError(f"The topic {topic.name.local_name!r} can only be failed over. {reason}")
        if problem := self.problem or self.groups.problem:
            return problem
        names = {topic.name.local_name for topic in topics}
        for name, problem in self.topics.problems.items():
            if is_whole or name in names:
                return f"The topic {name!r} is not up to date. {problem}"
        return next(filter(None, (_lag_of(link, topic, progress, ends) for topic in topics)), None)

    def of_release(self, topic: Topic, sealed: Mapping[Key, Sealed]) -> dict[str, Any]:
        partitions = []
        for index in range(len(topic.partitions)):
            if (outcome := sealed.get((topic.id.hex, index))) is not None:
                known = self.of_partition(topic, index)
                source_end = known["sourceEndOffset"]
                partitions.append(
                    {
                        "partition": index,
                        "endOffset": outcome.end_offset,
                        "sourceEndOffset": source_end,
                        "missing": None if source_end is None else max(source_end - outcome.end_offset, 0),
                        "missed": known["missed"],
                        "abortedTransactions": outcome.aborted_transactions,
                    }
                )
        return {"topic": topic.name.local_name, "partitions": partitions}

    def document(self, link: Link, topics: list[Topic]) -> dict[str, Any]:
        mirrors = [self.of_topic(link, topic) for topic in topics]
        return {
            "problem": None if link.state is LinkState.ENDED else self.problem or self.groups.problem,
            "sourceClusterId": self.source_cluster_id,
            "sourceSeenAt": self.heard_ms,
            "lag": None if self.heard_ms is None and link.state is not LinkState.ENDED else _total(mirrors),
            "mirrors": mirrors,
            "skipped": self.skipped(topics),
            "copiedGroups": self.groups.copied,
            "liveGroups": sorted(self.groups.live),
        }

    def skipped(self, topics: list[Topic]) -> list[dict[str, str]]:
        """Those that match, but are not among the link's topics."""
        reasons = {**self.topics.problems, **self.topics.skipped}
        names = sorted(reasons.keys() - {topic.name.local_name for topic in topics})
        return [{"topic": name, "reason": reasons[name]} for name in names[:_MAX_LISTED]]

    def summary(self, link: Link, topics: list[Topic]) -> Summary:
        rows = [self.of_partition(topic, index) for topic in topics for index in range(len(topic.partitions))]
        is_failing = bool(self.problem or self.groups.problem or any(row["problem"] for row in rows))
        is_failing = is_failing or (link.state is LinkState.ACTIVE and bool(self.topics.problems))
        stopped = sum(len(topic.mirror.stopped) for topic in topics if topic.mirror is not None)
        return Summary(sum(row["lag"] or 0 for row in rows), stopped, is_failing)

    def of_topic(self, link: Link, topic: Topic) -> dict[str, Any]:
        name, is_mirror = topic.name.local_name, topic.mirror is not None
        partitions = [self.of_partition(topic, index) for index in range(len(topic.partitions) if is_mirror else 0)]
        problems = (self.topics.problems.get(name), *(each["problem"] for each in partitions))
        return {
            "topic": name,
            "state": _state(link, topic),
            "lag": _total(partitions),
            "problem": next(filter(None, problems), None) if is_mirror else None,
            "ignoredSettings": self.topics.ignored_settings.get(name, {}),
            "partitions": partitions,
        }

    def of_partition(self, topic: Topic, index: int) -> dict[str, Any]:
        stopped, missed = ({}, {}) if topic.mirror is None else (topic.mirror.stopped, topic.mirror.missed)
        end, doubted, _, problem, _ = self.progress.get((topic.id.hex, index), _UNHEARD)
        source_end = None if index in stopped else self.source_ends.get((topic.id.hex, index))
        return {
            "partition": index,
            "endOffset": end,
            "sourceEndOffset": source_end,
            "lag": None if end is None or source_end is None else max(source_end - end, 0),
            "missed": missed.get(index, 0),
            "doubtfulTransactions": doubted,
            "problem": stopped.get(index, problem),
        }


def _lag_of(link: Link, topic: Topic, progress: Mapping[Key, Progress], ends: Mapping[Key, int]) -> str | None:
    for index in range(len(topic.partitions)):
        key, which = (topic.id.hex, index), f"Partition {index} of {topic.name.local_name!r}"
        end, _, _, problem, is_verified = progress.get(key, _UNHEARD)
        if end is None or problem is not None or key not in ends or not is_verified:
            return f"{which} is not up to date. {problem or 'It has yet to be compared with the source.'}"
        if end != ends[key]:
            lag = f"{which} ends at offset {end} here, and at {ends[key]} at the source"
            if (state := _state(link, topic)) != "following":
                raise InvalidArgumentError(f"{lag}, but the topic is {state}.")
            return f"{lag}."
    return None


def _state(link: Link, topic: Topic) -> str:
    if topic.mirror is None:
        return "promoted"
    if topic.id.hex in link.released:
        return "promoting"
    if topic.mirror.stopped:
        return "stopped"
    if topic.name.local_name not in link.topics:
        return "excluded"
    return "following" if link.state is LinkState.ACTIVE else "paused"


def _total(rows: list[dict[str, Any]]) -> int | None:
    """A lag that is not known in one place is not known in all."""
    lags = [row["lag"] for row in rows]
    return None if None in lags else sum(lags)

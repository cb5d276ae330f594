"""Which partitions a query reads: the options subscribe, subscribePattern and assign."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from kop.config.spelling import suggestion
from kop.errors import ConfigError, UnknownTopicError
from kop.ledger.catalog import PublishedPartition
from kop.names import OFFSETS_TOPIC, TopicNames
from kop.spark.option_values import OptionValues

SELECTION_OPTIONS = ("subscribe", "subscribePattern", "assign")

_MAX_LISTED = 10


def listed(items: Sequence[str]) -> str:
    more = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")


@dataclass(frozen=True)
class Selection:
    """Topics are keyed by their full names."""

    names: TopicNames
    topics: dict[str, str] = field(default_factory=dict)
    """Those that are named, each as the user wrote it."""
    assigned: dict[str, set[int]] = field(default_factory=dict)
    pattern: re.Pattern[str] | None = None

    @classmethod
    def parse(cls, values: OptionValues, names: TopicNames) -> Self:
        """Raises ConfigError or InvalidTopicError."""
        given = [name for name in SELECTION_OPTIONS if name in values]
        if len(given) > 1:
            raise ConfigError(f"Give only one of the options {' and '.join(given)}.")
        if given == ["subscribePattern"]:
            return cls(names, pattern=_pattern(values))
        selection = cls(names)
        if given == ["subscribe"]:
            for text in filter(None, map(str.strip, values.text("subscribe").split(","))):
                selection.topics.setdefault(str(names.parse(text)), text)
        elif given == ["assign"]:
            for text, indexes in _assignment(values).items():
                topic = str(names.parse(text))
                selection.topics.setdefault(topic, text)
                selection.assigned.setdefault(topic, set()).update(indexes)
        if not selection.topics:
            raise ConfigError("Name the topics to read in one of the options subscribe, subscribePattern and assign.")
        return selection

    def includes(self, partition: PublishedPartition) -> bool:
        if self.pattern is not None:
            name = self.shortest(partition.topic)
            # Spark's Kafka source looks for the pattern anywhere in a name, and is shown one namespace only.
            in_reach = "/" not in name or "/" in self.pattern.pattern
            return in_reach and not _is_internal(partition.topic) and self.pattern.search(name) is not None
        if self.assigned:
            return partition.index in self.assigned.get(partition.topic, ())
        return partition.topic in self.topics

    def label(self, topic: str) -> str:
        """What the topic column shows."""
        return self.topics.get(topic) or self.shortest(topic)

    def shortest(self, topic: str) -> str:
        return OFFSETS_TOPIC if _is_internal(topic) else self.names.shortest(self.names.parse(topic))

    def check_exists(self, catalog: Sequence[PublishedPartition], where: str, excused: Iterable[str] = ()) -> None:
        """Raises UnknownTopicError unless every topic and partition that is named exists, or its topic is excused."""
        counts = {each.topic: each.index + 1 for each in sorted(catalog, key=lambda each: each.index)}
        for topic in sorted(self.topics.keys() - excused):
            if topic not in counts:
                raise UnknownTopicError(
                    f"There is no topic {self.topics[topic]!r} in {where}; {self._advice(catalog, topic)}"
                )
            if (highest := max(self.assigned.get(topic, [0]))) >= counts[topic]:
                raise UnknownTopicError(
                    f"The topic {self.topics[topic]!r} has no partition {highest}; its last is {counts[topic] - 1}."
                )

    def no_match(self, catalog: Sequence[PublishedPartition], where: str) -> UnknownTopicError:
        pattern = self.pattern and self.pattern.pattern
        return UnknownTopicError(f"No topic in {where} matches the pattern {pattern!r}; {self._advice(catalog)}")

    def _advice(self, catalog: Sequence[PublishedPartition], missing: str | None = None) -> str:
        known = sorted(map(self.shortest, {each.topic for each in catalog if not _is_internal(each.topic)}))
        if missing is not None:
            elsewhere = next((each for each in known if _local_name(each) == _local_name(missing)), None)
            if intended := elsewhere or suggestion(self.shortest(missing), known):
                return f"did you mean {intended!r}?"
        if known:
            return f"it has {listed([repr(each) for each in known])}."
        return "it has no topics, so check that it is the broker's dataDirectory or metadataStoreUrl."


def _local_name(topic: str) -> str:
    return topic.rpartition("/")[2]


def _is_internal(topic: str) -> bool:
    return _local_name(topic) == OFFSETS_TOPIC


def _pattern(values: OptionValues) -> re.Pattern[str]:
    if not values.text("subscribePattern"):
        raise values.refusal("subscribePattern", "a regular expression")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # Python only warns of Java's [a-z&&[^b]], and reads it another way.
            return re.compile(values.text("subscribePattern"), re.ASCII)
    except (re.error, FutureWarning, OverflowError, RecursionError) as error:
        raise values.refusal("subscribePattern", f"a regular expression in Python's syntax ({error})") from error


def _assignment(values: OptionValues) -> dict[str, list[int]]:
    expected = 'JSON such as {"orders": [0, 1]}'
    assignment = values.json_object("assign", expected)
    for indexes in assignment.values():
        if not (isinstance(indexes, list) and all(type(index) is int and index >= 0 for index in indexes)):
            raise values.refusal("assign", expected)
    return {text: indexes for text, indexes in assignment.items() if indexes}

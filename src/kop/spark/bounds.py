"""Where a query starts and ends in each partition: the options for offsets and timestamps."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from kop.errors import ConfigError
from kop.ledger.catalog import PublishedPartition
from kop.names import TopicNames
from kop.spark.option_values import OptionValues
from kop.spark.selection import Selection, listed

EARLIEST = -2
LATEST = -1
# In the order of precedence.
START_OPTIONS = ("startingTimestamp", "startingOffsetsByTimestamp", "startingOffsets")
END_OPTIONS = ("endingTimestamp", "endingOffsetsByTimestamp", "endingOffsets")

_WORDS = {"earliest": EARLIEST, "latest": LATEST}

PartitionKey = tuple[str, int]
"""A topic's full name, and a partition's index."""


class Bound(NamedTuple):
    option: str
    is_time: bool
    numbers: int | dict[PartitionKey, int]
    """Times, or else offsets, EARLIEST or LATEST: one for all partitions, or one for each."""

    @classmethod
    def parse(cls, values: OptionValues, options: tuple[str, str, str], names: TopicNames) -> Self | None:
        """Raises ConfigError or InvalidTopicError."""
        one_time, times, offsets = options
        if (timestamp := values.integer(one_time, lowest=0)) is not None:
            return cls(one_time, True, timestamp)
        if times in values:
            expected = 'JSON such as {"orders": {"0": 1700000000000}}, in milliseconds since 1970'
            return cls(times, True, _by_partition(values, times, names, 0, expected))
        if offsets not in values:
            return None
        if (word := values.text(offsets).lower()) in _WORDS:
            return cls(offsets, False, _WORDS[word])
        expected = 'earliest, latest, or JSON such as {"orders": {"0": 23}}, where -2 is earliest and -1 is latest'
        return cls(offsets, False, _by_partition(values, offsets, names, EARLIEST, expected))

    def uses(self, number: int) -> bool:
        return number in self.numbers.values() if isinstance(self.numbers, dict) else number == self.numbers

    def number_for(self, partition: PublishedPartition) -> int:
        return self.numbers[partition.topic, partition.index] if isinstance(self.numbers, dict) else self.numbers

    def check_covers(self, partitions: Sequence[PublishedPartition], selection: Selection) -> None:
        if not isinstance(self.numbers, dict):
            return
        read = {(each.topic, each.index) for each in partitions}
        for fault, keys in [("lacks", read - self.numbers.keys()), ("also has", self.numbers.keys() - read)]:
            if keys:
                which = listed([f"partition {index} of {selection.label(topic)!r}" for topic, index in sorted(keys)])
                raise ConfigError(
                    f"The option {self.option} must name exactly the partitions that are read, but it {fault} {which}."
                )


def _by_partition(
    values: OptionValues, option: str, names: TopicNames, lowest: int, expected: str
) -> dict[PartitionKey, int]:
    numbers = {}
    for text, by_index in values.json_object(option, expected).items():
        if not isinstance(by_index, dict):
            raise values.refusal(option, expected)
        topic = str(names.parse(text))
        for index, number in by_index.items():
            if not (index.isdecimal() and len(index) <= 10 and type(number) is int and lowest <= number < 2**63):
                raise values.refusal(option, expected)
            numbers[topic, int(index)] = number
    return numbers

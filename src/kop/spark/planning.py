"""Fixes the range that a query reads, and divides it into tasks."""

from typing import NamedTuple

from kop.errors import UnknownTopicError
from kop.ledger.local.direct import DirectReader, OffsetRange
from kop.spark.options import ReadOptions, suggestion

TASK_SIZE = 64 * 1024 * 1024
"""In stored bytes."""

_MAX_TOPICS_LISTED = 10


class Task(NamedTuple):
    topic: str
    """What the topic column shows."""
    offsets: OffsetRange


def plan_tasks(options: ReadOptions) -> list[Task]:
    reader = DirectReader(options.data_directory)
    partitions = reader.catalog.current(lambda partition: partition.topic in options.topics)
    existing = {partition.topic for partition in partitions}
    for full_name, text in options.topics.items():
        if full_name not in existing:
            raise _unknown_topic(text, existing, options)
    return [
        Task(options.topics[partition.topic], offsets)
        for partition in partitions
        if partition.topic in options.topics
        for offsets in reader.split(partition, TASK_SIZE)
    ]


def _unknown_topic(text: str, existing: set[str], options: ReadOptions) -> UnknownTopicError:
    names = options.names
    known = sorted(names.shortest(name) for name in map(names.parse, existing) if name != names.offsets_topic)
    wanted = names.parse(text)
    in_other_namespace = next((each for each in known if names.parse(each).local_name == wanted.local_name), None)
    if intended := in_other_namespace or suggestion(names.shortest(wanted), known):
        advice = f"did you mean {intended!r}?"
    elif known:
        more = len(known) - _MAX_TOPICS_LISTED
        advice = f"it has {', '.join(map(repr, known[:_MAX_TOPICS_LISTED]))}{f' and {more} more' if more > 0 else ''}."
    else:
        advice = "it has no topics, so check that it is the broker's dataDirectory."
    return UnknownTopicError(f"There is no topic {text!r} in {str(options.data_directory)!r}; {advice}")

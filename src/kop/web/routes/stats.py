"""A topic's traffic and storage, in Pulsar's shapes. What Pulsar counts in messages or entries is in records here."""

from collections.abc import Iterable
from http import HTTPStatus

from kop.broker.topics import Topic
from kop.security.resources import Operation
from kop.web.call import Call
from kop.web.owners import at_owners
from kop.web.routes.partition_stats import FIGURES
from kop.web.routes.subscription_stats import Json, across_partitions
from kop.web.routes.subscriptions import catch_up
from kop.web.routes.topics import partition_name
from kop.web.turns import Turns

_SUMMED = (*FIGURES, "backlogSize")


async def stats(call: Call) -> object:
    """Of one partition, or of all of them together."""
    topic = call.topic()
    return _stats((await _measure(call, topic, call.partitions(topic))).values())


async def partitioned_stats(call: Call) -> object:
    topic = call.topic()
    measured = await _measure(call, topic, range(len(topic.partitions)))
    partitions, turns = {}, Turns()
    for index, each in measured.items() if call.flag("perPartition", default=True) else ():
        partitions[partition_name(topic.name, index)] = _stats([each])
        await turns.give_way()
    return _stats(measured.values()) | {"metadata": {"partitions": len(measured)}, "partitions": partitions}


async def internal_stats(call: Call) -> object:
    topic = call.topic()
    index = call.one_partition(topic, HTTPStatus.NOT_FOUND)
    return (await _gather(call, topic, [index], "internal-stats", "cursors"))[index]


async def partitioned_internal_stats(call: Call) -> object:
    topic = call.topic()
    found = await _gather(call, topic, range(len(topic.partitions)), "internal-stats", "cursors")
    partitions = {partition_name(topic.name, index): each for index, each in found.items()}
    return {"metadata": {"partitions": len(partitions)}, "partitions": partitions}


async def _gather(call: Call, topic: Topic, indexes: Iterable[int], operation: str, by_name: str) -> dict[int, Json]:
    """Of the subscriptions in the field `by_name`, those that the caller may not see are left out."""
    await catch_up(call, topic)
    found, turns = await at_owners(call.service, topic, indexes, operation), Turns()
    for described in found.values():
        named = described[by_name].items()
        described[by_name] = {name: each for name, each in named if call.may_subscription(Operation.DESCRIBE, name)}
        await turns.give_way()
    return found


async def _measure(call: Call, topic: Topic, indexes: Iterable[int]) -> dict[int, Json]:
    measured = await _gather(call, topic, indexes, "stats", "subscriptions")
    for described in measured.values():
        durable = (each for each in described["subscriptions"].values() if each["isDurable"])
        described["backlogSize"] = max((each["backlogSize"] for each in durable), default=0)
    return measured


def _stats(measured: Iterable[Json]) -> Json:
    partitions = list(measured)
    sums = {name: sum(each[name] for each in partitions) for name in _SUMMED}
    average = sums["msgThroughputIn"] / sums["msgRateIn"] if sums["msgRateIn"] else 0
    return sums | {
        "averageMsgSize": average,
        "publishers": [publisher for each in partitions for publisher in each["publishers"]],
        "subscriptions": across_partitions(each["subscriptions"] for each in partitions),
    }

"""`kop subscriptions`."""

from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import click

from kop.cli.options import (
    NAME,
    OFFSET,
    PARTITION,
    TIME,
    TOPIC_PATH,
    AdminTarget,
    Command,
    CommandError,
    admin_options,
    at_most_one,
    json_option,
)
from kop.cli.output import counted, print_json, print_result, print_table, say

TopicPath = tuple[str, ...]

_EARLIEST = {"ledgerId": -1, "entryId": -1}
_LATEST = {"ledgerId": 2**63 - 1, "entryId": 2**63 - 1}

_partition_option = click.option("-p", "--partition", type=PARTITION, metavar="N", help="Only this one.")


def _subscription_arguments(command: Command) -> Command:
    return click.argument("topic", type=TOPIC_PATH)(click.argument("subscription", type=NAME)(command))


@click.group()
def subscriptions() -> None:
    """Shows and moves a topic's Pulsar subscriptions, which include its Kafka groups."""


@subscriptions.command("list")
@click.argument("topic", type=TOPIC_PATH)
@json_option
@admin_options
def list_subscriptions(target: AdminTarget, topic: TopicPath, as_json: bool) -> None:
    """Lists a topic's subscriptions, with their backlogs."""
    stats = _stats(target, f"list the subscriptions of {topic[-1]!r}", topic)
    found = [
        {
            "subscription": name,
            "type": each["type"],
            "backlog": each["msgBacklog"],
            "consumers": len({consumer["consumerName"] for consumer in each["consumers"]}),
        }
        for name, each in sorted(stats["subscriptions"].items())
    ]
    if as_json:
        print_json(found)
    else:
        print_table(("subscription", "type", "backlog", "consumers"), (each.values() for each in found))


@subscriptions.command()
@_subscription_arguments
@json_option
@admin_options
def describe(target: AdminTarget, topic: TopicPath, subscription: str, as_json: bool) -> None:
    """Shows a subscription's place, backlog and consumers on each partition."""
    action = f"describe the subscription {subscription!r}"
    stats = _stats(target, action, topic)
    if (whole := stats["subscriptions"].get(subscription)) is None:
        raise CommandError(f"Cannot {action}: the topic {topic[-1]!r} has none of that name.")
    partitions = [
        {
            "partition": int(name.rpartition("-")[2]),
            "position": found["firstUnackedOffset"],
            "backlog": found["msgBacklog"],
            "unacked": found["unackedMessages"],
            "consumers": [consumer["consumerName"] for consumer in found["consumers"]],
        }
        for name, partition in stats["partitions"].items()
        if (found := partition["subscriptions"].get(subscription)) is not None
    ]
    kind, backlog = whole["type"], whole["msgBacklog"]
    if as_json:
        print_json({"subscription": subscription, "type": kind, "backlog": backlog, "partitions": partitions})
        return
    say(f"The subscription {subscription!r} is {kind}, with a backlog of {counted(backlog, 'message')}.")
    say()
    rows = ((each | {"consumers": ", ".join(each["consumers"]) or None}).values() for each in partitions)
    print_table(("partition", "position", "backlog", "unacked", "consumers"), rows)


@subscriptions.command()
@_subscription_arguments
@click.option("--from-beginning", is_flag=True, help="Start at the start of each partition, not at its end.")
@click.option("--if-not-exists", is_flag=True, help="Succeed, and change nothing, if the subscription exists.")
@json_option
@admin_options
def create(
    target: AdminTarget, topic: TopicPath, subscription: str, from_beginning: bool, if_not_exists: bool, as_json: bool
) -> None:
    """Creates a subscription."""
    from kop.cli.client.rest import attempt

    action, tolerated = f"create the subscription {subscription!r}", HTTPStatus.CONFLICT if if_not_exists else None
    start = _EARLIEST if from_beginning else _LATEST
    created = attempt(target, action, "PUT", *_path(topic, None, subscription), body=start, tolerating=tolerated)
    sentence = (
        f"Created the subscription {subscription!r}." if created else f"The subscription {subscription!r} exists."
    )
    print_result({"subscription": subscription, "created": created}, as_json, sentence)


@subscriptions.command()
@_subscription_arguments
@_partition_option
@click.option("--to-earliest", is_flag=True, help="To the start of each partition.")
@click.option("--to-latest", is_flag=True, help="To the end of each partition.")
@click.option("--to-offset", type=OFFSET, metavar="N", help="To this offset of one partition.")
@click.option("--to-time", type=TIME, help="To the first message from a time (2025-03-01T12:00Z) or an age (15m) on.")
@json_option
@admin_options
def reset(
    target: AdminTarget,
    topic: TopicPath,
    subscription: str,
    partition: int | None,
    to_earliest: bool,
    to_latest: bool,
    to_offset: int | None,
    to_time: int | None,
    as_json: bool,
) -> None:
    """Moves a subscription. Its Pulsar consumers reconnect there; its Kafka consumers must be stopped first."""
    if not at_most_one(to_earliest=to_earliest, to_latest=to_latest, to_offset=to_offset, to_time=to_time):
        raise click.UsageError("Say where to, with --to-earliest, --to-latest, --to-offset or --to-time.")
    from kop.cli.client.rest import call

    action, path = f"move the subscription {subscription!r}", (*_path(topic, partition, subscription), "resetcursor")
    if to_time is not None:
        call(target, action, "POST", *path, str(to_time))
    else:
        message_id = _EARLIEST if to_earliest else _LATEST if to_latest else {"entryId": to_offset}
        call(target, action, "POST", *path, body=message_id)
    print_result({"subscription": subscription, "moved": True}, as_json, f"Moved the subscription {subscription!r}.")


@subscriptions.command()
@_subscription_arguments
@_partition_option
@click.option("-n", "--count", type=click.IntRange(1, 2**63 - 1), metavar="N", help="This many of one partition.")
@click.option("--all", "everything", is_flag=True, help="The whole backlog.")
@json_option
@admin_options
def skip(
    target: AdminTarget,
    topic: TopicPath,
    subscription: str,
    partition: int | None,
    count: int | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Acknowledges the oldest messages of a subscription's backlog."""
    if not at_most_one(count=count, all=everything):
        raise click.UsageError("Say how much to skip, with --count or --all.")
    from kop.cli.client.rest import call

    how = ("skip_all",) if everything else ("skip", str(count))
    call(target, f"move the subscription {subscription!r}", "POST", *_path(topic, partition, subscription), *how)
    print_result({"subscription": subscription, "moved": True}, as_json, f"Moved the subscription {subscription!r}.")


@subscriptions.command()
@_subscription_arguments
@click.option("--force", is_flag=True, help="Even with Pulsar consumers, which make it anew if they reconnect.")
@click.option("--if-exists", is_flag=True, help="Succeed if there is no such subscription.")
@json_option
@admin_options
def delete(
    target: AdminTarget, topic: TopicPath, subscription: str, force: bool, if_exists: bool, as_json: bool
) -> None:
    """Deletes a subscription, and the offsets that the Kafka group of that name has in the topic."""
    from kop.cli.client.rest import attempt

    action, tolerated = f"delete the subscription {subscription!r}", HTTPStatus.NOT_FOUND if if_exists else None
    path, query = _path(topic, None, subscription), "force=true" if force else ""
    deleted = attempt(target, action, "DELETE", *path, query=query, tolerating=tolerated)
    sentence = f"{'Deleted the' if deleted else 'There is no'} subscription {subscription!r}."
    print_result({"subscription": subscription, "deleted": deleted}, as_json, sentence)


def _stats(target: AdminTarget, action: str, topic: TopicPath) -> Any:
    from kop.cli.client.rest import call

    return call(target, action, "GET", "persistent", *topic, "partitioned-stats")


def _path(topic: TopicPath, partition: int | None, subscription: str) -> tuple[str, ...]:
    local_name = topic[-1] if partition is None else f"{topic[-1]}-partition-{partition}"
    return "persistent", *topic[:-1], local_name, "subscription", quote(subscription, safe="")  # It is decoded twice.

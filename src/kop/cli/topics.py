"""`kop topics`."""

import click

from kop.cli.options import NAME, PAIR, Target, broker_options, json_option
from kop.cli.output import counted, print_json, print_result, print_table, say

_COUNT = click.IntRange(1, 2**31 - 1)
_set_option = click.option(
    "--set", "--config", "settings", type=PAIR, multiple=True, help="A setting, such as retention.ms=60000. May repeat."
)


@click.group()
def topics() -> None:
    """Lists, creates, changes and deletes topics."""


@topics.command("list")
@click.option("--internal", is_flag=True, help="Include the broker's own topics.")
@json_option
@broker_options
def list_topics(target: Target, internal: bool, as_json: bool) -> None:
    """Lists the topics."""
    from kop.cli.client.topics import TopicAdmin

    with TopicAdmin.connected(target) as admin:
        found = [topic for topic in admin.listing() if internal or not topic["internal"]]
    if as_json:
        print_json(found)
    else:
        print_table(("topic", "partitions"), ((topic["topic"], topic["partitions"]) for topic in found))


@topics.command()
@click.argument("topic", type=NAME)
@click.option("--all-settings", is_flag=True, help="Include the settings that the topic leaves at their defaults.")
@json_option
@broker_options
def describe(target: Target, topic: str, all_settings: bool, as_json: bool) -> None:
    """Shows a topic's partitions, their offsets, and its settings."""
    from kop.cli.client.topics import TopicAdmin

    with TopicAdmin.connected(target) as admin:
        partitions, settings = admin.describe(topic), admin.settings(topic, with_defaults=all_settings)
    if as_json:
        print_json({"topic": topic, "partitions": partitions, "settings": settings})
        return
    rows = ([",".join(map(str, cell)) if isinstance(cell, list) else cell for cell in p.values()] for p in partitions)
    print_table(("partition", "leader", "replicas", "in sync", "start", "end"), rows)
    if settings:
        say()
        print_table(("setting", "value"), settings.items())


@topics.command()
@click.argument("topic", type=NAME)
@click.option("--partitions", type=_COUNT, metavar="N", help="By default, as the broker sees fit.")
@click.option("--replication-factor", type=click.IntRange(1, 2**15 - 1), metavar="N", help="Likewise.")
@_set_option
@click.option("--if-not-exists", is_flag=True, help="Succeed, and change nothing, if the topic exists.")
@json_option
@broker_options
def create(
    target: Target,
    topic: str,
    partitions: int | None,
    replication_factor: int | None,
    settings: tuple[tuple[str, str], ...],
    if_not_exists: bool,
    as_json: bool,
) -> None:
    """Creates a topic."""
    from kop.cli.client.topics import TopicAdmin

    with TopicAdmin.connected(target) as admin:
        created = admin.create(topic, partitions, replication_factor, dict(settings), exist_ok=if_not_exists)
        count = len(admin.partitions(topic))
    size = counted(count, "partition")
    sentence = f"Created the topic {topic!r} with {size}." if created else f"The topic {topic!r} exists, with {size}."
    print_result({"topic": topic, "created": created, "partitions": count}, as_json, sentence)


@topics.command()
@click.argument("topic", type=NAME)
@click.option("--partitions", type=_COUNT, metavar="N", help="The new total, which can only be higher.")
@_set_option
@click.option("--unset", type=NAME, multiple=True, metavar="KEY", help="Return a setting to its default. May repeat.")
@json_option
@broker_options
def alter(
    target: Target,
    topic: str,
    partitions: int | None,
    settings: tuple[tuple[str, str], ...],
    unset: tuple[str, ...],
    as_json: bool,
) -> None:
    """Changes a topic's settings, or adds partitions. Settings that are not named stay as they are."""
    if not (partitions or settings or unset):
        raise click.UsageError("Say what to change, with --partitions, --set or --unset.")
    if both := sorted(set(unset) & set(dict(settings))):
        raise click.UsageError(f"{both[0]!r} is given to both --set and --unset.")
    from kop.cli.client.topics import TopicAdmin

    with TopicAdmin.connected(target) as admin:
        admin.alter(topic, partitions, {**dict(settings), **dict.fromkeys(unset)})
    result = {"topic": topic, "partitions": partitions, "set": dict(settings), "unset": unset}
    print_result(result, as_json, f"Changed the topic {topic!r}.")


@topics.command()
@click.argument("topic", type=NAME)
@click.option("--if-exists", is_flag=True, help="Succeed if there is no such topic.")
@json_option
@broker_options
def delete(target: Target, topic: str, if_exists: bool, as_json: bool) -> None:
    """Deletes a topic and all of its records."""
    from kop.cli.client.topics import TopicAdmin

    with TopicAdmin.connected(target) as admin:
        deleted = admin.delete(topic, missing_ok=if_exists)
    sentence = f"Deleted the topic {topic!r}." if deleted else f"There is no topic {topic!r}."
    print_result({"topic": topic, "deleted": deleted}, as_json, sentence)

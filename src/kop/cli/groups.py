"""`kop groups`."""

import click

from kop.cli.options import NAME, OFFSET, PARTITION, TIME, Target, at_most_one, broker_options, json_option
from kop.cli.output import counted, print_json, print_result, print_table, say


@click.group()
def groups() -> None:
    """Shows consumer groups and their lag, and moves their offsets."""


@groups.command("list")
@json_option
@broker_options
def list_groups(target: Target, as_json: bool) -> None:
    """Lists the groups."""
    from kop.cli.client.groups import GroupAdmin

    with GroupAdmin.connected(target) as admin:
        found = admin.listing()
    if as_json:
        print_json(found)
    else:
        print_table(("group", "type", "state"), (group.values() for group in found))


@groups.command()
@click.argument("group", type=NAME)
@json_option
@broker_options
def describe(target: Target, group: str, as_json: bool) -> None:
    """Shows a group's members, and its lag on each partition."""
    from kop.cli.client.groups import GroupAdmin

    with GroupAdmin.connected(target) as admin:
        found = admin.describe(group)
    if as_json:
        print_json(found)
        return
    members, partitions = found["members"], found["partitions"]
    say(f"The group {group!r} is {found['state']}, with {counted(len(members), 'member')} and a lag of {found['lag']}.")
    if partitions:
        say()
        print_table(("topic", "partition", "committed", "end", "lag", "member"), (p.values() for p in partitions))
    if members:
        say()
        print_table(("member", "instance", "client", "host"), (member.values() for member in members))


@groups.command()
@click.argument("group", type=NAME)
@click.option("-t", "--topic", "topics", type=NAME, multiple=True, help="May repeat.")
@click.option("--all-topics", is_flag=True, help="Every partition for which the group has an offset.")
@click.option("-p", "--partition", "partitions", type=PARTITION, metavar="N", multiple=True, help="Only this one.")
@click.option("--to-earliest", is_flag=True, help="To the start of each partition.")
@click.option("--to-latest", is_flag=True, help="To the end of each partition.")
@click.option("--to-offset", type=OFFSET, metavar="N", help="To this offset.")
@click.option("--to-time", type=TIME, help="To the first record from a time (2025-03-01T12:00Z) or an age (15m) on.")
@click.option("--shift-by", type=int, metavar="N", help="Forwards, or backwards if negative.")
@click.option("--dry-run", is_flag=True, help="Show the new offsets, and change nothing.")
@json_option
@broker_options
def reset(
    target: Target,
    group: str,
    topics: tuple[str, ...],
    all_topics: bool,
    partitions: tuple[int, ...],
    to_earliest: bool,
    to_latest: bool,
    to_offset: int | None,
    to_time: int | None,
    shift_by: int | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Moves the offsets of a group that has no members. An offset outside a partition becomes its nearer end."""
    if not at_most_one(topic=topics or None, all_topics=all_topics):
        raise click.UsageError("Say which offsets to move, with --topic or --all-topics.")
    at_most_one(partition=partitions or None, all_topics=all_topics)
    if not at_most_one(
        to_earliest=to_earliest, to_latest=to_latest, to_offset=to_offset, to_time=to_time, shift_by=shift_by
    ):
        raise click.UsageError("Say where to, with --to-earliest, --to-latest, --to-offset, --to-time or --shift-by.")
    from kop.cli.client.groups import Destination, GroupAdmin

    destination = Destination(0 if to_earliest else to_offset, to_time, shift_by)
    with GroupAdmin.connected(target) as admin:
        moves = admin.plan_reset(group, topics, partitions, destination)
        if not dry_run:
            admin.reset(group, moves)
    if as_json:
        print_json({"group": group, "dry_run": dry_run, "partitions": [move._asdict() for move in moves]})
    else:
        print_table(("topic", "partition", "old offset", "new offset"), moves)
        say("This was a dry run: nothing has changed." if dry_run else f"Moved the offsets of the group {group!r}.")


@groups.command()
@click.argument("group", type=NAME)
@json_option
@broker_options
def delete(target: Target, group: str, as_json: bool) -> None:
    """Deletes a group that has no members, and its offsets."""
    from kop.cli.client.groups import GroupAdmin

    with GroupAdmin.connected(target) as admin:
        admin.delete(group)
    print_result({"group": group, "deleted": True}, as_json, f"Deleted the group {group!r}.")

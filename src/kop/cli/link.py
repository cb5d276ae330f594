"""`kop link`."""

import time
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any

import click

from kop.cli.link_source import source_options
from kop.cli.link_views import print_release, print_status
from kop.cli.options import NAME, NAMESPACE, AdminTarget, Command, Parsed, admin_options, json_option
from kop.cli.output import print_json, print_result, print_table, printable

_PATIENT_S = 60  # One attempt to promote includes a last copy of every group.
_RETRY_S = 0.25
_PATTERN_KEYS = {
    "topics": "topics",
    "exclude_topics": "excludeTopics",
    "groups": "groups",
    "exclude_groups": "excludeGroups",
}
_RELEASE_VERBS = {"promote": "promote", "failover": "fail over"}


def _link_name(text: str) -> str:
    if not text.strip(".") or "/" in text or not text.isprintable():
        raise ValueError("write a link's name")
    return text


_link_argument = click.argument("name", type=Parsed("link", _link_name))
_topic_option = click.option(
    "--topic", "topics", type=NAME, multiple=True, help="Only this one, and the link goes on. May repeat."
)


def _link_options(command: Command) -> Command:
    """Gives the command a `body` with what was given, and nothing else."""

    def patterns(name: str, text: str) -> Callable[[Command], Command]:
        return click.option(f"--{name}", metavar="REGEX", multiple=True, help=f"{text} May repeat; '' means none.")

    @source_options
    @patterns("topics", "Copy the topics whose whole name matches.")
    @patterns("exclude-topics", "But not these.")
    @patterns("groups", "Copy the offsets of these groups. All, if a link is created without it.")
    @patterns("exclude-groups", "But not of these.")
    @click.option("--sync-interval-ms", type=int, metavar="MS", help="How often topics and groups are looked at.")
    @wraps(command)
    def with_body(source: object, sync_interval_ms: int | None, **others: Any) -> None:
        body = {"source": source, "syncIntervalMs": sync_interval_ms}
        for option, key in _PATTERN_KEYS.items():
            given = others.pop(option)
            body[key] = list(filter(None, given)) if given else None
        command(body={key: value for key, value in body.items() if value is not None}, **others)

    return with_body


@click.group()
def link() -> None:
    """Copies another cluster's topics and groups, and keeps their offsets."""


@link.command()
@_link_argument
@_link_options
@click.option("--namespace", type=NAMESPACE, help="Where the mirrors are made, if not in the default namespace.")
@json_option
@admin_options
def create(
    target: AdminTarget, name: str, body: dict[str, object], namespace: tuple[str, ...] | None, as_json: bool
) -> None:
    """Creates a link, which starts at once."""
    if not {"source", "topics"} <= body.keys():
        raise click.UsageError("Give --source and --topics.")
    from kop.cli.client.rest import call

    body |= {"namespace": "/".join(namespace)} if namespace else {}
    call(target, f"create the link {name!r}", "PUT", "links", name, body=body)
    print_result({"link": name, "created": True}, as_json, f"Created the link {name!r}.")


@link.command()
@_link_argument
@_link_options
@json_option
@admin_options
def update(target: AdminTarget, name: str, body: dict[str, object], as_json: bool) -> None:
    """Changes a running link. Each list that is given replaces the one it had."""
    if not body:
        raise click.UsageError("Say what to change.")
    from kop.cli.client.rest import call

    call(target, f"change the link {name!r}", "POST", "links", name, body=body)
    print_result({"link": name, "changed": sorted(body)}, as_json, f"Changed the link {name!r}.")


@link.command("list")
@json_option
@admin_options
def list_links(target: AdminTarget, as_json: bool) -> None:
    """Lists the links."""
    from kop.cli.client.rest import call

    links = call(target, "list the links", "GET", "links")
    if as_json:
        print_json(links)
        return
    rows = (
        (each["name"], each["state"], each["source"]["bootstrapServers"], each["namespace"], " ".join(each["topics"]))
        for each in links
    )
    print_table(("link", "state", "source", "namespace", "topics"), rows)


@link.command()
@_link_argument
@click.option("--partitions", is_flag=True, help="A row for each partition.")
@json_option
@admin_options
def status(target: AdminTarget, name: str, partitions: bool, as_json: bool) -> None:
    """Shows a link's topics, their lag, and whatever is wrong."""
    from kop.cli.client.rest import call

    found = call(target, f"describe the link {name!r}", "GET", "links", name)
    if as_json:
        print_json(found)
    else:
        print_status(found, by_partition=partitions)


@link.command()
@_link_argument
@json_option
@admin_options
def pause(target: AdminTarget, name: str, as_json: bool) -> None:
    """Stops copying. The mirrors stay read-only."""
    from kop.cli.client.rest import call

    call(target, f"pause the link {name!r}", "POST", "links", name, "pause")
    print_result({"link": name, "state": "paused"}, as_json, f"Paused the link {name!r}.")


@link.command()
@_link_argument
@json_option
@admin_options
def resume(target: AdminTarget, name: str, as_json: bool) -> None:
    """Goes on from where the link was paused."""
    from kop.cli.client.rest import call

    call(target, f"resume the link {name!r}", "POST", "links", name, "resume")
    print_result({"link": name, "state": "active"}, as_json, f"Resumed the link {name!r}.")


@link.command()
@_link_argument
@_topic_option
@click.option(
    "--wait", type=click.IntRange(0), default=300, metavar="SECONDS", show_default=True, help="For the lag to be zero."
)
@json_option
@admin_options
def promote(target: AdminTarget, name: str, topics: tuple[str, ...], wait: int, as_json: bool) -> None:
    """Waits for zero lag, and makes the mirrors writable. Stop the source's clients first."""
    _release(target, name, "promote", topics, wait, as_json)


@link.command()
@_link_argument
@_topic_option
@json_option
@admin_options
def failover(target: AdminTarget, name: str, topics: tuple[str, ...], as_json: bool) -> None:
    """Makes the mirrors writable at once, and reports what may be missing. The source may be down."""
    _release(target, name, "failover", topics, 0, as_json)


@link.command()
@_link_argument
@click.option("--if-exists", is_flag=True, help="Succeed if there is no such link.")
@json_option
@admin_options
def delete(target: AdminTarget, name: str, if_exists: bool, as_json: bool) -> None:
    """Deletes a link that has no read-only topics left, and its credentials."""
    from kop.cli.client.rest import attempt

    tolerated = HTTPStatus.NOT_FOUND if if_exists else None
    deleted = attempt(target, f"delete the link {name!r}", "DELETE", "links", name, tolerating=tolerated)
    sentence = f"Deleted the link {name!r}." if deleted else f"There is no link {name!r}."
    print_result({"link": name, "deleted": deleted}, as_json, sentence)


def _release(target: AdminTarget, name: str, how: str, topics: tuple[str, ...], wait_s: int, as_json: bool) -> None:
    from kop.cli.client.rest import RefusalError, call

    target = target._replace(timeout_s=max(target.timeout_s, _PATIENT_S))
    action, body = f"{_RELEASE_VERBS[how]} the link {name!r}", {"topics": topics} if topics else None
    deadline = time.monotonic() + wait_s
    while True:
        try:
            report = call(target, action, "POST", "links", name, how, body=body)
            break
        except RefusalError as error:
            if (
                error.status not in (HTTPStatus.CONFLICT, HTTPStatus.SERVICE_UNAVAILABLE)
                or time.monotonic() >= deadline
            ):
                raise
            click.echo(printable(f"Waiting: {str(error).removeprefix(f'Cannot {action}: ')}"), err=True)
            time.sleep(_RETRY_S)
    if as_json:
        print_json(report)
    else:
        print_release(report)

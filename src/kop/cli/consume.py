"""`kop consume`."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import click

from kop.cli.options import NAME, OFFSET, PARTITION, SEPARATOR, TIME, Target, at_most_one, broker_options
from kop.cli.output import printable_bytes, progress
from kop.cli.record_text import record_fields


@click.command()
@click.argument("topic", type=NAME)
@click.option("--from-beginning", is_flag=True, help="With --group, only where the group has no offset.")
@click.option("--from-offset", type=OFFSET, metavar="N", help="In each partition that is read.")
@click.option("--from-time", type=TIME, help="A time (2025-03-01T12:00Z) or an age (15m).")
@click.option("-p", "--partition", "partitions", type=PARTITION, metavar="N", multiple=True, help="Only this one.")
@click.option("-g", "--group", type=NAME, help="Join this group, and commit what has been printed.")
@click.option("-n", "--max-count", type=click.IntRange(0), metavar="N", help="Stop after this many records.")
@click.option("-e", "--until-end", is_flag=True, help="Stop on catching up, and do not wait for more.")
@click.option("--read-committed", is_flag=True, help="Leave out transactions that are open or aborted.")
@click.option("-K", "--key-separator", type=SEPARATOR, help=r"Print the key and this before a value. \t is a tab.")
@click.option("--json", "as_json", is_flag=True, help="Print each record whole, as one line of JSON.")
@broker_options
def consume(
    target: Target,
    topic: str,
    from_beginning: bool,
    from_offset: int | None,
    from_time: int | None,
    partitions: tuple[int, ...],
    group: str | None,
    max_count: int | None,
    until_end: bool,
    read_committed: bool,
    key_separator: str | None,
    as_json: bool,
) -> None:
    """Prints a topic's values, one to a line. By default it starts at the end, and runs until Ctrl-C."""
    at_most_one(from_beginning=from_beginning, from_offset=from_offset, from_time=from_time)
    at_most_one(key_separator=key_separator, json=as_json)
    if group and (partitions or from_offset is not None or from_time is not None):
        raise click.UsageError("A group decides its own partitions and offsets: move them with `kop groups reset`.")
    from kop.cli.client.consuming import Reading, read

    reading = Reading(topic, partitions, group, from_beginning, from_offset, from_time, read_committed)
    on_terminal = sys.stdout.isatty()
    as_line: Callable[[Any], bytes] = _json if as_json else partial(_text, key_separator, on_terminal)
    with progress("Consuming", None, wanted=not on_terminal and until_end) as advance, suppress(KeyboardInterrupt):

        def deliver(records: list[Any]) -> None:
            advance(sys.stdout.buffer.write(b"".join(as_line(record) + b"\n" for record in records)))
            sys.stdout.buffer.flush()

        read(target, reading, deliver, max_count=max_count, until_end=until_end)


def _json(record: Any) -> bytes:
    place = {name: getattr(record, name) for name in ("topic", "partition", "offset", "timestamp")}
    return json.dumps(place | record_fields(record.key, record.value, record.headers)).encode()


def _text(key_separator: str | None, on_terminal: bool, record: Any) -> bytes:
    parts = [record.value or b""] if key_separator is None else [record.key or b"", record.value or b""]
    if on_terminal:
        parts = [printable_bytes(part).encode() for part in parts]
    return (key_separator or "").encode().join(parts)

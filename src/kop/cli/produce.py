"""`kop produce`."""

import codecs
import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO

import click

from kop.cli.options import (
    NAME,
    PAIR,
    PARTITION,
    SEPARATOR,
    CommandError,
    Target,
    at_most_one,
    broker_options,
    json_option,
)
from kop.cli.output import counted, print_json, progress, say
from kop.cli.record_text import NewRecord, parse_json, parse_line

Parser = Callable[[str], NewRecord | None]


@click.command()
@click.argument("topic", type=NAME)
@click.argument("file", type=click.File("rb"), default="-")
@click.option("-k", "--key", type=NAME, metavar="TEXT", help="The key of every record.")
@click.option("-K", "--key-separator", type=SEPARATOR, help=r"Each line is a key, this, and a value. \t is a tab.")
@click.option("-H", "--header", "headers", type=PAIR, multiple=True, help="A header for every record. May repeat.")
@click.option("-p", "--partition", type=PARTITION, metavar="N", help="By default the key decides, as in Java.")
@click.option(
    "--format",
    "line_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="With json, each line is a record as `kop consume --json` prints it.",
)
@click.option("--encoding", default="utf-8", show_default=True, help="Of the input. Records are sent as UTF-8.")
@click.option("--compression", type=click.Choice(["gzip", "snappy", "lz4", "zstd"]), help="By default, none.")
@click.option("--create", is_flag=True, help="Create the topic if it does not exist.")
@json_option
@broker_options
def produce(
    target: Target,
    topic: str,
    file: BinaryIO,
    key: str | None,
    key_separator: str | None,
    headers: tuple[tuple[str, str], ...],
    partition: int | None,
    line_format: str,
    encoding: str,
    compression: str | None,
    create: bool,
    as_json: bool,
) -> None:
    """Sends each line of FILE, or of standard input, as a record. It fails unless all of them are acknowledged."""
    at_most_one(key=key, key_separator=key_separator, format=line_format == "json")
    parse: Parser = _parse_json if line_format == "json" else partial(parse_line, key_separator=key_separator)
    lines = _as_text(file, encoding)
    from kop.cli.client.producing import sending

    with (
        sending(target, topic, partition, compression, create=create) as sender,
        progress("Producing", _size(file), wanted=not file.isatty()) as advance,
    ):
        shared_headers = tuple((name, value.encode()) for name, value in headers)
        problem = None
        try:
            for number, record in _records(lines, parse, advance):
                record = record._replace(key=key.encode() if key else record.key)
                if not sender.send(number, record._replace(headers=record.headers + shared_headers)):
                    break
        except CommandError as error:
            problem = str(error)
        except KeyboardInterrupt:
            problem = "The input was interrupted"
        sender.finish()
    problem = sender.problem or problem
    if as_json:
        print_json({"topic": topic, "acknowledged": sender.acknowledged, "failed": sender.failed, "error": problem})
    if problem:
        raise CommandError(f"{problem} ({counted(sender.acknowledged, 'record')} acknowledged).")
    if not as_json:
        say(f"Produced {counted(sender.acknowledged, 'record')} to {topic!r}.")


def _parse_json(line: str) -> NewRecord | None:
    return parse_json(line) if line.strip() else None


def _as_text(file: BinaryIO, encoding: str) -> io.TextIOWrapper:
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        # A byte that cannot be decoded is kept until its line comes up, so that the error can name that line.
        return io.TextIOWrapper(file, codec, errors="surrogateescape")
    except LookupError:
        raise click.BadParameter(f"{encoding!r} is not a text encoding.", param_hint="--encoding") from None


def _records(
    lines: io.TextIOWrapper, parse: Parser, advance: Callable[[int], object]
) -> Iterator[tuple[int, NewRecord]]:
    number = 1
    try:
        for line in lines:
            advance(len(line.encode()))
            if record := parse(line.removesuffix("\n")):
                yield number, record
            number += 1
    except UnicodeError:
        encoding = lines.encoding.removesuffix("-sig")
        raise CommandError(
            f"Stopped at line {number}: it is not {encoding} text, so name the input's --encoding, "
            "or send binary values with --format json"
        ) from None
    except ValueError as error:
        raise CommandError(f"Stopped at line {number}: {error}") from None


def _size(file: BinaryIO) -> int | None:
    with suppress(OSError):
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_size
    return None

"""`kop backup` and `kop restore`."""

from typing import TYPE_CHECKING

import click

from kop.cli.options import CommandError, directory_options, json_option
from kop.cli.output import counted, print_json, print_result, print_table, progress, say, time_text
from kop.errors import ConfigError, DamageError, InUseError

if TYPE_CHECKING:
    from kop.backup.archive import Archive, Pruned
    from kop.backup.description import Description
    from kop.config import Settings

_KEEP = click.IntRange(1)
_config_option = click.option("-c", "--config", metavar="FILE", help="A config file with the endpoint and keys of S3.")
_name_option = click.option("--backup", "name", metavar="NAME", help="This backup, in place of the newest.")


@click.group()
def backup() -> None:
    """Copies an embedded broker, running or not. A PLACE is a directory or s3://bucket/prefix."""


@backup.command()
@click.argument("place")
@click.option("--keep", type=_KEEP, metavar="N", help="Afterwards, remove all but the newest N backups.")
@click.option("--full", is_flag=True, help="Copy everything again, which also mends damaged pieces.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=60,
    metavar="SECONDS",
    show_default=True,
    help="How long to wait for a broker that is starting.",
)
@json_option
@directory_options
def create(settings: "Settings", place: str, keep: int | None, full: bool, timeout: int, as_json: bool) -> None:
    """Takes a backup with all that has been acknowledged so far. Only what is new is copied."""
    from kop.backup.saving import save

    _require_embedded(settings)
    archive = _archive(place, settings)
    with progress("Copying", None) as advance:
        description, copied = save(settings, archive, advance, full=full, timeout_s=timeout)
    fields = _fields(description) | {"copied_bytes": copied}
    if not as_json:
        say(f"Took the backup {description.name}: {_summary(description)}, of which {copied:,} had to be copied.")
    if keep is not None:
        try:
            pruned = archive.prune(keep)
        except InUseError as error:
            click.echo(f"kop: Nothing was pruned. {error}", err=True)
        else:
            fields |= pruned._asdict()
            if not as_json:
                say(_pruned_text(pruned))
    if as_json:
        print_json(fields)


@backup.command("list")
@click.argument("place")
@json_option
@_config_option
def list_backups(place: str, config: str | None, as_json: bool) -> None:
    """Lists the backups, oldest first."""
    archive = _archive(place, _settings(config))
    listed = []
    for name in archive.names():
        try:
            listed.append(_fields(archive.description(name)))
        except DamageError as error:
            listed.append({"name": name, "problem": str(error)})
    if as_json:
        print_json(listed)
    else:
        columns = ["name", "taken", "topics", "ledgers", "bytes"] + ["problem"] * any("problem" in e for e in listed)
        print_table(columns, (map(each.get, columns) for each in listed))


@backup.command()
@click.argument("place")
@_name_option
@click.option("--all", "every", is_flag=True, help="Every backup.")
@json_option
@_config_option
def verify(place: str, name: str | None, every: bool, config: str | None, as_json: bool) -> None:
    """Reads a backup back, and checks every checksum and the continuity of offsets."""
    from kop.backup import checking

    if name and every:
        raise click.UsageError("--backup and --all cannot be used together.")
    archive = _archive(place, _settings(config))
    names = (every and archive.names()) or [archive.find(name).name]
    with progress("Verifying", None) as advance:
        problems = checking.verify(archive, names, advance)
    if as_json:
        print_json([{"name": each, "problems": found} for each, found in problems.items()])
    else:
        for each, found in problems.items():
            for verdict in found or ["It is whole."]:
                say(f"{each}: {verdict}")
    if damaged := sum(map(bool, problems.values())):
        raise CommandError(f"{counted(damaged, 'backup')} cannot be restored; take one with --full.")


@backup.command()
@click.argument("place")
@click.option("--keep", type=_KEEP, required=True, metavar="N", help="How many of the newest backups stay.")
@json_option
@_config_option
def prune(place: str, keep: int, config: str | None, as_json: bool) -> None:
    """Removes old backups, and whatever interrupted ones have left."""
    pruned = _archive(place, _settings(config)).prune(keep)
    print_result(pruned._asdict(), as_json, _pruned_text(pruned))


@click.command()
@click.argument("place")
@_name_option
@json_option
@directory_options
def restore(settings: "Settings", place: str, name: str | None, as_json: bool) -> None:
    """Fills an empty data directory from a backup in PLACE, and verifies it on the way."""
    from kop.backup import restoring

    _require_embedded(settings)
    archive, directory = _archive(place, settings), settings.data_directory
    description = archive.find(name)
    with progress("Restoring", description.size) as advance:
        restoring.restore(archive, description, directory, advance)
    sentence = f"Restored the backup {description.name} into {str(directory)!r}: {_summary(description)}."
    print_result(_fields(description), as_json, sentence)


def _settings(config: str | None) -> "Settings":
    from kop.config import load_settings

    return load_settings(config)


def _archive(place: str, settings: "Settings") -> "Archive":
    from kop.backup.archive import Archive
    from kop.backup.shelves import open_shelf

    return Archive(open_shelf(place, settings))


def _require_embedded(settings: "Settings") -> None:
    if settings.metadata_store_url is not None:
        raise ConfigError("metadataStoreUrl names a cluster, which has no data directory; copy it with `kop link`.")


def _fields(description: "Description") -> dict[str, object]:
    return {
        "name": description.name,
        "taken": time_text(description.taken_ms),
        "topics": description.topics,
        "ledgers": len(description.ledgers),
        "bytes": description.size,
    }


def _summary(description: "Description") -> str:
    return f"{counted(description.topics, 'topic')} in {counted(description.size, 'byte')}"


def _pruned_text(pruned: "Pruned") -> str:
    return f"Removed {counted(len(pruned.removed), 'backup')}, and freed {counted(pruned.freed_bytes, 'byte')}."

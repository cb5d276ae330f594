"""`kop ledger`."""

from typing import TYPE_CHECKING

import click

from kop.cli.options import NAME, OFFSET, PARTITION, CommandError, directory_options, json_option

if TYPE_CHECKING:
    from kop.config import Settings

_partition_option = click.option("-p", "--partition", type=PARTITION, metavar="N", help="Only this partition.")


@click.group()
def ledger() -> None:
    """Inspects a data directory or a cluster, and repairs a directory. No broker is needed."""


@ledger.command("list")
@click.argument("topic", type=NAME, required=False)
@_partition_option
@json_option
@directory_options
def list_ledgers(settings: "Settings", topic: str | None, partition: int | None, as_json: bool) -> None:
    """Lists each partition's ledgers, from the metadata."""
    from kop.cli import ledger_cluster, ledger_views

    views = ledger_views if settings.metadata_store_url is None else ledger_cluster
    views.show_ledgers(settings, topic, partition, as_json)


@ledger.command()
@click.argument("topic", type=NAME)
@_partition_option
@click.option("--from-offset", type=OFFSET, default=0, metavar="N", help="The first offset to show.")
@click.option("--to-offset", type=OFFSET, default=OFFSET.max, metavar="N", help="The last offset to show.")
@click.option("--records", is_flag=True, help="Show each entry's records too.")
@json_option
@directory_options
def dump(
    settings: "Settings",
    topic: str,
    partition: int | None,
    from_offset: int,
    to_offset: int,
    records: bool,
    as_json: bool,
) -> None:
    """Prints a topic's entries, one to a line, and any damage between them."""
    if to_offset < from_offset:
        raise click.UsageError("--to-offset is before --from-offset.")
    from kop.cli import ledger_cluster, ledger_views

    views = ledger_views if settings.metadata_store_url is None else ledger_cluster
    views.show_entries(settings, topic, partition, range(from_offset, to_offset + 1), records, as_json)


@ledger.command()
@click.argument("topic", type=NAME, required=False)
@_partition_option
@json_option
@directory_options
def verify(settings: "Settings", topic: str | None, partition: int | None, as_json: bool) -> None:
    """Checks every checksum and the continuity of offsets, and reports all damage."""
    from kop.cli.ledger_checks import verify_directory
    from kop.cli.ledger_cluster import verify_cluster

    (verify_directory if settings.metadata_store_url is None else verify_cluster)(settings, topic, partition, as_json)


@ledger.command()
@click.option("--yes", is_flag=True, help="Carry the plan out. Without this, it is only shown.")
@json_option
@directory_options
def repair(settings: "Settings", yes: bool, as_json: bool) -> None:
    """Gives up what is damaged, so that the rest can be read. It keeps a copy of whatever it removes."""
    if settings.metadata_store_url is not None:
        raise CommandError("Only a data directory can be repaired. In a cluster, AutoRecovery restores lost copies.")
    from kop.cli.ledger_checks import repair_directory

    repair_directory(settings, yes, as_json)

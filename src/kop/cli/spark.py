"""`kop spark`. Spark is imported only when a job runs, and after a look at whether it is installed."""

import codecs
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

from kop.cli.options import NAME, PAIR, Command, Parsed, Target, broker_options, directory_options, json_option
from kop.cli.output import say

if TYPE_CHECKING:
    from kop.config import Settings


class Cluster(NamedTuple):
    master: str | None
    settings: dict[str, str]


def _job_options(command: Command) -> Command:
    """Gives the command the `cluster` to run on."""

    @click.option("--master", metavar="URL", help="Spark's master. By default that of spark-submit, or else local[*].")
    @click.option("--conf", type=PAIR, multiple=True, help="A Spark setting, such as spark.driver.memory=4g.")
    @json_option
    @wraps(command)
    def with_cluster(master: str | None, conf: tuple[tuple[str, str], ...], **others: object) -> None:
        from kop.spark.requirements import require_spark

        require_spark(java=True)
        command(cluster=Cluster(master, dict(conf)), **others)

    return with_cluster


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("name a text encoding, such as cp1252") from None
    return codecs.lookup(name).name


def _delimiter(text: str) -> str:
    if len(text := text.replace(r"\t", "\t")) != 1 or text in '"\r\n':
        raise ValueError(r"write one character, or \t for a tab")
    return text


_file_size_option = click.option(
    "--file-size",
    "file_size_mb",
    type=click.IntRange(1, 4096),
    default=128,
    metavar="MB",
    show_default=True,
    help="The size that files aim at.",
)


@click.group()
def spark() -> None:
    """Runs Spark jobs. All but import read storage directly, and put no load on the broker."""


@spark.command()
@click.argument("topics", metavar="TOPIC...", type=NAME, nargs=-1, required=True)
@click.argument("destination", type=NAME)
@click.option("--json-values", is_flag=True, help="Parse the values as JSON objects, into typed columns.")
@click.option("--type", "types", type=PAIR, multiple=True, metavar="FIELD=TYPE", help="Fix a JSON field's type.")
@click.option("--follow", is_flag=True, help="Keep going, until Ctrl-C.")
@click.option(
    "--interval",
    type=click.FloatRange(0, 86_400),
    default=300,
    metavar="SECONDS",
    show_default=True,
    help="The pause between the rounds of --follow.",
)
@_file_size_option
@click.option("--accept-data-loss", is_flag=True, help="Go on although records were removed before their export.")
@click.option("-g", "--group", type=NAME, help="Commit the progress as this group, so that its lag can be watched.")
@directory_options
@broker_options
@_job_options
def export(json_values: bool, types: tuple[tuple[str, str], ...], **others: Any) -> None:
    """Adds what is new in topics to Parquet tables, exactly once. DESTINATION is a path or a URL."""
    if types and not json_values:
        raise click.UsageError("--type needs --json-values.")
    if not others["follow"] and click.get_current_context().get_parameter_source("interval") != ParameterSource.DEFAULT:
        raise click.UsageError("--interval needs --follow.")
    from kop.cli.spark_jobs import run_export
    from kop.spark.jobs.export import ExportOptions

    options = ExportOptions(json_values, dict(types), others.pop("file_size_mb"), others.pop("accept_data_loss"))
    run_export(options=options, **others)


@spark.command("import")
@click.argument("paths", metavar="PATH...", type=NAME, nargs=-1, required=True)
@click.argument("topic", type=NAME)
@click.option("--format", "kind", type=click.Choice(["parquet", "jsonl", "csv"]), help="By default, by extension.")
@click.option("-k", "--key", type=NAME, metavar="COLUMN", help="The column that becomes the key.")
@click.option("--value", type=NAME, metavar="COLUMN", help="Send this column, in place of the row as JSON.")
@click.option("--encoding", type=Parsed("encoding", _encoding), help="Of text. By default, UTF-8.")
@click.option("--delimiter", type=Parsed("character", _delimiter), help="Of CSV. A comma, or a tab in .tsv files.")
@click.option("--rejected", type=NAME, metavar="DIRECTORY", help="Put malformed rows there, and send the rest.")
@click.option("--create", is_flag=True, help="Create the topic if it is missing.")
@click.option("--producer", type=PAIR, multiple=True, help="A producer setting, such as compression.type=zstd.")
@broker_options
@_job_options
def import_(
    cluster: Cluster,
    target: Target,
    paths: tuple[str, ...],
    topic: str,
    create: bool,
    producer: tuple[tuple[str, str], ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Sends the rows of Parquet, JSON Lines or CSV files to a topic. A PATH is a file, a directory or a pattern."""
    from kop.cli.spark_jobs import run_import
    from kop.spark.jobs.importing import ImportOptions

    run_import(cluster, target, paths, topic, create, dict(producer), ImportOptions(**options), as_json)


@spark.command()
@click.argument("topic", type=NAME)
@click.argument("destination", type=NAME)
@click.option("--overwrite", is_flag=True, help="Replace the snapshot that is there.")
@_file_size_option
@directory_options
@_job_options
def snapshot(**options: Any) -> None:
    """Writes the latest record of each key as Parquet, without the deleted keys."""
    from kop.cli.spark_jobs import run_snapshot

    run_snapshot(**options)


@spark.command()
@click.argument("topics", metavar="[TOPIC]...", type=NAME, nargs=-1)
@directory_options
@_job_options
def audit(cluster: Cluster, settings: "Settings", topics: tuple[str, ...], as_json: bool) -> None:
    """Checks every checksum and the continuity of offsets, and reports sizes and skew."""
    from kop.cli.spark_audit import run_audit

    run_audit(cluster, settings, topics, as_json)


@spark.command()
def script() -> None:
    """Prints the file that runs these jobs under spark-submit."""
    say(str(Path(__file__).with_name("spark_submit.py")))

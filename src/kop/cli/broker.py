"""The options of `kop-broker`."""

import logging

import click

from kop.cli.signals import StopSignal
from kop.config import load_settings
from kop.errors import ConfigError, KopError

_BAD_CONFIG = 2
_FAILED = 1


def _split_assignments(_context: click.Context, _option: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not (equals and key.strip()):
            raise click.BadParameter(f"write key=value, not {item!r}.")
        pairs[key] = text
    return pairs


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-c", "--config", metavar="FILE", help="A file of key=value lines. Every setting has a default.")
@click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_split_assignments,
    help="One setting. It wins over a KOP_<key> variable, which wins over the file. May be repeated.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
    help="The least severe lines to write to standard error.",
)
@click.version_option(package_name="kop", message="%(prog)s %(version)s")
@click.pass_obj
def command(stop: StopSignal, config: str | None, overrides: dict[str, str], log_level: str) -> None:
    """Runs a broker for Kafka clients until SIGTERM or Ctrl-C."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("kop").setLevel(log_level.upper())
    try:
        settings = load_settings(config, overrides)
        # Imported last, so that --help and a mistake in the settings are answered at once.
        from kop.cli.process import serve

        serve(settings, stop)
    except KopError as error:
        for line in str(error).splitlines():
            click.echo(f"kop-broker: {line}", err=True)
        raise SystemExit(_BAD_CONFIG if isinstance(error, ConfigError) else _FAILED) from None

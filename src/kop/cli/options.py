"""Options and kinds of value that several commands share."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import wraps
from time import time
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

import click

from kop.cli.credentials import Credentials, credential_options
from kop.cli.output import EPOCH
from kop.errors import KopError

OFFSET = click.IntRange(0, 2**63 - 1)
PARTITION = click.IntRange(0, 2**31 - 1)
_ADDRESS = re.compile(r"(?:PLAINTEXT://)?(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?", re.ASCII)
_AGE = re.compile(r"([0-9]{1,9})([smhd])")
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_MAX_NAME_SIZE = 2**15 - 1

Command = Callable[..., None]


class CommandError(KopError):
    """A command could not do what it was asked."""


class Target(NamedTuple):
    addresses: tuple[tuple[str, int], ...]
    timeout_s: float
    credentials: Credentials = Credentials()
    uses_tls: bool = False
    namespace: str | None = None
    mechanism: str = "PLAIN"

    @property
    def servers(self) -> list[str]:
        return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.addresses]

    @property
    def timeout_ms(self) -> int:
        return round(self.timeout_s * 1000)


class AdminTarget(NamedTuple):
    url: SplitResult
    timeout_s: float
    credentials: Credentials


class Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except UnicodeError:
            self.fail(f"{value!r} is not valid text.", param, ctx)
        except ValueError as error:
            self.fail(f"{error}, not {value[:100]!r}.", param, ctx)


def _addresses(text: str) -> tuple[tuple[str, int], ...]:
    addresses = []
    for part in text.split(","):
        match = _ADDRESS.fullmatch(part.strip())
        if not (match and 0 < (port := int(match[3] or 9092)) < 2**16):
            raise ValueError("write host:port, or several with commas between them")
        addresses.append((match[1] or match[2], port))
    return tuple(addresses)


def _admin_url(text: str) -> SplitResult:
    if "@" in text:
        raise click.BadParameter("leave the user and password out of it, and give --token.", param_hint="--admin-url")
    url = urlsplit(text if "://" in text else f"http://{text}")
    is_plain = re.fullmatch("[!-~]+", text) and not (url.query or url.fragment)
    if not (is_plain and url.scheme in ("http", "https") and url.hostname and url.port != 0):
        raise ValueError("write it like http://127.0.0.1:8080")
    return url


def _path(shape: str, *sizes: int) -> Callable[[str], tuple[str, ...]]:
    """The broker judges the parts. A proxy would resolve one made of dots, and so change what is asked."""

    def parse(text: str) -> tuple[str, ...]:
        parts = tuple(_name(text).removeprefix("persistent://").split("/"))
        if len(parts) not in sizes or {"", ".", ".."} & set(parts) or not text.isprintable():
            raise ValueError(f"write {shape}")
        return parts

    return parse


def _name(text: str) -> str:
    if not 0 < len(text.encode()) <= _MAX_NAME_SIZE:
        raise ValueError(f"use 1 to {_MAX_NAME_SIZE} bytes")
    return text


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ValueError("write key=value")
    return _name(key), value.encode().decode()


def _separator(text: str) -> str:
    return _name(text).replace(r"\t", "\t")


def _timestamp_ms(text: str) -> int:
    if age := _AGE.fullmatch(text):
        return max(round((time() - int(age[1]) * SECONDS[age[2]]) * 1000), 0)
    # Fewer digits are more likely seconds, or a date without its dashes, than a moment in 1970.
    if re.fullmatch("0|[0-9]{12,18}", text):
        return int(text)
    try:
        if not text.isdecimal():
            return max((datetime.fromisoformat(text).astimezone() - EPOCH) // timedelta(milliseconds=1), 0)
    except (ValueError, OverflowError):
        pass
    raise ValueError("write a time such as 2025-03-01T12:00Z, an age such as 15m, or milliseconds since 1970")


NAME = Parsed("name", _name)
PAIR = Parsed("key=value", _pair)
SEPARATOR = Parsed("text", _separator)
TIME = Parsed("time", _timestamp_ms)
TENANT = Parsed("tenant", lambda text: _path("a tenant's name", 1)(text)[0])
NAMESPACE = Parsed("tenant/namespace", _path("tenant/namespace", 2))
NAMESPACE_OR_TOPIC = Parsed("scope", _path("tenant/namespace or tenant/namespace/topic", 2, 3))
TOPIC_PATH = Parsed(
    "topic", lambda text: ("public", "default", *_path("topic or tenant/namespace/topic", 1, 3)(text))[-3:]
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
_timeout_option = click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=10,
    metavar="SECONDS",
    show_default=True,
    help="How long to wait for an answer.",
)


def broker_options(command: Command) -> Command:
    """Gives the command a `target`."""

    @click.option(
        "-b",
        "--bootstrap-server",
        type=Parsed("host:port", _addresses),
        default="127.0.0.1:9092",
        envvar="KOP_BOOTSTRAP_SERVER",
        show_default=True,
        show_envvar=True,
        help="A broker, or several with commas between them.",
    )
    @_timeout_option
    @click.option(
        "--namespace",
        type=Parsed("tenant/namespace", lambda text: "/".join(_path("tenant/namespace", 1, 2)(text))),
        envvar="KOP_NAMESPACE",
        show_envvar=True,
        help="Where short names live, with a token.",
    )
    @click.option(
        "--tls", is_flag=True, envvar="KOP_TLS", show_envvar=True, help="Use TLS. The other TLS options imply it."
    )
    @credential_options
    @wraps(command)
    def with_target(
        bootstrap_server: tuple[tuple[str, int], ...],
        timeout: int,
        namespace: str | None,
        tls: bool,
        credentials: Credentials,
        **others: object,
    ) -> None:
        if namespace and not credentials.token:
            raise click.UsageError("--namespace needs a token. Without one, write a topic as tenant/namespace/topic.")
        uses_tls = tls or credentials.has_tls_files
        command(target=Target(bootstrap_server, timeout, credentials, uses_tls, namespace), **others)

    return with_target


def admin_options(command: Command) -> Command:
    """Gives the command a `target` for the admin API."""

    @click.option(
        "--admin-url",
        type=Parsed("url", _admin_url),
        default="http://127.0.0.1:8080",
        envvar="KOP_ADMIN_URL",
        show_default=True,
        show_envvar=True,
        help="The broker's web port.",
    )
    @_timeout_option
    @credential_options
    @wraps(command)
    def with_target(admin_url: SplitResult, timeout: int, credentials: Credentials, **others: object) -> None:
        if credentials.has_tls_files and admin_url.scheme != "https":
            raise click.UsageError("The TLS options need an --admin-url that starts with https://.")
        command(target=AdminTarget(admin_url, timeout, credentials), **others)

    return with_target


def directory_options(command: Command) -> Command:
    """Gives the command the broker's `settings`."""

    @click.option("-c", "--config", metavar="FILE", help="The broker's config file, which names its storage.")
    @click.option("-d", "--data-directory", metavar="DIRECTORY", help="It wins over --config. By default, ./data.")
    @wraps(command)
    def with_settings(config: str | None, data_directory: str | None, **others: object) -> None:
        from kop.config import load_settings

        settings = load_settings(config, {} if data_directory is None else {"dataDirectory": data_directory})
        command(settings=settings if data_directory is None else replace(settings, metadata_store_url=None), **others)

    return with_settings


def at_most_one(**options: object) -> int:
    """Returns how many of the options were given."""
    given = [f"--{name.replace('_', '-')}" for name, value in options.items() if not (value is None or value is False)]
    if len(given) > 1:
        raise click.UsageError(f"{given[0]} and {given[1]} cannot be used together.")
    return len(given)

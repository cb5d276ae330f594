"""Parsers for the text of one setting. Each raises ValueError with what to write instead."""

import difflib
import ipaddress
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from kop.config.listeners import SECURITY_PROTOCOLS, Listener, parse_listeners

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1
INDEX_INTERCEPTOR = "AppendIndexMetadataInterceptor"
TIMESTAMP_INTERCEPTOR = "AppendBrokerTimestampMetadataInterceptor"

_INTERCEPTOR_PACKAGE = "org.apache.pulsar.common.intercept."
_MAX_DECIMAL = 10**12


def boolean(text: str) -> bool:
    return _choice(text.lower(), ("true", "false")) == "true"


def integer(minimum: int, maximum: int = INT32_MAX, *, or_minus_one: bool = False) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if re.fullmatch(r"[+-]?[0-9]{1,19}", text):
            value = int(text)
            if minimum <= value <= maximum or (or_minus_one and value == -1):
                return value
        raise ValueError(f"use a whole number from {minimum} to {maximum}{_no_limit(or_minus_one)}, without a unit")

    return parse


def decimal(*, or_zero: bool = False, or_minus_one: bool = False) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", text):
            value = float(text)
            if 0 < value <= _MAX_DECIMAL or (or_zero and value == 0) or (or_minus_one and value == -1):
                return value
        lowest = "from 0 to" if or_zero else "above 0 and up to"
        raise ValueError(f"use a number {lowest} 1e12 like 10 or 0.5{_no_limit(or_minus_one)}, without a unit")

    return parse


def optional_port(text: str) -> int | None:
    if text and not (re.fullmatch("[0-9]{1,5}", text) and int(text) < 2**16):
        raise ValueError("use a port from 1 to 65535, 0 for any free port, or nothing for none")
    return int(text) if text else None


def bind_address(text: str) -> str:
    if not text:
        raise ValueError("name an address, like 127.0.0.1")
    address = text.removeprefix("[").removesuffix("]")
    return address if address and Listener("", address, 0).is_wildcard else host(text)


def host_names(text: str) -> tuple[str, ...]:
    return tuple(name if name == "*" else host(name) for name in _items(text.lower()))


def role_names(text: str) -> tuple[str, ...]:
    return _items(text)


class Secret(str):
    """Text that stays out of every repr."""

    def __repr__(self) -> str:
        return "'<secret>'" if self else "''"


def claim_name(text: str) -> str:
    if not text:
        raise ValueError("name a claim")
    return text


def optional_file(text: str) -> Path | None:
    if "\0" in text:
        raise ValueError("name a file")
    return directory(text) if text else None


def sasl_mechanisms(text: str) -> tuple[str, ...]:
    known = ("PLAIN", "OAUTHBEARER", "SCRAM-SHA-256", "SCRAM-SHA-512")
    return tuple(_choice(name, known) for name in _items(text.upper()))


def authentication_providers(text: str) -> tuple[str, ...]:
    names = (item.removeprefix("org.apache.pulsar.broker.authentication.") for item in _items(text))
    return tuple(_choice(name, ("AuthenticationProviderToken", "AuthenticationProviderTls")) for name in names)


def directory(text: str) -> Path:
    if not text or "\0" in text:
        raise ValueError("name a directory, like ./data")
    try:
        os.fsencode(text)
        return Path(text).expanduser()
    except UnicodeEncodeError:
        raise ValueError("file names cannot hold those characters here; run in a UTF-8 locale") from None
    except RuntimeError:
        raise ValueError("that home directory is unknown; write the path out") from None


def name_part(text: str) -> str:
    """A tenant or a namespace."""
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", text) or text in (".", ".."):
        raise ValueError("use one name made of ASCII letters, digits, '.', '_' and '-'")
    return text


def host(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9._-]{0,253}", text):
        address = text
    else:
        address = text.removeprefix("[").removesuffix("]")
        try:
            ipaddress.IPv6Address(address)
        except ValueError:
            raise ValueError("use a host name or an IP address, without a port") from None
    if address and Listener("", address, 0).is_wildcard:
        raise ValueError("clients cannot connect to that; use this machine's name or address")
    return address


class ZooKeeperUrl(NamedTuple):
    servers: str
    """`host:port`, comma-separated."""
    root: str


def zookeeper_url(text: str, scheme_pattern: str, default_root: str) -> ZooKeeperUrl | None:
    """None for text that is no such URL."""
    server = r"(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):[1-9][0-9]{0,4}"
    url = re.fullmatch(rf"{scheme_pattern}({server}(?:[,;]{server})*)((?:/[\w-][\w.-]*)*)/?", text, re.ASCII)
    if not url or any(int(each.rpartition(":")[2]) >= 2**16 for each in re.split("[,;]", url[1])):
        return None
    return ZooKeeperUrl(url[1].replace(";", ","), url[2] or default_root)


def metadata_store_url(text: str) -> ZooKeeperUrl | None:
    """Pulsar's stores for one machine mean kop's own."""
    if not text or text.startswith(("rocksdb:", "memory:")):
        return None
    if (url := zookeeper_url(text, "zk:(?://)?", "/kop")) is None:
        raise ValueError("use zk:HOST:PORT[,HOST:PORT...][/ROOT] for a cluster, or nothing for one broker")
    if f"{url.root}/".startswith(("/ledgers/", "/zookeeper/")):
        raise ValueError("that root belongs to BookKeeper or ZooKeeper; use another, like /kop")
    return url


def protocol_names(text: str) -> tuple[str, ...]:
    names = _items(text)
    if not names:
        raise ValueError("name at least one protocol, like kafka")
    return names


def bound_listeners(text: str) -> tuple[Listener, ...]:
    listeners = parse_listeners(text)
    if not listeners:
        raise ValueError("name at least one listener, like PLAINTEXT://127.0.0.1:9092")
    return listeners


def advertised_listeners(text: str) -> tuple[Listener, ...]:
    listeners = parse_listeners(text)
    for listener in listeners:
        if listener.host and listener.is_wildcard:
            raise ValueError(f"clients cannot connect to {listener.host}; use this machine's name or address")
    return listeners


def protocol_map(text: str) -> tuple[tuple[str, str], ...]:
    protocols: dict[str, str] = {}
    for item in _items(text.upper()):
        name, colon, protocol = (part.strip() for part in item.partition(":"))
        if not (name and colon) or name in protocols:
            raise ValueError("write one NAME:PROTOCOL pair for each listener, like INTERNAL:PLAINTEXT")
        protocols[name] = _choice(protocol, SECURITY_PROTOCOLS)
        if name in SECURITY_PROTOCOLS and name != protocol:
            raise ValueError(f"a listener named {name} must speak {name}; give it a name of your own, like INTERNAL")
    return tuple(protocols.items())


def tls_protocols(text: str) -> tuple[str, ...]:
    names = _items(text)
    if not names or not set(names) <= {"TLSv1.2", "TLSv1.3"}:
        raise ValueError("use TLSv1.3, TLSv1.2 or both")
    return names


def entry_format(text: str) -> str:
    return _choice(text.lower(), ("kafka", "pulsar", "mixed_kafka")).removeprefix("mixed_")


def offload_driver(text: str) -> str:
    """Pulsar has two names for its S3 driver."""
    if text.lower() not in ("", "none", "aws-s3", "s3"):
        raise ValueError("use aws-s3, which also serves other stores with S3's API")
    return "aws-s3" if text.lower().endswith("s3") else ""


def bucket_name(text: str) -> str:
    if not re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9._-]{2,254})?", text):
        raise ValueError("use the bucket's bare name, without s3:// or a path")
    return text


def region_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{0,64}", text):
        raise ValueError("use a region's code, like eu-west-1")
    return text


def access_key_id(text: str) -> str:
    if not re.fullmatch(r"[!-~]*", text):
        raise ValueError("use the id alone, in ASCII and without spaces")
    return text


def endpoint_url(text: str) -> str:
    if not re.fullmatch(r"(https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[A-Za-z0-9._/-]*)?)?", text):
        raise ValueError("use a URL like https://s3.example.com:9000")
    return text.rstrip("/")


def log_format(text: str) -> str:
    return _choice(text.lower(), ("text", "json"))


def interceptors(text: str) -> tuple[str, ...]:
    names = (item.removeprefix(_INTERCEPTOR_PACKAGE) for item in _items(text))
    return tuple(dict.fromkeys(_choice(name, (INDEX_INTERCEPTOR, TIMESTAMP_INTERCEPTOR)) for name in names))


def _items(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.strip() for item in text.split(",") if item.strip()))


def _choice(text: str, choices: Iterable[str]) -> str:
    choices = tuple(choices)
    if text in choices:
        return text
    close = difflib.get_close_matches(text, choices, n=1, cutoff=0.75)
    raise ValueError(f"did you mean {close[0]}?" if close else f"use {' or '.join(choices)}")


def _no_limit(or_minus_one: bool) -> str:
    return " (or -1 for no limit)" if or_minus_one else ""

"""The settings for BookKeeper: their parsers, and the rules between them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kop.config.values import ZooKeeperUrl, zookeeper_url

QUORUM_KEYS = ("managedLedgerDefaultEnsembleSize", "managedLedgerDefaultWriteQuorum", "managedLedgerDefaultAckQuorum")
ACK_RACKS_KEY = "bookkeeperClientMinNumRacksPerAckQuorum"
RACKS_KEY = "bookkeeperRacks"
SERVICE_KEY = "bookkeeperMetadataServiceUri"


class RackRule(NamedTuple):
    pattern: str
    rack: str


def metadata_service_uri(text: str) -> ZooKeeperUrl | None:
    if not text:
        return None
    scheme = r"(?:zk(?:\+hierarchical|\+null)?://|metadata-store:zk:(?://)?)"
    if (url := zookeeper_url(text, scheme, "/ledgers")) is None:
        raise ValueError("use zk+hierarchical://HOST:PORT[;HOST:PORT...]/ledgers, as the bookies' metadataServiceUri")
    return url


def rack_rules(text: str) -> tuple[RackRule, ...]:
    rules = []
    for item in filter(None, map(str.strip, text.split(","))):
        pattern, _, rack = (part.strip() for part in item.partition("="))
        if not re.fullmatch(r"\S+", pattern) or not re.fullmatch(r"/?[\w.-]+(/[\w.-]+)*", rack, re.ASCII):
            raise ValueError("write PATTERN=RACK pairs, like bookie-east-*=east,10.0.2.*=west")
        rules.append(RackRule(pattern, rack.removeprefix("/")))
    return tuple(rules)


def rack_conflicts(rules: tuple[RackRule, ...], ack_racks: int) -> Iterator[str]:
    named = len({rule.rack for rule in rules})
    if ack_racks > max(named, 1):
        yield f"{ACK_RACKS_KEY} is {ack_racks}, but {RACKS_KEY} names {named}; give the bookies their racks there."

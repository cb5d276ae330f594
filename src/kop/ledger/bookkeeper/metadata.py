"""A ledger's metadata, in version 3 of BookKeeper's own format, and a bookie's registration. No I/O."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from importlib.resources import files
from operator import attrgetter
from typing import Any, NamedTuple, Self

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from kop import formats
from kop.errors import DamageError, MalformedError
from kop.ledger.bookkeeper.quorum import Quorum
from kop.records.reader import Reader, put_uvarint

_SCHEMA = descriptor_pb2.FileDescriptorSet.FromString(files(__package__).joinpath("bookkeeper.binpb").read_bytes())
_MESSAGES: dict[str, Any] = message_factory.GetMessages(_SCHEMA.file)
_Ledger, _Registration = _MESSAGES["bookkeeper.Ledger"], _MESSAGES["bookkeeper.Registration"]

_HEADER = b"BookieMetadataFormatVersion\t3\n"
_CRC32C = 3
_SITES_KEY = "kop.sites"


class State(IntEnum):
    OPEN = 1
    IN_RECOVERY = 2
    CLOSED = 3


class Fragment(NamedTuple):
    first_entry: int
    bookies: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class LedgerMetadata:
    quorum: Quorum
    fragments: tuple[Fragment, ...]
    racks: Mapping[str, str] = field(default_factory=dict)
    """Of the last fragment's bookies, as their writer counted them. Recovery must count in the same way."""
    properties: Mapping[str, bytes] = field(default_factory=dict)
    state: State = State.OPEN
    last_entry: int = -1
    length: int = 0
    """With `last_entry`, it means something only once the ledger is closed."""
    password: bytes = b""
    created_ms: int = 0
    creator_token: int = 0
    version: int = field(default=0, compare=False)
    """Of the node."""

    @property
    def last_racks(self) -> list[str]:
        """By slot. A bookie of no known rack counts as a rack of its own, so that recovery needs its answer."""
        return [self.racks.get(bookie, f" {bookie}") for bookie in self.fragments[-1].bookies]

    def bookies_at(self, entry_id: int) -> tuple[str, ...]:
        return self.fragments[bisect_right(self.fragments, entry_id, key=attrgetter("first_entry")) - 1].bookies

    def with_fragment(self, fragment: Fragment, racks: Mapping[str, str]) -> Self:
        """It takes the place of the last one if both start at the same entry."""
        assert fragment.first_entry >= self.fragments[-1].first_entry, "a fragment would start before the last one"
        earlier = (each for each in self.fragments if each.first_entry < fragment.first_entry)
        return replace(self, fragments=(*earlier, fragment), racks=racks)

    def closed(self, last_entry: int, length: int) -> Self:
        return replace(self, state=State.CLOSED, last_entry=last_entry, length=length)

    def pack(self) -> bytes:
        properties = dict(self.properties)
        if self.quorum.ack_racks > 1:
            properties[_SITES_KEY] = formats.SITE_RULE.pack(ack_racks=self.quorum.ack_racks, racks=dict(self.racks))
        message = _Ledger(
            write_quorum=self.quorum.write_quorum,
            ensemble_size=self.quorum.ensemble_size,
            ack_quorum=self.quorum.ack_quorum,
            length=self.length,
            last_entry=self.last_entry,
            state=int(self.state),
            fragments=[fragment._asdict() for fragment in self.fragments],
            digest=_CRC32C,
            password=self.password,  # Even if empty: without it, Java ignores the digest.
            created_ms=self.created_ms,
            properties=[{"key": key, "value": value} for key, value in properties.items()],
            creator_token=self.creator_token,
        ).SerializeToString()
        data = bytearray(_HEADER)
        put_uvarint(data, len(message))
        return bytes(data + message)

    @classmethod
    def unpack(cls, data: bytes, version: int, where: str) -> Self:
        """Raises DamageError, also for a ledger of a kind that kop does not write."""
        what = f"The ledger metadata in {where}"
        if not data.startswith(_HEADER):
            raise DamageError(f"{what} is not in version 3 of BookKeeper's format.")
        try:
            reader = Reader(memoryview(data)[len(_HEADER) :])
            message = _Ledger.FromString(bytes(reader.take(reader.uvarint())))
            state = State(message.state)
        except (MalformedError, DecodeError, ValueError) as error:
            raise DamageError(f"{what} is damaged.") from error
        if message.digest != _CRC32C:
            raise DamageError(f"{what} names another digest than CRC32C.")
        properties = {each.key: each.value for each in message.properties}
        sites = formats.SITE_RULE.unpack(properties.pop(_SITES_KEY), where) if _SITES_KEY in properties else {}
        ack_quorum = message.ack_quorum or message.write_quorum
        quorum = Quorum(message.ensemble_size, message.write_quorum, ack_quorum, sites.get("ack_racks", 1))
        fragments = tuple(Fragment(each.first_entry, tuple(each.bookies)) for each in message.fragments)
        if not _fit(quorum, fragments):
            raise DamageError(f"{what} is damaged: its quorums and ensembles do not fit together.")
        racks, bookies = sites.get("racks", {}), [bookie for each in fragments for bookie in each.bookies]
        if not (isinstance(racks, dict) and _are_text(*racks.values(), *properties, *bookies)):
            raise DamageError(f"{what} is damaged: a name is not text.")
        return cls(
            quorum,
            fragments,
            racks,
            properties,
            state,
            message.last_entry if state is State.CLOSED else -1,
            message.length if state is State.CLOSED else 0,
            message.password,
            message.created_ms,
            message.creator_token,
            version,
        )


def _fit(quorum: Quorum, fragments: tuple[Fragment, ...]) -> bool:
    starts = [fragment.first_entry for fragment in fragments]
    return (
        1 <= quorum.ack_quorum <= quorum.write_quorum <= quorum.ensemble_size
        and quorum.ack_racks in range(1, quorum.ack_quorum + 1)
        and starts[:1] == [0]
        and starts == sorted(set(starts))
        and all(len(fragment.bookies) == quorum.ensemble_size for fragment in fragments)
    )


def _are_text(*values: object) -> bool:
    """protobuf gives a string that is not UTF-8 as bytes."""
    return all(isinstance(value, str) for value in values)


def rpc_address(registration: bytes) -> tuple[str, int] | None:
    """None unless it names an address that can be connected to."""
    try:
        endpoints = _Registration.FromString(registration).endpoints
    except DecodeError:
        return None
    addresses = ((each.host, each.port) for each in endpoints if each.protocol == "bookie-rpc")
    return next(((host, port) for host, port in addresses if _are_text(host) and 0 < port < 2**16), None)

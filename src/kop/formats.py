"""Every stored structure with its version, and the envelopes by which each is checked in the same way.

docs/storage-format.md gives the layouts, and the rule for changing one.
"""

import json
import struct
import sys
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from crc32c import crc32c

from kop.errors import DamageError, MalformedError, NewerFormatError

_HEADER = struct.Struct(">4sHI")  # Magic, version, CRC32C of the version and the body.
ENVELOPE_SIZE = _HEADER.size
# What taking a structure apart raises if it has another shape.
_MISFITS = (
    MalformedError,
    struct.error,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    RecursionError,
)


def check_version(found: int, known: int, what: str) -> None:
    if found > known:
        raise NewerFormatError(
            f"{what} has format version {found}, but this release of kop knows only up to {known}: upgrade kop."
        )


@contextmanager
def as_damage(what: str) -> Iterator[None]:
    """Goes around code that does nothing but take a stored structure apart."""
    try:
        yield
    except _MISFITS as error:
        raise DamageError(f"{what} is damaged: a field is missing or wrong.") from error


def pack_int64s(columns: "Iterable[array[int]]") -> bytes:
    """Columns of equal length, big-endian, one after the other."""
    joined = array("q")
    for column in columns:
        joined.extend(column)
    if sys.byteorder == "little":
        joined.byteswap()
    return joined.tobytes()


def unpack_int64s(data: bytes | memoryview, columns: int) -> "list[array[int]]":
    joined = array("q", bytes(data))
    if sys.byteorder == "little":
        joined.byteswap()
    rows, rest = divmod(len(joined), columns)
    if rest:
        raise ValueError("the columns differ in length")
    return [joined[column * rows : (column + 1) * rows] for column in range(columns)]


@dataclass(frozen=True, slots=True)
class PlainFormat:
    """A structure that has a place of its own for its version."""

    name: str
    version: int


@dataclass(frozen=True, slots=True)
class BinaryFormat:
    name: str
    magic: bytes
    version: int

    def pack(self, body: bytes) -> bytes:
        return _HEADER.pack(self.magic, self.version, crc32c(body, self.version)) + body

    def unpack(self, data: bytes | bytearray, where: str) -> bytes:
        """Returns the body. Raises DamageError."""
        what = f"The {self.name} in {where}"
        if len(data) < ENVELOPE_SIZE or data[:4] != self.magic:
            raise DamageError(f"{what} is damaged at position 0: it does not start as one should.")
        _, version, checksum = _HEADER.unpack_from(data)
        body = bytes(data[ENVELOPE_SIZE:])
        # The checksum comes first, so that a flipped bit in the version does not pass for a newer release.
        if crc32c(body, version) != checksum:
            raise DamageError(f"{what} is damaged at position 0: it fails its checksum.")
        check_version(version, self.version, what)
        return body

    @contextmanager
    def reading(self, data: bytes | bytearray, where: str) -> Iterator[bytes]:
        """As `unpack`, and a body that does not fit the code in the block is damage too."""
        with as_damage(f"The {self.name} in {where}"):
            yield self.unpack(data, where)

    @staticmethod
    def version_of(data: bytes | bytearray) -> int:
        """For data that `unpack` has accepted."""
        version: int = _HEADER.unpack_from(data)[1]
        return version


class _Fields(dict[str, Any]):
    __slots__ = ("what",)
    what: str

    def __missing__(self, name: str) -> Any:
        raise DamageError(f"{self.what} is damaged: it has no field {name!r}.")


@dataclass(frozen=True, slots=True)
class JsonFormat:
    name: str
    version: int

    def pack(self, **fields: Any) -> bytes:
        return json.dumps({"format": self.version, **fields}, separators=(",", ":")).encode()

    def unpack(self, data: bytes | bytearray, where: str) -> dict[str, Any]:
        """Raises DamageError, and so does asking the result for a field that it lacks."""
        what = f"The {self.name} in {where}"
        try:
            fields = _Fields(**json.loads(data))
            check_version(fields.pop("format"), self.version, what)
        except _MISFITS as error:
            raise DamageError(f"{what} is damaged: it is not a JSON object with a format version.") from error
        fields.what = what
        return fields

    @contextmanager
    def reading(self, data: bytes | bytearray, where: str) -> Iterator[dict[str, Any]]:
        """As `unpack`, and fields that do not fit the code in the block are damage too."""
        with as_damage(f"The {self.name} in {where}"):
            yield self.unpack(data, where)


# A data directory.
DATABASE = PlainFormat("metadata database", 1)
LEDGER_HEADER = BinaryFormat("ledger header", b"kopL", 1)
PULSAR_ENTRY = PlainFormat("entry of Pulsar's format", 1)
LEDGER_INDEX = BinaryFormat("ledger index", b"kopI", 1)
JOURNAL_HEADER = BinaryFormat("journal header", b"kopJ", 1)
MANIFEST = BinaryFormat("manifest", b"kopM", 1)
LEDGER_RECORD = JsonFormat("ledger record", 1)
CHECKPOINT = JsonFormat("checkpoint", 1)

# The metadata of either deployment.
CLUSTER = JsonFormat("cluster record", 1)
ID_COUNTER = JsonFormat("id counter", 1)
TENANT = JsonFormat("tenant record", 1)
NAMESPACE = JsonFormat("namespace record", 1)
TOPIC = JsonFormat("topic record", 3)
DELETED_TOPIC = JsonFormat("deleted topic", 3)
LEDGER_LIST = JsonFormat("ledger list", 1)
SNAPSHOT = BinaryFormat("partition snapshot", b"kopS", 2)
CURSOR = BinaryFormat("cursor", b"kopC", 1)
SCHEMA_INDEX = JsonFormat("schema index", 1)
SCHEMA = JsonFormat("schema", 1)
PUBLISHER_EPOCH = JsonFormat("publisher epoch", 1)
SCRAM_USER = JsonFormat("SCRAM user", 1)
SCRAM_DECOY = JsonFormat("SCRAM decoy seed", 1)
CLIENT_QUOTA = JsonFormat("client quota", 1)
LINK = JsonFormat("link record", 1)
SOURCE_ENDS = JsonFormat("record of a source's ends", 1)
PENDING_OBJECTS = JsonFormat("record of pending objects", 1)

# The values of `__consumer_offsets`. The first three have Kafka's layouts, and so its versions.
OFFSET_COMMIT = PlainFormat("offset commit", 4)
CLASSIC_GROUP = PlainFormat("classic group", 3)
CONSUMER_GROUP = PlainFormat("consumer group's record", 0)
TRANSACTION = PlainFormat("transaction", 0)

# S3, and backups.
BLOCK_HEADER = BinaryFormat("block header", b"kopO", 1)
BACKUP_OWNER = JsonFormat("record of the backups' cluster", 1)
BACKUP_ENVELOPE = BinaryFormat("backup file", b"kopB", 1)
BACKUP_DESCRIPTION = JsonFormat("backup description", 1)
CUT = JsonFormat("cut", 1)

# A cluster.
ZOOKEEPER_NODE = PlainFormat("ZooKeeper node", 1)
BOOKIE_ENTRY = PlainFormat("BookKeeper entry", 1)
SITE_RULE = JsonFormat("site rule", 1)
INSTALLATION = JsonFormat("record of the BookKeeper installation", 1)
LEDGER_OWNER = JsonFormat("record of a ledger's owner", 1)
INDEX_RECORD = BinaryFormat("index record", b"kopX", 1)
INDEX_SKETCH = BinaryFormat("index sketch", b"kopK", 1)
CATALOG_PAGE = BinaryFormat("catalog page", b"kopT", 1)
CLUSTER_SECRET = BinaryFormat("cluster secret", b"kopP", 1)
REGISTRATION = JsonFormat("broker's registration", 1)
LOAD_REPORT = JsonFormat("load report", 1)
LEADER_EPOCHS = JsonFormat("list of leader epochs", 1)
BUNDLE_TABLE = JsonFormat("bundle table", 1)
CHANGES = JsonFormat("journal of changes", 1)
MIGRATION = JsonFormat("record of a migration", 1)

# Spark.
STREAM_OFFSET = PlainFormat("stream's offset", 1)
EXPORT_STATE = JsonFormat("export state", 1)
EXPORT_LEASE = JsonFormat("lease", 1)

"""How keys and values lie in ZooKeeper.

The key `/a/b` is the node `ROOT/a/=b`, and the keys below it are in the directory `ROOT/a/b`. The node's data is a
format version, a kind, and then either the value or the name and number of its chunks. Without data, the key is absent.
The node's children are those chunks, and a mark with a random name that tells it from any other node of its path.
"""

import secrets
import struct
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from kop import formats
from kop.errors import DamageError, StorageError
from kop.formats import check_version

CHUNK_SIZE = 256 * 1024
MARK = "mark-"

_VALUE = "="
_WHOLE, _CHUNKED = 0, 1
_CHUNKS = struct.Struct(">BB8sI")
_MAX_PATH = 16 * 1024


class Layout:
    def __init__(self, root: str) -> None:
        self.root = root

    def directory(self, key: str) -> str:
        path = self.root + "".join(f"/{_escape(segment)}" for segment in key.split("/")[1:])
        if len(path) > _MAX_PATH:
            raise StorageError(f"The metadata key that starts {key[:100]!r} is too long for ZooKeeper.")
        return path

    def node(self, key: str) -> str:
        parent, _, name = self.directory(key).rpartition("/")
        return f"{parent}/{_VALUE}{name}"

    def session_node(self, session_id: int) -> str:
        """Ephemeral, so that a transaction can depend on the session's being alive."""
        return f"{self.root}/+session-{session_id % 2**64:x}"


def segment_of(node_name: str) -> str | None:
    """None for a directory."""
    if not node_name.startswith(_VALUE):
        return None
    return "" if node_name == f"{_VALUE}%" else unquote(node_name[1:], errors="surrogatepass")


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def new_mark() -> str:
    return MARK + secrets.token_hex(8)


class Chunks(NamedTuple):
    token: bytes
    number: int

    @classmethod
    def for_value(cls, value: bytes) -> Self:
        return cls(secrets.token_bytes(8), -(-len(value) // CHUNK_SIZE))

    def paths(self, node: str) -> list[str]:
        return [f"{node}/{self.token.hex()}-{index}" for index in range(self.number)]


def pack(content: bytes | Chunks) -> bytes:
    if isinstance(content, Chunks):
        return _CHUNKS.pack(formats.ZOOKEEPER_NODE.version, _CHUNKED, *content)
    return bytes((formats.ZOOKEEPER_NODE.version, _WHOLE)) + content


def unpack(data: bytes, node: str) -> bytes | Chunks:
    """Raises DamageError."""
    check_version(int.from_bytes(data[:1]), formats.ZOOKEEPER_NODE.version, f"The ZooKeeper node {node!r}")
    if data[1:2] == bytes((_WHOLE,)):
        return data[2:]
    if len(data) != _CHUNKS.size or data[1] != _CHUNKED:
        raise DamageError(f"The ZooKeeper node {node!r} is damaged: it does not start as one should.")
    return Chunks(*_CHUNKS.unpack(data)[2:])


def _escape(segment: str) -> str:
    if segment in (".", ".."):
        return "%2E" * len(segment)
    return quote(segment, safe="", errors="surrogatepass") or "%"

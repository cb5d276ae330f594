"""How an offloaded ledger lies in its objects.

Its frames are cut into blocks of one size, wherever that falls. Each block is an object of its own behind a header, so
no upload has parts, which a crash would leave in the bucket unseen. One more object holds the index.
"""

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from kop import formats
from kop.errors import DamageError
from kop.formats import ENVELOPE_SIZE
from kop.ledger.chain import OffloadedCopy
from kop.ledger.frames import verified_size

_FIELDS = Struct(">qq")  # The ledger's id, and the position in it at which the block starts.
BLOCK_HEADER_SIZE = ENVELOPE_SIZE + _FIELDS.size


class Piece(NamedTuple):
    """Bytes of one block, by their place in its object."""

    block: int
    start: int
    end: int


def prefix(cluster_id: str, log_name: str, ledger_id: int, epoch: int, token: str) -> str:
    """Each owner writes under a prefix of its own, so none can spoil or delete the copy of another."""
    return f"{cluster_id}/{log_name}/{ledger_id}-{epoch}-{token}"


def log_name_of(copy: OffloadedCopy) -> str:
    return copy.prefix.split("/")[1]


def block_key(copy: OffloadedCopy, block: int) -> str:
    return f"{copy.prefix}/{block:06d}.block"


def index_key(copy: OffloadedCopy) -> str:
    return f"{copy.prefix}/index"


def url_of(copy: OffloadedCopy, key: str) -> str:
    return f"s3://{copy.bucket}/{key}"


def pieces(copy: OffloadedCopy, start: int, end: int) -> Iterator[Piece]:
    """Where the ledger's bytes between two positions are."""
    while start < end:
        block, within = divmod(start, copy.block_size)
        size = min(end - start, copy.block_size - within)
        yield Piece(block, BLOCK_HEADER_SIZE + within, BLOCK_HEADER_SIZE + within + size)
        start += size


def block_header(copy: OffloadedCopy, ledger_id: int, block: int) -> bytes:
    return formats.BLOCK_HEADER.pack(_FIELDS.pack(ledger_id, block * copy.block_size))


def check_header(copy: OffloadedCopy, ledger_id: int, block: int, header: bytes) -> None:
    """Raises DamageError."""
    where = f"the object {url_of(copy, block_key(copy, block))!r}"
    if formats.BLOCK_HEADER.unpack(header, where) != _FIELDS.pack(ledger_id, block * copy.block_size):
        raise DamageError(f"There is damage at position 0 of {where}: it holds another block.")


def place(copy: OffloadedCopy, position: int) -> str:
    """Words for a position in the ledger, by which an operator finds it in the bucket."""
    block, within = divmod(position, copy.block_size)
    return f"position {BLOCK_HEADER_SIZE + within} of the object {url_of(copy, block_key(copy, block))!r}"


def whole_frames(copy: OffloadedCopy, ledger_id: int, position: int, data: memoryview) -> memoryview:
    """The verified frames that `data` starts with. Raises DamageError if there is none."""
    if verified := verified_size(data, ledger_id, position):
        return data[:verified]
    raise DamageError(
        f"There is damage at {place(copy, position)}: the entry that starts there, and may go on in the next object, "
        "fails its checksum or is cut short."
    )

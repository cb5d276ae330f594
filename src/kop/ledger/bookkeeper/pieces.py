"""How a ledger's frames lie in BookKeeper's entries: `u8 format version | u32 unfinished | bytes of the ledger`.

An entry holds whole frames, or a piece of one that is too large for it. `unfinished` is how much of that frame has been
written so far, if there is more to come, so the last entry tells where the last whole frame ends.
"""

from struct import Struct
from typing import NamedTuple

from kop import formats
from kop.errors import DamageError
from kop.formats import check_version
from kop.ledger.bookkeeper.wire import Entry

MAX_PIECE_SIZE = 256 * 1024
_HEADER = Struct(">BI")
PIECE_HEADER_SIZE = _HEADER.size


class Piece(NamedTuple):
    start: int
    end: int
    frames_end: int
    data: memoryview


def piece_header(unfinished: int) -> bytes:
    return _HEADER.pack(formats.BOOKIE_ENTRY.version, unfinished)


def position_after(entry_id: int, length: int) -> int:
    """`length` is BookKeeper's, which counts our headers."""
    return length - _HEADER.size * (entry_id + 1)


def piece_in(entry: Entry, ledger_id: int) -> Piece:
    """Raises DamageError."""
    payload = entry.payload
    if len(payload) <= _HEADER.size:
        raise DamageError(f"Entry {entry.entry_id} of ledger {ledger_id} was not written by kop.")
    version, unfinished = _HEADER.unpack_from(payload)
    if version != formats.BOOKIE_ENTRY.version:
        check_version(version, formats.BOOKIE_ENTRY.version, f"Entry {entry.entry_id} of ledger {ledger_id}")
    end = position_after(entry.entry_id, entry.length)
    return Piece(end - len(payload) + _HEADER.size, end, end - unfinished, payload[_HEADER.size :])

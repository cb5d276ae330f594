"""The store's wrapping of an entry: `u32 size | u32 CRC32C | entry`.

The checksum starts from the ledger id and the frame's position. So a frame that is whole but in the wrong place,
such as a misdirected write or a copy inside a record's value, fails like any other damage.
"""

from crc32c import crc32c

from kop.records.checksums import extended, shifted, short_checksum
from kop.records.copying import joined
from kop.records.reader import Reader

FRAME_HEADER_SIZE = 8


def _seed(ledger_id: int, position: int) -> int:
    return ((ledger_id & 0x3FFFFFFF) * 1_000_003 + position) % 2_147_483_647


def make_frame(ledger_id: int, position: int, head: bytes, payload: memoryview, payload_checksum: int = -1) -> bytes:
    """A caller that has the payload's CRC32C saves a pass over it."""
    checksum = _frame_checksum(ledger_id, position, head, payload, payload_checksum)
    return joined(len(head) + len(payload), checksum, head, payload)


def frame_start(ledger_id: int, position: int, head: bytes, payload: memoryview, payload_checksum: int) -> bytes:
    """The frame up to its payload."""
    checksum = _frame_checksum(ledger_id, position, head, payload, payload_checksum)
    return joined(len(head) + len(payload), checksum, head, payload[:0])


def _frame_checksum(ledger_id: int, position: int, head: bytes, payload: memoryview, payload_checksum: int) -> int:
    if payload_checksum < 0:
        payload_checksum = crc32c(payload)
    return shifted(short_checksum(head, _seed(ledger_id, position)), len(payload)) ^ payload_checksum


def first_frame_size(frames: memoryview) -> int:
    """The size that the first frame claims, header included. It has not been verified."""
    return FRAME_HEADER_SIZE + int.from_bytes(frames[:4])


def verified_size(frames: memoryview, ledger_id: int, position: int) -> int:
    """Returns how many leading bytes are whole frames with good checksums."""
    reader = Reader(frames)
    whole = expected = 0
    # The frames' own checksums say what that of them all must be, so that one call checks any number of them.
    while reader.end - whole > 8:
        size = reader.uint32()
        checksum = reader.uint32()
        if size == 0 or size > reader.end - reader.position:
            break
        expected = extended(extended(expected, size, 4), checksum, 4)
        expected = shifted(expected ^ _seed(ledger_id, position + whole), size) ^ checksum
        whole = reader.position = reader.position + size
    if crc32c(frames[:whole]) == expected:
        return whole
    return _size_before_damage(Reader(frames[:whole]), ledger_id, position)


def _size_before_damage(reader: Reader, ledger_id: int, position: int) -> int:
    verified = 0
    while verified < reader.end:
        size = reader.uint32()
        checksum = reader.uint32()
        if crc32c(reader.take(size), _seed(ledger_id, position + verified)) != checksum:
            break
        verified = reader.position
    return verified

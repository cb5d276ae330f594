"""The store's wrapping of an entry: `u32 size | u32 CRC32C | entry`.

The checksum starts from the ledger id and the frame's position. So a frame that is whole but in the wrong place,
such as a misdirected write or a copy inside a record's value, fails like any other damage.
"""

from struct import Struct

from crc32c import crc32c

from kop.records.reader import Reader

FRAME_HEADER_SIZE = 8
_pack_header = Struct(">II").pack


def _seed(ledger_id: int, position: int) -> int:
    return ((ledger_id & 0x3FFFFFFF) * 1_000_003 + position) % 2_147_483_647


def make_frame(ledger_id: int, position: int, head: bytes, payload: memoryview) -> bytes:
    checksum = crc32c(payload, crc32c(head, _seed(ledger_id, position)))
    return b"".join((_pack_header(len(head) + len(payload), checksum), head, payload))


def first_frame_size(frames: memoryview) -> int:
    """The size that the first frame claims, header included. It has not been verified."""
    return FRAME_HEADER_SIZE + int.from_bytes(frames[:4])


def verified_size(frames: memoryview, ledger_id: int, position: int) -> int:
    """Returns how many leading bytes are whole frames with good checksums."""
    reader = Reader(frames)
    verified = 0
    while reader.end - verified > 8:
        size = reader.uint32()
        checksum = reader.uint32()
        if size == 0 or size > reader.end - reader.position:
            break
        if crc32c(reader.take(size), _seed(ledger_id, position + verified)) != checksum:
            break
        verified = reader.position
    return verified

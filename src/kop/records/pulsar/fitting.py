"""Changes how a body is compressed, where a client would otherwise discard it as corrupt and acknowledge it."""

from crc32c import crc32c

from kop.records.pulsar.codecs import NONE, ZSTD, deflate, inflate
from kop.records.pulsar.message import FRAME_ALLOWANCE
from kop.records.pulsar.metadata import Metadata, read_metadata
from kop.records.reader import Reader, put_uvarint

_METADATA_AT = 10
_COMPRESSION, _UNCOMPRESSED_SIZE = 8 << 3, 9 << 3
_PADDING = 1001 << 3 | 2
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.


def fitted(body: memoryview, max_payload: int) -> memoryview:
    """Clients discard a payload above the broker's limit, and a conversion can take one past it.

    zstd wins back most of what base64 and framing add. What is still too large names no codec at all, since the C++
    client then takes it at any size. Java's would discard it, unless it is padded to a frame that Java refuses.
    """
    if len(body) <= max_payload:
        return body
    metadata = read_metadata(body)
    payload = body[metadata.payload_start :]
    if len(payload) <= max_payload or metadata.is_opaque():
        return body
    if metadata.compression:
        payload = inflate(metadata.compression, payload, metadata.uncompressed_size)
    fields = _without_compression(body[_METADATA_AT : metadata.payload_start])
    if metadata.compression == ZSTD or len(compressed := deflate(ZSTD, payload)) > max_payload:
        if (padding := max_payload + FRAME_ALLOWANCE - len(payload)) > 0:
            put_uvarint(fields, _PADDING)
            put_uvarint(fields, padding)
            fields += bytes(padding)
        return _body(fields, payload)
    for number in (_COMPRESSION, ZSTD, _UNCOMPRESSED_SIZE, len(payload)):
        put_uvarint(fields, number)
    return _body(fields, compressed)


def as_empty(body: memoryview, metadata: Metadata) -> memoryview:
    """For an empty value. The C++ client compresses one with zlib, and then fails to inflate it."""
    # Of a field that occurs twice, the last counts.
    return _body(bytearray(body[_METADATA_AT : metadata.payload_start]) + bytes([_COMPRESSION, NONE]), b"")


def _without_compression(fields: memoryview) -> bytearray:
    reader, kept = Reader(fields), bytearray()
    while (start := reader.position) < reader.end:
        key = reader.uvarint()
        if key & 7 == 0:
            reader.uvarlong()
        else:
            reader.skip(_FIXED_SIZES.get(key & 7) or reader.uvarint())
        if key not in (_COMPRESSION, _UNCOMPRESSED_SIZE):
            kept += fields[start : reader.position]
    return kept


def _body(fields: bytearray, payload: bytes | memoryview) -> memoryview:
    head = len(fields).to_bytes(4) + fields
    return memoryview(b"".join([b"\x0e\x01", crc32c(payload, crc32c(head)).to_bytes(4), head, payload]))

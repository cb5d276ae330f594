"""Kafka's compression codecs. Inflating stops at a limit, so that a small batch cannot claim much memory."""

import zlib
from collections.abc import Callable, Iterator

import lz4.block
import lz4.frame
import snappy
import zstandard
from xxhash import xxh32_intdigest

from kop.errors import BatchTooLargeError, MalformedError
from kop.records.reader import Reader

NONE, GZIP, SNAPPY, LZ4, ZSTD = range(5)

_STEP = 256 * 1024
_MAX_BLOCKS = 65536  # Each is a call from Python.
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_MAX_GZIP_MEMBERS = 64  # zlib copies the rest of the input at the end of each.
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_LZ4_FIXED_FLAGS, _LZ4_VERSION_1, _LZ4_INDEPENDENT_BLOCKS = 0xE3, 0x40, 0x20
_LZ4_BLOCK_CHECKSUMS, _LZ4_CONTENT_SIZE, _LZ4_CONTENT_CHECKSUM = 0x10, 0x08, 0x04
_LZ4_BLOCK_SIZES = {0x40: 1 << 16, 0x50: 1 << 18, 0x60: 1 << 20, 0x70: 1 << 22}
_LZ4_STORED = 1 << 31
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER = _XERIAL_MAGIC + b"\0\0\0\1\0\0\0\1"
_XERIAL_BLOCK = 32 * 1024


def decompress(codec: int, data: memoryview, limit: int) -> memoryview:
    """Raises MalformedError for bytes that the codec rejects, and BatchTooLargeError past `limit` bytes."""
    if codec == NONE:
        return data
    if codec not in _INFLATERS:
        raise MalformedError(f"there is no compression codec {codec}")
    parts = []
    size = 0
    try:
        for part in _INFLATERS[codec](data, limit):
            size += len(part)
            _check_size(size, limit)
            parts.append(part)
            if len(parts) > _MAX_BLOCKS:
                raise MalformedError(f"the compressed records have more than {_MAX_BLOCKS} blocks")
    except (zlib.error, lz4.block.LZ4BlockError, snappy.UncompressError, zstandard.ZstdError) as error:
        raise MalformedError(f"the compressed records are broken ({error or type(error).__name__})") from error
    return memoryview(b"".join(parts))


def compress(codec: int, data: bytes | bytearray) -> bytes:
    if codec == GZIP:
        return zlib.compress(data, wbits=_GZIP_WINDOW)
    if codec == SNAPPY:
        blocks = (snappy.compress(bytes(data[at : at + _XERIAL_BLOCK])) for at in range(0, len(data), _XERIAL_BLOCK))
        return _XERIAL_HEADER + b"".join(len(block).to_bytes(4) + block for block in blocks)
    if codec == LZ4:
        # The Java client reads independent blocks only.
        return bytes(lz4.frame.compress(data, block_linked=False, store_size=False))
    if codec == ZSTD:
        return zstandard.compress(data)
    return bytes(data)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise BatchTooLargeError(f"The batch inflates to more than {limit} bytes, the limit of maxInflatedBatchSize.")


def _gzip(data: memoryview, limit: int) -> Iterator[bytes]:
    for _member in range(_MAX_GZIP_MEMBERS):
        inflater = zlib.decompressobj(_GZIP_WINDOW)
        yield inflater.decompress(data, limit + 1)
        if not inflater.eof:
            raise MalformedError("the gzip stream is cut short")
        if not inflater.unused_data:
            return
        data = data[-len(inflater.unused_data) :]
    raise MalformedError(f"the gzip stream has more than {_MAX_GZIP_MEMBERS} members")


def _snappy(data: memoryview, limit: int) -> Iterator[bytes]:
    """Java frames its blocks as the xerial library does; librdkafka sends one raw block."""
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        yield _snappy_block(data, limit)
        return
    blocks = Reader(data)
    blocks.skip(len(_XERIAL_HEADER))
    while blocks.position < blocks.end:
        yield _snappy_block(blocks.take(blocks.int32()), limit)


def _snappy_block(block: memoryview, limit: int) -> bytes:
    _check_size(Reader(block).uvarint(), limit)  # The library allocates whatever size the block declares.
    inflated: bytes = snappy.uncompress(block)
    return inflated


def _lz4(data: memoryview, _limit: int) -> Iterator[bytes]:
    """Walks the frame here and has the library inflate each block. Its frame reader makes the same checks, slowly."""
    frame = Reader(data)
    if frame.take(len(_LZ4_MAGIC)) != _LZ4_MAGIC:
        raise MalformedError("the records are not an lz4 frame")
    flags, block_descriptor = frame.uint8(), frame.uint8()
    if flags & _LZ4_FIXED_FLAGS != _LZ4_VERSION_1 | _LZ4_INDEPENDENT_BLOCKS or block_descriptor not in _LZ4_BLOCK_SIZES:
        raise MalformedError("the lz4 frame must be of version 1 with independent blocks, or Java cannot read it")
    content_size = int.from_bytes(frame.take(8), "little") if flags & _LZ4_CONTENT_SIZE else 0
    _check_lz4(xxh32_intdigest(data[len(_LZ4_MAGIC) : frame.position]) >> 8 & 255, frame.take(1))
    parts, max_block_size = [], _LZ4_BLOCK_SIZES[block_descriptor]
    while block_header := int.from_bytes(frame.take(4), "little"):
        block = frame.take(block_header & ~_LZ4_STORED)
        if flags & _LZ4_BLOCK_CHECKSUMS:
            _check_lz4(xxh32_intdigest(block), frame.take(4))
        if len(block) > max_block_size:
            raise MalformedError("an lz4 block is larger than its frame allows")
        part = bytes(block) if block_header & _LZ4_STORED else lz4.block.decompress(block, max_block_size)
        parts.append(part)
        yield part
    if flags & _LZ4_CONTENT_CHECKSUM:
        _check_lz4(xxh32_intdigest(b"".join(parts)), frame.take(4))  # In one call it is twice as fast as streamed.
    if frame.position < frame.end or content_size not in (0, sum(map(len, parts))):
        raise MalformedError("the lz4 frame does not end with the batch, or has another size than it says")


def _check_lz4(computed: int, stored: memoryview) -> None:
    if computed != int.from_bytes(stored, "little"):
        raise MalformedError("the lz4 frame fails a checksum")


def _zstd(data: memoryview, _limit: int) -> Iterator[bytes]:
    with zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True) as stream:
        while part := stream.read(_STEP):
            yield part
    _walk_zstd_frames(data)


def _walk_zstd_frames(data: memoryview) -> None:
    """Raises for a frame that was cut short, which the stream reader accepts and consumers do not."""
    frames = Reader(data)
    while frames.position < frames.end:
        rest = data[frames.position :]
        frames.skip(zstandard.frame_header_size(rest))
        last = False
        while not last:
            header = int.from_bytes(frames.take(3), "little")
            last, is_run = bool(header & 1), header >> 1 & 3 == 1
            frames.skip(1 if is_run else header >> 3)
        frames.skip(4 * zstandard.get_frame_parameters(rest).has_checksum)


_INFLATERS: dict[int, Callable[[memoryview, int], Iterator[bytes]]] = {
    GZIP: _gzip,
    SNAPPY: _snappy,
    LZ4: _lz4,
    ZSTD: _zstd,
}

"""Pulsar's compression codecs. The metadata states the inflated size, and nothing inflates beyond it."""

import zlib

import lz4.block
import snappy
import zstandard

from kop.errors import BatchTooLargeError, MalformedError
from kop.records import codecs as kafka
from kop.records.reader import Reader

NONE, LZ4, ZLIB, ZSTD, SNAPPY = range(5)

FOR_KAFKA_CODEC = {kafka.NONE: NONE, kafka.GZIP: ZLIB, kafka.SNAPPY: SNAPPY, kafka.LZ4: LZ4, kafka.ZSTD: ZSTD}
KAFKA_CODEC_FOR = {ours: theirs for theirs, ours in FOR_KAFKA_CODEC.items()}

MAX_SENT_UNCOMPRESSED = 1024 * 1024
"""What was compressed and is converted for a reader is compressed again only if it is larger than this."""

_MAX_BLOCK_RATIO = 255  # No lz4 or snappy block inflates by more, and their libraries allocate before they look.


def inflate(codec: int, data: memoryview, size: int) -> memoryview:
    """Raises MalformedError unless the data inflates to exactly `size` bytes."""
    try:
        inflated = _inflate(codec, data, size)
    except BatchTooLargeError:
        inflated = None
    except (lz4.block.LZ4BlockError, zlib.error, snappy.UncompressError) as error:
        raise MalformedError(f"the compressed payload is broken ({error or type(error).__name__})") from error
    if inflated is None or len(inflated) != size:
        raise MalformedError(f"the payload does not inflate to its uncompressed_size of {size}")
    return memoryview(inflated)


def deflate(codec: int, data: memoryview) -> bytes:
    if codec == LZ4:
        return bytes(lz4.block.compress(data, store_size=False))
    if codec == ZLIB:
        return zlib.compress(data, 1)  # It runs on the event loop, and the default level is four times slower.
    return zstandard.compress(data) if codec == ZSTD else bytes(snappy.compress(data))


def _inflate(codec: int, data: memoryview, size: int) -> bytes | memoryview | None:
    if codec in (LZ4, SNAPPY) and size > _MAX_BLOCK_RATIO * len(data):
        return None
    if codec == LZ4:
        return bytes(lz4.block.decompress(data, uncompressed_size=max(size, 1)))
    if codec == ZLIB:
        inflater = zlib.decompressobj()  # Java ends its stream with a sync flush and no trailer.
        inflated = inflater.decompress(data, size + 1)
        return None if inflater.unused_data else inflated
    if codec == ZSTD:
        return kafka.decompress(kafka.ZSTD, data, size)
    # The library allocates whatever size the block declares.
    return bytes(snappy.uncompress(data)) if Reader(data).uvarint() == size else None

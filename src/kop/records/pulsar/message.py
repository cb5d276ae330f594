"""A Pulsar message, which may be a batch, as a log stores it: `0x0e01 | u32 CRC32C | u32 size | metadata | payload`."""

from dataclasses import dataclass

from kop.records.batch import BatchHeader

FROM_KAFKA = 1
"""kop made it of a Kafka batch. Only then do kop's own fields inside it count."""
HIDES_KEYS = 2
"""A chunk, or an encrypted batch. Compaction must keep it as it is, and learns no key from it."""

FRAME_ALLOWANCE = 10 * 1024
"""What clients may add to the largest message."""


@dataclass(slots=True)
class ValidMessage:
    body: memoryview
    checksum: int
    """The CRC32C of all of `body`, or -1 if it is not known."""
    header: BatchHeader
    """Of the uncompressed Kafka batch that it converts to. It takes `last_offset_delta + 1` offsets.

    Its checksum is kept only if that batch is byte for byte the one that it was made of, and is otherwise 0.
    """
    flags: int = 0
    producer_name: str = ""
    """Empty if it was made of a Kafka batch, whose producer is in the header."""
    sequence_id: int = -1
    highest_sequence_id: int = -1
    """That of its last message, so never below `sequence_id`."""
    chunk_id: int = 0
    chunk_count: int = 1
    """The chunks of a message share one sequence id."""
    inflated_size: int = 0
    """Of the payload that a conversion goes through, which may hold much that the Kafka batch does not."""

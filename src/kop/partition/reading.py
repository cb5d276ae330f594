"""Reads a partition as records, for the broker's own topics and for plugins."""

from collections.abc import AsyncIterator

from kop.ledger.entry import payloads
from kop.partition.partition import Partition

_READ_SIZE = 128 * 1024


async def read_batches(partition: Partition, offset: int) -> AsyncIterator[memoryview]:
    """Yields the batches from the one that holds `offset` to the durable end. The loop runs between reads."""
    cursor = partition.cursor(offset)
    while frames := await cursor.read(_READ_SIZE):
        for batch in payloads(frames):
            yield batch

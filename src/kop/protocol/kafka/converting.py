"""Converts more entries for a fetch than one turn of the event loop has time for."""

import asyncio

from kop.ledger.batches import any_batches, quick_part, small_batches
from kop.system.heavy_work import run_heavy


async def convert_in_turns(batches: list[memoryview], frames: memoryview) -> list[memoryview]:
    """Adds to the batches, and returns them. Each large entry is left to a thread. Raises DamageError."""
    while frames:
        end, work = quick_part(frames)
        if work < 0:
            batches += await run_heavy(any_batches, frames[:end])
        else:
            batches.append(small_batches(frames[:end]))
            await asyncio.sleep(0)
        frames = frames[end:]
    return batches

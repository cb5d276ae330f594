"""Work that inflates a client's batch. A few bytes can become 64 MB, so only a little of it runs at once."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

JOBS_AT_ONCE = 2
_turns: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakValueDictionary()


async def run_heavy(work: Callable[..., T], *arguments: Any) -> T:
    """Runs on a thread. A job keeps its turn until it ends, even if the client that caused it has gone."""
    turns = _turns.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(JOBS_AT_ONCE))
    await turns.acquire()
    job = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    job.add_done_callback(lambda _job: turns.release())
    return await asyncio.shield(job)

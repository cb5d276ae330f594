"""Runs a server that has the process to itself."""

import asyncio
import contextlib
import gc
import logging
import resource

import uvloop

from kop.cli.heap import keep_freed_memory, trim_when_idle
from kop.cli.signals import StopSignal
from kop.config import Settings
from kop.server import Server

logger = logging.getLogger(__name__)

_SPARE_FILES = 4096
_OBJECTS_PER_COLLECTION = 20_000  # One fetch makes thousands of short-lived views, and none is in a cycle.
# Python's 10 and 10 would let the middle generation grow to a pause of 100 ms. The oldest is collected as rarely.
_COLLECTIONS_PER_OLDER_ONE = 1, 40


def serve(settings: Settings, stop: StopSignal) -> None:
    _raise_open_file_limit(settings.max_connections + _SPARE_FILES)
    # Modules live as long as the process. Leaving them out of collections shortens every pause.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION, *_COLLECTIONS_PER_OLDER_ONE)
    keep_freed_memory()
    uvloop.run(_serve_until_stopped(settings, stop))
    gc.freeze()  # Or the interpreter would take every partition apart before it exits.


async def _serve_until_stopped(settings: Settings, stop: StopSignal) -> None:
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    stop.notify = lambda: loop.call_soon_threadsafe(stopping.set)
    trimming = asyncio.create_task(trim_when_idle())
    try:
        if stop.received:
            return
        server = Server(settings)
        server.should_stop = stopping.is_set
        # A signal lets recovery finish, so that stopping always takes the one path.
        await server.start()
        await stopping.wait()
        logger.info("Stopping: finishing the requests under way")
        await server.close()
    finally:
        stop.notify = None
        trimming.cancel()


def _raise_open_file_limit(wanted: int) -> None:
    """The usual soft limit, 256 or 1024, is far below maxConnections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        # macOS may refuse a value under its hard limit. The broker then runs with what it has.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

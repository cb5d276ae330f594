"""A server on a thread and event loop of its own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

import uvloop

from kop.config import Settings
from kop.server import Server


class ServerThread:
    """One run of a server, from start to stop."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._started: Future[tuple[Server, asyncio.AbstractEventLoop]] = Future()
        self._stopping: Future[None] = Future()
        self._close_error: BaseException | None = None
        self._thread = threading.Thread(target=self._main, args=(settings,), name=name, daemon=True)
        self._thread.start()

    def wait_until_started(self) -> Server:
        return self._started.result()[0]

    def call(self, action: Callable[[Server], Coroutine[Any, Any, object]]) -> None:
        server, loop = self._started.result()

        async def on_the_loop() -> None:
            await action(server)

        asyncio.run_coroutine_threadsafe(on_the_loop(), loop).result()

    def stop(self) -> None:
        self._stopping.set_result(None)
        self._thread.join()
        if self._close_error is not None:
            raise self._close_error

    def _main(self, settings: Settings) -> None:
        try:
            # With a factory the runner leaves the loop policy alone, and off the main thread also the signals.
            with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
                runner.run(self._serve(settings))
        except BaseException as error:
            if self._started.done():
                self._close_error = error
            else:
                self._started.set_exception(error)

    async def _serve(self, settings: Settings) -> None:
        server = Server(settings)
        await server.start()
        self._started.set_result((server, asyncio.get_running_loop()))
        await asyncio.wrap_future(self._stopping)
        await server.close()

"""One broker process."""

import asyncio
import logging
from functools import partial

from kop.coordinator.service import Coordinators
from kop.errors import DamageError, StartupError, StorageError
from tests.support.simulation import clients
from tests.support.simulation.faults import Crash
from tests.support.simulation.probes import shown_by_logs


class Life:
    """One broker process, and the tasks of the clients that are connected to it."""

    def __init__(self, server, faults, history):
        self.server = server
        self.faults = faults
        self.session = None
        self.writers = {}
        """The task of each client that counts what has been acknowledged."""
        self._history = history
        self._coordinators = None
        self._clients = []

    async def start(self):
        try:
            await self.server.start()
            coordinators = Coordinators(self.server.service)
            await coordinators.start()
        except (StartupError, StorageError) as error:
            self.faults.trace.append(f"no start: {error}")
            self._history.expect(not isinstance(error.__cause__, DamageError), f"damage: {error}")
            return False
        self._coordinators = coordinators
        service, tally = self.server.service, self.faults.tally
        self.session = clients.Session(service, coordinators, self._history, self.faults.random, tally)
        tally.observe = partial(shown_by_logs, service)
        return True

    def spawn(self, work):
        task = asyncio.create_task(work)
        task.add_done_callback(self._client_ended)
        self._clients.append(task)
        return task

    def still_short_of(self, goals):
        """Dismisses the writers that have reached their goals, and returns the others."""
        for writer, task in self.writers.items():
            if writer.acknowledged >= goals[writer]:
                self.session.dismiss(task)
        return [writer for writer, goal in goals.items() if writer.acknowledged < goal]

    async def end_clients(self):
        self.session.end()
        await asyncio.wait(self._clients)

    async def stop(self):
        self.faults.trace.append("stop")
        if self._clients:
            await self.end_clients()
        if self._coordinators is not None:
            await self._coordinators.close()
        await self.server.close()

    def _client_ended(self, task):
        if not task.cancelled() and not isinstance(task.exception(), Crash):
            task.result()


class LogWatcher(logging.Handler):
    """The broker logs a traceback only for an error that it did not expect, and no fault here is damage."""

    def __init__(self, trace, history):
        super().__init__(logging.ERROR)
        self._trace = trace
        self._history = history

    def emit(self, record):
        self._trace.append(f"log: {record.getMessage()}")
        if record.exc_info or "damage" in record.getMessage():
            self._history.violations.append(f"the broker logged: {self.format(record)}")

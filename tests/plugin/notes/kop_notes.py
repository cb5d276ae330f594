"""A protocol of text lines. `PUT topic text` answers with the offset, and `GET topic` with a JSON list of the texts."""

import asyncio
import json
import logging

from kop.config.listeners import parse_listeners
from kop.errors import ConfigError, KopError
from kop.partition.reading import read_batches
from kop.records import Record, build_batch, iter_records

log = logging.getLogger("kop.notes")


class NotesHandler:
    name = "notes"

    def accept(self, protocol):
        log.info("accept")
        return protocol == self.name

    def initialize(self, settings):
        log.info("initialize")
        try:
            self._listeners = parse_listeners(settings.plugin_value("notesListeners", "NOTES://127.0.0.1:0"))
        except ValueError as error:
            raise ConfigError(f"notesListeners is wrong: {error}.") from None
        self._connections = {}

    def listeners(self):
        log.info("listeners")
        return dict.fromkeys(self._listeners, lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._serve))

    def data_to_advertise(self, bound):
        log.info("data_to_advertise")
        return bound[0].address

    async def start(self, service):
        log.info("start")
        self._service = service

    async def close(self):
        log.info("close")
        for writer in self._connections.values():
            writer.close()
        await asyncio.gather(*self._connections)
        await self._put("notes-audit", "closed")

    async def _serve(self, reader, writer):
        self._connections[asyncio.current_task()] = writer
        try:
            while line := await reader.readline():
                answer = await self._answer(*line.decode().rstrip("\n").split(" ", 2))
                if not writer.is_closing():
                    writer.write(json.dumps(answer).encode() + b"\n")
        finally:
            self._connections.pop(asyncio.current_task()).close()

    async def _answer(self, verb, topic, text=""):
        try:
            return await (self._put(topic, text) if verb == "PUT" else self._get(topic))
        except KopError as error:
            return {"error": type(error).__name__}

    async def _put(self, topic_name, text):
        service = self._service
        partition = service.owned_partition(await service.ensure_topic(service.names.parse(topic_name), 1), 0)
        await partition.ready()
        offset = partition.append(build_batch([Record(None, text.encode(), service.clock.now_ms())]))
        await partition.durable()
        return offset

    async def _get(self, topic_name):
        partition = self._service.owned_partition(self._service.find_topic(topic_name), 0)
        await partition.loaded()
        batches = read_batches(partition, partition.start_offset)
        return [record.value.decode() async for batch in batches for record in iter_records(batch)]

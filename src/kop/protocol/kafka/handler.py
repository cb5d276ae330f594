"""Kafka as a protocol plugin."""

from collections.abc import Mapping, Sequence
from functools import partial

from kop.broker.service import BrokerService
from kop.broker.session import Session
from kop.config.listeners import Listener
from kop.config.settings import Settings
from kop.coordinator.service import Coordinators
from kop.protocol.connections import Connections
from kop.protocol.handler import ConnectionFactory
from kop.protocol.kafka.addresses import PROTOCOL_NAME, advertised_listeners
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.connection import KafkaConnection
from kop.protocol.kafka.dispatch import ContextMaker
from kop.protocol.kafka.error_codes import ErrorCode
from kop.protocol.kafka.fetch_sessions import FetchSessions
from kop.protocol.kafka.links.host import LinkHost
from kop.protocol.kafka.login import Login
from kop.protocol.kafka.read_ahead import ReadAhead
from kop.protocol.kafka.table import APIS


class KafkaProtocolHandler:
    name = PROTOCOL_NAME

    def accept(self, protocol: str) -> bool:
        return protocol == PROTOCOL_NAME

    def initialize(self, settings: Settings) -> None:
        self._settings = settings

    def listeners(self) -> Mapping[Listener, ConnectionFactory]:
        return {listener: partial(self._connect, listener.name) for listener in self._settings.kafka_listeners}

    def data_to_advertise(self, bound: Sequence[Listener]) -> str:
        return ",".join(map(str, advertised_listeners(self._settings, bound)))

    async def start(self, service: BrokerService) -> None:
        self._service = service
        self._connections = Connections(self._settings, service.clock, service.metrics.connections[PROTOCOL_NAME])
        service.metrics.error_names[PROTOCOL_NAME] = {code: code.name for code in ErrorCode}
        self._coordinators = Coordinators(service)
        sessions, self._read_ahead = FetchSessions(service.clock), ReadAhead(service.clock)
        self._make_context = partial(RequestContext, service, self._coordinators, sessions, self._read_ahead, APIS)
        self._links = LinkHost(service)
        await self._coordinators.start()
        self._links.start()

    async def close(self) -> None:
        self._read_ahead.close()
        self._connections.drain()
        await self._links.close()
        await self._coordinators.close()  # Answers the joins that the connections are waiting for.
        await self._connections.closed()

    def _connect(self, listener_name: str) -> KafkaConnection:
        def context_for(session: Session) -> ContextMaker:
            return partial(self._make_context, listener_name, session)

        return KafkaConnection(self._service, self._connections, Login(self._service, listener_name, context_for))

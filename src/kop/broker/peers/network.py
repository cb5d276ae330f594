"""Carries a broker's calls over TCP. Only a cluster loads this."""

import asyncio
import secrets
import socket
from contextlib import suppress
from typing import Any, Self

from kop import formats
from kop.broker.peers.calls import Peer, Peers
from kop.broker.peers.door import Door
from kop.broker.peers.link import Link
from kop.errors import UnreachableError, VersionConflictError
from kop.metadata.store import ABSENT, MetadataStore
from kop.system.clock import Clock

SECRET_KEY = "/peer-secret"
RECONNECT_PAUSE_MS = 100
"""After a failed attempt to connect, calls fail at once for this long."""


class PeerNetwork:
    """A Transport. It finds a broker at the `host:port` that it advertises as "peer"."""

    def __init__(self, peers: Peers, secret: bytes, clock: Clock) -> None:
        self._own_id = peers.own_id
        self._secret = secret
        self._clock = clock
        self._door = Door(peers, secret, clock)
        self._links: dict[int, Link] = {}
        self._is_closed = False

    @classmethod
    async def start(cls, peers: Peers, listening: socket.socket, metadata: MetadataStore, clock: Clock) -> Self:
        network = cls(peers, await _cluster_secret(metadata), clock)
        await network._door.open(listening)
        peers.transport = network
        return network

    async def call(self, peer: Peer, name: str, request: Any, timeout_ms: int) -> Any:
        return await self._link_to(peer).call(name, request, timeout_ms)

    async def close(self) -> None:
        self._is_closed = True
        for link in self._links.values():
            link.close("this broker is stopping")
        await asyncio.gather(*(link.task for link in self._links.values()), return_exceptions=True)
        await self._door.close()

    def _link_to(self, peer: Peer) -> Link:
        if self._is_closed or "peer" not in peer.advertised:
            reason = "this broker is stopping" if self._is_closed else "it has no peer port"
            raise UnreachableError(f"Broker {peer.id} cannot be reached: {reason}.")
        link, address = self._links.get(peer.id), peer.advertised["peer"]
        if link is not None and link.address != address:
            link.close("it has another address now")
        elif link is not None and not self._is_spent(link):
            return link
        link = self._links[peer.id] = Link(self._own_id, peer.id, address, self._secret, self._clock)
        return link

    def _is_spent(self, link: Link) -> bool:
        if link.ended_ms is None:
            return False
        return link.has_connected or self._clock.monotonic_ms() - link.ended_ms >= RECONNECT_PAUSE_MS


async def _cluster_secret(metadata: MetadataStore) -> bytes:
    """The first broker makes it."""
    while (stored := await metadata.get(SECRET_KEY)) is None:
        with suppress(VersionConflictError):
            await metadata.put(SECRET_KEY, formats.CLUSTER_SECRET.pack(secrets.token_bytes(32)), ABSENT)
    return formats.CLUSTER_SECRET.unpack(stored.value, SECRET_KEY)

"""A connection on which both ends have proved that they know the cluster's secret.

The listener sends a challenge. The caller answers it, with a challenge of its own, and only then does the listener
prove anything. Each direction has a key made from both challenges, and each message a MAC over its number and its
bytes, so none can be forged, changed, repeated or left out. Nothing is encrypted.
"""

import asyncio
import hmac
import json
import secrets
from struct import Struct
from typing import Any

from kop.errors import AuthenticationError, LimitError

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_UNSENT_BYTES = 2 * MAX_MESSAGE_BYTES

_PROTOCOL = b"KOPP\x01"
_NONCE_SIZE = 32
_HELLO = Struct(f">qq{_NONCE_SIZE}s")  # The caller's id, the id of the broker that it wants, and its challenge.
_SIZE = Struct(">I")

BROKEN = (OSError, EOFError, AuthenticationError)
"""What a connection may end with. TimeoutError is an OSError."""


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, out_key: bytes, in_key: bytes):
        self._received = 0
        self._sent = 0
        self._reader = reader
        self._writer = writer
        self._out_key = out_key
        self._in_key = in_key

    def send(self, message: Any) -> None:
        """Raises LimitError for one that is too large. A peer that has stopped reading loses its connection."""
        body = json.dumps(message, separators=(",", ":")).encode()
        if len(body) > MAX_MESSAGE_BYTES:
            raise LimitError(f"A message between brokers may have {MAX_MESSAGE_BYTES} bytes, and this has {len(body)}.")
        if self._writer.is_closing():
            return
        self._writer.write(_SIZE.pack(len(body)) + body + _mac(self._out_key, self._sent.to_bytes(8), body))
        self._sent += 1
        if self._writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self.close()

    async def receive(self) -> Any:
        """Raises AuthenticationError for what no broker sends, and EOFError at the connection's end."""
        (size,) = _SIZE.unpack(await self._reader.readexactly(_SIZE.size))
        if size > MAX_MESSAGE_BYTES:
            raise AuthenticationError("a message is larger than any broker sends")
        body = await self._reader.readexactly(size)
        await _expect(self._reader, _mac(self._in_key, self._received.to_bytes(8), body), "a message fails its MAC")
        self._received += 1
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise AuthenticationError("a message is not JSON") from None

    def close(self) -> None:
        self._writer.transport.abort()


async def greet(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, secret: bytes, own_id: int, peer_id: int
) -> Channel:
    """The caller's half of the handshake."""
    await _expect(reader, _PROTOCOL, "it does not speak this release's protocol")
    hello = _HELLO.pack(own_id, peer_id, secrets.token_bytes(_NONCE_SIZE))
    shared = _mac(secret, _PROTOCOL, await reader.readexactly(_NONCE_SIZE), hello)
    writer.write(hello + _mac(shared, b"caller"))
    await _expect(reader, _mac(shared, b"listener"), "it does not know the cluster's secret")
    return Channel(reader, writer, _mac(shared, b"calls"), _mac(shared, b"replies"))


async def admit(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, secret: bytes, own_id: int
) -> tuple[int, Channel]:
    """The listener's half. Returns the caller's id too."""
    challenge = secrets.token_bytes(_NONCE_SIZE)
    writer.write(_PROTOCOL + challenge)
    hello = await reader.readexactly(_HELLO.size)
    shared = _mac(secret, _PROTOCOL, challenge, hello)
    await _expect(reader, _mac(shared, b"caller"), "it does not know the cluster's secret")
    caller_id, wanted_id, _ = _HELLO.unpack(hello)
    if wanted_id != own_id:
        raise AuthenticationError(f"it wants broker {wanted_id}")
    writer.write(_mac(shared, b"listener"))
    return caller_id, Channel(reader, writer, _mac(shared, b"replies"), _mac(shared, b"calls"))


async def _expect(reader: asyncio.StreamReader, wanted: bytes, otherwise: str) -> None:
    if not hmac.compare_digest(await reader.readexactly(len(wanted)), wanted):
        raise AuthenticationError(otherwise)


def _mac(key: bytes, *parts: bytes) -> bytes:
    return hmac.digest(key, b"".join(parts), "sha256")

"""An issuer's published keys (RFC 7517), followed as it rotates them."""

import asyncio
import json
import logging
import ssl
from typing import NamedTuple

import aiohttp
import jwt

from kop.config.settings import Settings
from kop.errors import ConfigError, MalformedError, UnverifiableError
from kop.security.token_keys import Key, asymmetric_key
from kop.security.tokens import is_signed_by
from kop.system.clock import Clock

log = logging.getLogger(__name__)

FETCH_TIMEOUT_S = 5.0
MAX_BYTES = 256 * 1024
MAX_KEYS = 64
MAX_STALE_MS = 24 * 3600 * 1000
"""How long keys outlast their refresh time while the issuer cannot be reached."""


class _Published(NamedTuple):
    id: object
    key: Key


class KeySet:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._url = settings.kop_oauth2_jwks_url
        self._max_age_ms = settings.kop_oauth2_jwks_refresh_ms
        self._least_gap_ms = settings.kop_oauth2_jwks_min_refresh_ms
        self._clock = clock
        try:
            self._tls = ssl.create_default_context(cafile=settings.kop_oauth2_trust_certs_file_path)
        except OSError as error:
            raise ConfigError(f"kopOauth2TrustCertsFilePath cannot be read as PEM: {error.strerror}.") from None
        self._keys: list[_Published] = []
        self._fetched_ms = self._next_fetch_ms = clock.monotonic_ms()
        self._failing = False
        self._refresh: asyncio.Task[None] | None = None

    async def has_signed(self, token: str, key_id: object) -> bool:
        """Raises UnverifiableError if only the issuer could say, and it does not answer."""
        is_fresh = self._age_ms() < self._max_age_ms
        if (is_fresh or self._failing) and self._fits(token, key_id):
            if not is_fresh:
                self._start_refresh()
            return True
        await asyncio.shield(self._start_refresh())
        if self._fits(token, key_id):
            return True
        if self._failing:
            raise UnverifiableError("The broker cannot get the issuer's keys.")
        return False

    async def close(self) -> None:
        if self._refresh is not None:
            self._refresh.cancel()
            await asyncio.wait([self._refresh])

    def _age_ms(self) -> int:
        return self._clock.monotonic_ms() - self._fetched_ms

    def _fits(self, token: str, key_id: object) -> bool:
        if self._age_ms() >= self._max_age_ms + MAX_STALE_MS:
            return False
        return any(key_id in (None, each.id) and is_signed_by(token, each.key) for each in self._keys)

    def _start_refresh(self) -> asyncio.Task[None]:
        if self._refresh is None or self._refresh.done():
            self._refresh = asyncio.get_running_loop().create_task(self._fetch_when_allowed())
        return self._refresh

    async def _fetch_when_allowed(self) -> None:
        # Any stranger can name an unknown key. Logins wait for the next fetch, since clients take a refusal as final.
        if (wait_ms := self._next_fetch_ms - self._clock.monotonic_ms()) > 0:
            await self._clock.sleep(wait_ms)
        try:
            self._keys = await asyncio.to_thread(_parse, await self._download())
            self._fetched_ms, self._failing = self._clock.monotonic_ms(), False
        except (aiohttp.ClientError, OSError, MalformedError) as error:
            if not self._failing:
                log.error("The keys at kopOauth2JwksUrl cannot be fetched: %r", _reason(error))
            self._failing = True
        finally:
            self._next_fetch_ms = self._clock.monotonic_ms() + self._least_gap_ms

    async def _download(self) -> bytes:
        body = b""
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(FETCH_TIMEOUT_S), auto_decompress=False) as session,
            session.get(
                self._url, ssl=self._tls, allow_redirects=False, headers={"Accept-Encoding": "identity"}
            ) as response,
        ):
            if response.status != 200:
                raise MalformedError(f"the status is {response.status}")
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise MalformedError(f"the document is over {MAX_BYTES} bytes")
        return body


def _reason(error: Exception) -> str:
    """Some of aiohttp's errors quote the address, whose query may be a secret."""
    return str(error) if isinstance(error, MalformedError | aiohttp.ClientConnectorError) else type(error).__name__


def _parse(document: bytes) -> list[_Published]:
    """Raises MalformedError."""
    try:
        entries = json.loads(document)["keys"]
    except (ValueError, KeyError, TypeError, RecursionError):
        entries = None
    if not isinstance(entries, list) or len(entries) > MAX_KEYS:
        raise MalformedError(f"the document is not a JSON Web Key Set of up to {MAX_KEYS} keys")
    keys = [published for entry in entries if (published := _signing_key(entry))]
    if not keys:
        log.warning("The document at kopOauth2JwksUrl has no public key for signatures that kop accepts")
    return keys


def _signing_key(entry: object) -> _Published | None:
    """Leaves out keys for encryption, weak ones, and secrets, which anyone could have read at that address."""
    if not isinstance(entry, dict) or entry.get("use", "sig") != "sig" or "d" in entry:
        return None
    try:
        key = asymmetric_key(jwt.PyJWK(entry).key, "A key").pinned_to(entry.get("alg", ""), "A key")
    except (jwt.PyJWTError, ConfigError, ValueError, TypeError, KeyError, NotImplementedError):
        return None
    return _Published(entry.get("kid"), key)

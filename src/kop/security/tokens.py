"""JSON Web Tokens: making them, and checking them against one key. Importing this loads the crypto libraries."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jwt

from kop.errors import AuthenticationError
from kop.security.identity import Identity, Principal
from kop.security.token_keys import Key

NOT_A_TOKEN = "The token is not a signed JWT."


def create_token(key: Key, role: str, expires_ms: int | None = None, claims: Mapping[str, object] | None = None) -> str:
    """Signs with a secret or a private key. The expiry is wall time, and is rounded up to a whole second."""
    payload: dict[str, Any] = {"sub": role, **(claims or {})}
    if expires_ms is not None:
        payload["exp"] = math.ceil(expires_ms / 1000)
    return jwt.encode(payload, key.material, key.algorithms[0])


def peek(token: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the claims, unchecked: good for nothing but choosing the key. Raises AuthenticationError."""
    try:
        parts = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise AuthenticationError(NOT_A_TOKEN) from None
    if not parts["signature"] or not isinstance(parts["header"].get("alg"), str):
        raise AuthenticationError(NOT_A_TOKEN)
    return parts["header"], parts["payload"]


def is_signed_by(token: str, key: Key) -> bool:
    """The key says which algorithms count. The token's header can only choose among those."""
    try:
        jwt.PyJWS().decode(token, key.material, key.algorithms)
    except jwt.PyJWTError:
        return False
    return True


@dataclass(frozen=True, slots=True)
class ClaimRules:
    """What the claims of a token with a good signature must say. An empty issuer or audience is not checked."""

    role_claim: str
    issuer: str
    audience: str
    audience_claim: str
    skew_ms: int
    needs_expiry: bool

    def identity(self, claims: Mapping[str, Any], now_ms: int) -> Identity:
        expires_ms, starts_ms = _time_ms(claims, "exp"), _time_ms(claims, "nbf")
        if expires_ms is not None:
            expires_ms += self.skew_ms
            if expires_ms <= now_ms:
                raise AuthenticationError("The token has expired.")
        elif self.needs_expiry:
            raise AuthenticationError("The token has no expiry.")
        if starts_ms is not None and starts_ms - self.skew_ms > now_ms:
            raise AuthenticationError("The token is not valid yet.")
        if self.issuer and claims.get("iss") != self.issuer:
            raise AuthenticationError("The token is from another issuer.")
        if self.audience and self.audience not in _as_list(claims.get(self.audience_claim)):
            raise AuthenticationError("The token is for another audience.")
        role = next(iter(_as_list(claims.get(self.role_claim))), None)  # Of several, Pulsar takes the first.
        if not isinstance(role, str):
            raise AuthenticationError(f"The token has no role in its claim {self.role_claim!r}.")
        namespace = claims.get("namespace")
        return Identity(Principal(role, expires_ms), namespace if isinstance(namespace, str) else "")


def _time_ms(claims: Mapping[str, Any], name: str) -> int | None:
    if name not in claims:
        return None
    seconds = claims[name]
    if type(seconds) not in (int, float) or not abs(seconds) < 2**63:  # Written so that NaN fails.
        raise AuthenticationError(f"The token's claim {name!r} is not a time.")
    return int(seconds * 1000)


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]

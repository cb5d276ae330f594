"""SASL messages, tokens and keys."""

import hashlib
import hmac
import json
from base64 import b64encode, urlsafe_b64encode
from unittest.mock import patch

from kop.errors import AuthenticationError
from kop.security import jwks, scram, scram_users, tokens
from kop.security.identity import Identity, Principal
from kop.security.sasl import OAuthBearer, Plain
from kop.security.token_keys import Key
from tests.fuzz.target import accepted, choose, finish, text_of

_MECHANISM = "SCRAM-SHA-256"
_SALTED_PASSWORD = bytes(32)
_CREDENTIAL = scram.Credential.derive(_MECHANISM, 4096, b"salt", _SALTED_PASSWORD)
_KEY = Key(bytes(32), ("HS256",))
_RULES = tokens.ClaimRules("sub", "issuer", "kop", "aud", 1000, True)
_HEADER = b'{"alg":"HS256","kid":"a"}'
_CLAIMS = b'{"sub":["user"],"iss":"issuer","aud":["kop"],"exp":2000,"nbf":0.5,"namespace":"a/b"}'

PLAIN = b"a/b\0a/b\0token:good"
BEARER = b"n,a=user,\x01auth=Bearer a__with_tenant_good\x01namespace=a/b\x01\x01"


async def _verify(token, _extensions=None):
    if token != "good":
        raise AuthenticationError("The token is bad.")
    return Identity(Principal("user"))


def plain(data):
    return finish(Plain(_verify).step(data))


def bearer(data):
    return finish(OAuthBearer(_verify).step(data))


def scram_login(data):
    """The client's two messages, with a zero between them."""

    async def credential_of(_user, _mechanism):
        return _CREDENTIAL

    first, _, final = data.partition(b"\0")
    login = scram.Scram(_MECHANISM, credential_of)
    with patch.object(scram.secrets, "token_hex", lambda _size: "server"):
        finish(login.step(first))
    step = finish(login.step(final))
    assert any(data.startswith(seed[:-2]) for seed in scram_seeds()), "A changed message has passed the proof."
    return step


def scram_seeds():
    def seed(header, bare):
        final = b"c=%s,r=clientserver" % b64encode(header)
        transcript = b",".join([bare, b"r=clientserver,s=c2FsdA==,i=4096", final])
        client_key = hmac.digest(_SALTED_PASSWORD, b"Client Key", "sha256")
        signature = hmac.digest(hashlib.sha256(client_key).digest(), transcript, "sha256")
        proof = bytes(left ^ right for left, right in zip(client_key, signature, strict=True))
        return header + bare + b"\0" + final + b",p=" + b64encode(proof)

    return [seed(b"n,,", b"n=user,r=client"), seed(b"y,a=a/b=2C,", b"n=a/b=2C,r=client,x=y")]


def scram_user(data):
    return scram_users._unpack(data, "")


def scram_user_seeds():
    return [scram_users._pack("user", {_MECHANISM: _CREDENTIAL})]


def token(data):
    """A whole token, or a header and claims, with a zero between them, which are then signed."""
    is_whole, data = choose((False, True), data)
    text = text_of(data if is_whole else _signed(*data.partition(b"\0")[::2]))
    header, claims = tokens.peek(text)
    with accepted():
        is_signed = tokens.is_signed_by(text, _KEY)
    return header, is_signed, _RULES.identity(claims, 1_000_000)


def _signed(header, claims):
    def encoded(part):
        return urlsafe_b64encode(part).rstrip(b"=")

    signed = encoded(header) + b"." + encoded(claims)
    return signed + b"." + encoded(hmac.digest(_KEY.material, signed, "sha256"))


def token_seeds():
    return [b"\0" + _HEADER + b"\0" + _CLAIMS, b"\1" + _signed(_HEADER, _CLAIMS)]


def key_set(data):
    return [(each.id, each.key.algorithms) for each in jwks._parse(data)]


def key_set_seeds():
    def number(size):
        return urlsafe_b64encode(b"\xc1" * size).decode().rstrip("=")

    keys = [
        {"kty": "RSA", "kid": "a", "alg": "RS256", "use": "sig", "n": number(256), "e": "AQAB"},
        {"kty": "OKP", "kid": "b", "crv": "Ed25519", "x": number(32)},
        {"kty": "EC", "crv": "P-256", "x": number(32), "y": number(32)},
        {"kty": "oct", "k": number(32)},
    ]
    return [json.dumps({"keys": [key]}).encode() for key in keys]

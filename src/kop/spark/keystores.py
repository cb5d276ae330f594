"""Reads the trust stores and key stores of Java clients as PEM, which is what librdkafka takes."""

import hashlib
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12

_PEM = serialization.Encoding.PEM
_JKS_MAGIC = b"\xfe\xed\xfe\xed\0\0\0\2"
_JKS_PRIVATE_KEY = 1
_JKS_DIGEST_PHRASE = b"Mighty Aphrodite"
_SHA1_SIZE = 20


class Store(NamedTuple):
    certificates: str
    """With a key, its own certificate comes first."""
    key: str | None


def read_store(data: bytes, password: str | None, key_password: str | None = None) -> Store:
    """PEM, PKCS12 or JKS, told by the content. Raises ValueError, also for a wrong password."""
    key: PrivateKeyTypes | None = None
    try:
        if data.startswith(_JKS_MAGIC):
            key, certificates = _read_jks(data, password, key_password or password)
        elif b"-----BEGIN" in data:
            certificates = x509.load_pem_x509_certificates(data)
            if b"PRIVATE KEY-----" in data:
                is_encrypted = b"ENCRYPTED" in data
                key = serialization.load_pem_private_key(data, (key_password or "").encode() if is_encrypted else None)
        else:
            key, own, others = pkcs12.load_key_and_certificates(data, password.encode() if password else None)
            certificates = [own, *others] if own else others
    except TypeError as error:
        raise ValueError("a password is missing") from error
    except (x509.InvalidVersion, UnsupportedAlgorithm) as error:
        raise ValueError("it has a key or a certificate of an unknown kind") from error
    if not certificates:
        raise ValueError("it has no certificate")
    plain_key = key and key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Store(
        b"".join(each.public_bytes(_PEM) for each in certificates).decode(), plain_key.decode() if plain_key else None
    )


def _read_jks(
    data: bytes, password: str | None, key_password: str | None
) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    """Takes the first key, and only if there is a password for it. Java too reads certificates without one."""
    body, digest = data[:-_SHA1_SIZE], data[-_SHA1_SIZE:]
    if password and hashlib.sha1(password.encode("utf-16-be") + _JKS_DIGEST_PHRASE + body).digest() != digest:
        raise ValueError("the password is wrong")
    stream = BytesIO(body[len(_JKS_MAGIC) :])

    def number(size: int) -> int:
        if len(raw := stream.read(size)) < size:
            raise ValueError("it ends too early")
        return int.from_bytes(raw)

    def certificates(count: int) -> Iterator[x509.Certificate]:
        for _ in range(count):
            stream.read(number(2))  # Its type.
            yield x509.load_der_x509_certificate(stream.read(number(4)))

    trusted: list[x509.Certificate] = []
    for _ in range(number(4)):
        kind = number(4)
        stream.read(number(2) + 8)  # The alias and the date.
        protected = stream.read(number(4)) if kind == _JKS_PRIVATE_KEY else None
        chain = list(certificates(1 if protected is None else number(4)))
        if protected is not None and key_password:
            return _unprotect(protected, key_password), chain
        trusted += chain
    return None, trusted


def _unprotect(protected: bytes, password: str) -> PrivateKeyTypes:
    """A DER sequence of an algorithm and a string: a salt, the key masked by a chain of digests, and a check."""
    _algorithm, sealed = _der_values(next(_der_values(protected), b""))
    secret = password.encode("utf-16-be")
    block, masked, check = sealed[:_SHA1_SIZE], sealed[_SHA1_SIZE:-_SHA1_SIZE], sealed[-_SHA1_SIZE:]
    mask = b""
    while len(mask) < len(masked):
        mask += (block := hashlib.sha1(secret + block).digest())
    plain = bytes(one ^ other for one, other in zip(masked, mask, strict=False))
    if hashlib.sha1(secret + plain).digest() != check:
        raise ValueError("the key's password is wrong")
    return serialization.load_der_private_key(plain, None)


def _der_values(data: bytes) -> Iterator[bytes]:
    while len(data) >= 2:
        start = 2 + (data[1] & 0x7F if data[1] & 0x80 else 0)
        end = start + (int.from_bytes(data[2:start]) if data[1] & 0x80 else data[1])
        yield data[start:end]
        data = data[end:]

"""Java's key stores, which the Spark sink reads."""

import hashlib
from datetime import datetime
from struct import pack

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kop.spark.keystores import read_store

_SECRET = "password".encode("utf-16-be")


def java_store(data):
    return read_store(data + hashlib.sha1(_SECRET + b"Mighty Aphrodite" + data).digest(), "password")


def java_store_seeds():
    key, name, der = Ed25519PrivateKey.from_private_bytes(bytes(32)), x509.Name([]), serialization.Encoding.DER
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2020, 1, 1), datetime(2030, 1, 1))
    certificate = b"\0\5X.509" + _sized(draft.sign(key, None).public_bytes(der))
    plain = key.private_bytes(der, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    blocks = [bytes(20)]
    for _ in range(3):
        blocks.append(hashlib.sha1(_SECRET + blocks[-1]).digest())
    masked = bytes(one ^ other for one, other in zip(plain, b"".join(blocks[1:]), strict=False))
    sealed = blocks[0] + masked + hashlib.sha1(_SECRET + plain).digest()
    protected = bytes([0x30, len(sealed) + 4, 0x30, 0, 4, len(sealed)]) + sealed

    def store(kind, content):
        return pack(">4IH1sq", 0xFEEDFEED, 2, 1, kind, 1, b"a", 0) + content

    return [store(2, certificate), store(1, _sized(protected) + pack(">I", 1) + certificate)]


def _sized(data):
    return len(data).to_bytes(4) + data

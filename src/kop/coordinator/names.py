"""How ids and topic names are written in stored keys, and which partition holds an id."""

import struct
from collections.abc import Callable
from functools import lru_cache

from kop.names import OFFSETS_TOPIC, SCHEME, Namespace, TopicName

DEFAULT_NAMESPACE = Namespace("public", "default")
"""Fixed, and not taken from the settings, so that a change of settings cannot hand stored ids to another namespace."""

Permit = Callable[[str], bool]
"""Whether a client may use an id or a topic name, given as the client writes it."""


def permit_all(_: str) -> bool:
    return True


def stored_id(namespace: Namespace, given_id: str) -> str:
    """An id of the default namespace is stored bare, unless it could then pass for a prefixed one."""
    if namespace == DEFAULT_NAMESPACE and not given_id.startswith(SCHEME):
        return given_id
    return f"{SCHEME}{namespace.tenant}/{namespace.name}/{given_id}"


def split_stored_id(stored: str) -> tuple[Namespace, str]:
    if not stored.startswith(SCHEME):
        return DEFAULT_NAMESPACE, stored
    tenant, name, given_id = stored.removeprefix(SCHEME).split("/", 2)
    return Namespace(tenant, name), given_id


def stored_topic_name(name: TopicName) -> str:
    is_bare = name[:2] == DEFAULT_NAMESPACE and name.local_name != OFFSETS_TOPIC
    return name.local_name if is_bare else str(name)


@lru_cache(maxsize=1024)
def partition_for(stored: str, partition_count: int) -> int:
    """Kafka's choice, in which the one hash that has no 32-bit absolute value counts as zero."""
    return abs(java_hash(stored)) % 2**31 % partition_count


def java_hash(text: str) -> int:
    """`String.hashCode`, which runs over UTF-16 code units."""
    value = 0
    for (unit,) in struct.iter_unpack(">H", text.encode("utf-16-be")):
        value = (value * 31 + unit) & 0xFFFFFFFF
    return value - 2**32 if value >= 2**31 else value

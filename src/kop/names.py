"""Names of namespaces and topics. They never become file names: storage is keyed by topic id."""

import re
from typing import NamedTuple

from kop.config.settings import Settings
from kop.errors import InvalidTopicError

OFFSETS_TOPIC = "__consumer_offsets"
SCHEME = "persistent://"
_LOCAL_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_TENANT_OR_NAMESPACE = re.compile(r"[A-Za-z0-9._=:-]{1,249}")


class Namespace(NamedTuple):
    tenant: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class TopicName(NamedTuple):
    tenant: str
    namespace: str
    local_name: str

    @property
    def home(self) -> Namespace:
        return Namespace(self.tenant, self.namespace)

    def __str__(self) -> str:
        return SCHEME + "/".join(self)


class TopicNames:
    """Reads and writes names as the clients of one namespace see them."""

    def __init__(self, settings: Settings, home: Namespace | None = None) -> None:
        self.home = home or Namespace(settings.kafka_tenant, settings.kafka_namespace)
        self.offsets_topic = TopicName(settings.kafka_metadata_tenant, settings.kafka_metadata_namespace, OFFSETS_TOPIC)

    def parse(self, text: str) -> TopicName:
        """Takes `topic`, `tenant/namespace/topic` or `persistent://tenant/namespace/topic`.

        Raises InvalidTopicError.
        """
        if text == OFFSETS_TOPIC:
            return self.offsets_topic
        parts = text.removeprefix(SCHEME).split("/", 3) if "/" in text else [*self.home, text]
        if len(parts) != len(TopicName._fields):
            raise _invalid(text, "write it as topic or as tenant/namespace/topic")
        name = TopicName(*parts)
        if "." in name or ".." in name:
            raise _invalid(text, "no part of it may be '.' or '..'")
        if not _LOCAL_NAME.fullmatch(name.local_name):
            raise _invalid(text, "use 1 to 249 ASCII letters, digits, '.', '_' and '-'")
        if not (_TENANT_OR_NAMESPACE.fullmatch(name.tenant) and _TENANT_OR_NAMESPACE.fullmatch(name.namespace)):
            raise _invalid(text, "a tenant or namespace has 1 to 249 ASCII letters, digits, '.', '_', '-', '=' and ':'")
        if name.local_name == OFFSETS_TOPIC and name != self.offsets_topic:
            raise _invalid(text, f"{OFFSETS_TOPIC} is the name of the broker's own topic")
        return name

    def shortest(self, name: TopicName) -> str:
        """The shortest text that `parse` reads as this name."""
        return name.local_name if name[:2] == self.home or name == self.offsets_topic else "/".join(name)


def _invalid(text: str, remedy: str) -> InvalidTopicError:
    return InvalidTopicError(f"The topic name {text[:300]!r} is invalid: {remedy}.")

"""The schemas of each topic, in numbered versions. They are for clients: the broker reads no payload by them.

A topic's index lists a digest for each version, and is written with the version's own record. Nothing is cached.
"""

import asyncio
import base64
import hashlib
import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from kop import formats
from kop.broker.topics import Topic, Topics
from kop.errors import (
    DamageError,
    IncompatibleSchemaError,
    LimitError,
    NotFoundError,
    UnknownTopicError,
    VersionConflictError,
)
from kop.metadata.store import ABSENT, Edit, MetadataStore

MAX_VERSIONS = 200
MAX_SCHEMA_SIZE = 512 * 1024
"""Of a version as it is stored, with its definition in base64."""
MAX_TOTAL_SIZE = 2 * 1024 * 1024
"""Of one topic's versions. No limit on a namespace's storage counts them."""

_SCHEMAS = "/schemas"


class SchemaType(IntEnum):
    """The numbers are Pulsar's."""

    STRING = 1
    JSON = 2
    PROTOBUF = 3
    AVRO = 4
    BOOLEAN = 5
    INT8 = 6
    INT16 = 7
    INT32 = 8
    INT64 = 9
    FLOAT = 10
    DOUBLE = 11
    DATE = 12
    TIME = 13
    TIMESTAMP = 14
    KEY_VALUE = 15
    INSTANT = 16
    LOCAL_DATE = 17
    LOCAL_TIME = 18
    LOCAL_DATE_TIME = 19
    PROTOBUF_NATIVE = 20


class Schema(NamedTuple):
    type: SchemaType
    name: str
    definition: bytes
    properties: Mapping[str, str]


class _Index(NamedTuple):
    type: SchemaType | None
    digests: list[str]
    total_size: int
    record_version: int

    def check(self, schema: Schema) -> None:
        if self.type is not None and self.type != schema.type:
            raise IncompatibleSchemaError(
                f"The topic's schema is of the type {self.type.name}, not {schema.type.name}."
            )


class Schemas:
    def __init__(self, metadata: MetadataStore, topics: Topics) -> None:
        self._metadata = metadata
        self._topics = topics
        self._writing = asyncio.Lock()
        topics.purgers.append(self._purge)

    async def check(self, topic: Topic, schema: Schema) -> None:
        """Raises IncompatibleSchemaError unless the topic has no schema, or has them of the same type."""
        (await self._index(topic)).check(schema)

    async def register(self, topic: Topic, schema: Schema) -> int:
        """Returns its version, which is new unless the topic has one with the same definition and properties."""
        record = _pack(schema)
        digest = hashlib.sha256(_pack(schema._replace(name=""))).hexdigest()
        async with self._writing:
            while True:
                with suppress(VersionConflictError):  # Another broker has added a version.
                    return await self._add(topic, schema, record, digest)

    async def get(self, topic: Topic, version: int | None = None) -> tuple[int, Schema]:
        """None stands for the latest version. Raises NotFoundError."""
        count = len((await self._index(topic)).digests)
        if version is None:
            version = count - 1
        if not 0 <= version < count:
            raise NotFoundError(
                f"The topic's schema has no version {version}." if count else "The topic has no schema."
            )
        key = f"{_key(topic.id)}/{version}"
        if (stored := await self._metadata.get(key)) is None:
            if self._topics.by_id(topic.id) is None:
                raise UnknownTopicError("The topic has been deleted.")
            raise DamageError(f"The schema in {key} is missing.")
        with formats.SCHEMA.reading(stored.value, key) as fields:
            definition = base64.b64decode(fields["definition"])
            return version, Schema(SchemaType(fields["type"]), fields["name"], definition, fields["properties"])

    async def _add(self, topic: Topic, schema: Schema, record: bytes, digest: str) -> int:
        index = await self._index(topic)
        index.check(schema)
        if digest in index.digests:
            return index.digests.index(digest)
        if (version := len(index.digests)) >= MAX_VERSIONS:
            raise LimitError(f"The topic has {MAX_VERSIONS} versions of its schema, the most that it may have.")
        if (total_size := index.total_size + len(record)) > MAX_TOTAL_SIZE:
            raise LimitError(f"The versions of the topic's schema would take more than {MAX_TOTAL_SIZE} bytes.")
        _check_definition(schema)
        if self._topics.by_id(topic.id) is None:
            raise UnknownTopicError("The topic has been deleted.")
        key, listing = (
            _key(topic.id),
            formats.SCHEMA_INDEX.pack(type=schema.type, digests=[*index.digests, digest], size=total_size),
        )
        await self._metadata.commit([Edit(f"{key}/{version}", record), Edit(key, listing, index.record_version)])
        return version

    async def _index(self, topic: Topic) -> _Index:
        if (stored := await self._metadata.get(_key(topic.id))) is None:
            return _Index(None, [], 0, ABSENT)
        with formats.SCHEMA_INDEX.reading(stored.value, _key(topic.id)) as fields:
            return _Index(SchemaType(fields["type"]), fields["digests"], fields["size"], stored.version)

    async def _purge(self, topic_id: uuid.UUID) -> None:
        async with self._writing:
            if versions := await self._metadata.children(_key(topic_id)):
                await self._metadata.delete(_key(topic_id))
                await asyncio.gather(*(self._metadata.delete(f"{_key(topic_id)}/{each}") for each in versions))


def _key(topic_id: uuid.UUID) -> str:
    return f"{_SCHEMAS}/{topic_id.hex}"


def _pack(schema: Schema) -> bytes:
    record = formats.SCHEMA.pack(
        type=schema.type,
        name=schema.name,
        definition=base64.b64encode(schema.definition[:MAX_SCHEMA_SIZE]).decode(),
        properties=dict(sorted(schema.properties.items())),
    )
    if len(record) > MAX_SCHEMA_SIZE:
        raise LimitError(f"The schema would take more than {MAX_SCHEMA_SIZE} bytes to store.")
    return record


def _check_definition(schema: Schema) -> None:
    """Versions cannot be removed, so one that no client could read must not become the latest."""
    if schema.type in (SchemaType.AVRO, SchemaType.JSON, SchemaType.PROTOBUF, SchemaType.PROTOBUF_NATIVE):
        try:
            json.loads(schema.definition)
        except (ValueError, RecursionError):
            raise IncompatibleSchemaError(f"The definition of the {schema.type.name} schema is not JSON.") from None

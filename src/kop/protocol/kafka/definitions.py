"""Kafka's message definitions, as kafka-python ships them, with the newer versions that it lacks."""

from typing import Any

from kafka.protocol.schemas import load_json

from kop.protocol.kafka.consumer_definitions import CONSUMER_DEFINITIONS

Definition = dict[str, Any]


def _nullable_string(name: str, versions: str) -> Definition:
    return {"name": name, "type": "string", "versions": versions, "nullableVersions": versions, "default": "null"}


_TOPIC_ID_FROM_6 = {"name": "TopicId", "type": "uuid", "versions": "6+", "replaces": "Name", "until": "0-5"}

# Message, then the struct field that gains fields ("" for the message itself).
_ADDED_FIELDS: dict[str, dict[str, list[Definition]]] = {
    "ApiVersionsRequest": {
        "": [_nullable_string("ClusterId", "5+"), {"name": "NodeId", "type": "int32", "versions": "5+", "default": -1}]
    },
    "TxnOffsetCommitRequest": {"Topics": [_TOPIC_ID_FROM_6]},
    "TxnOffsetCommitResponse": {"Topics": [_TOPIC_ID_FROM_6]},
    "DeleteGroupsResponse": {"Results": [_nullable_string("ErrorMessage", "3+")]},
}


def load_definition(message: str) -> Definition:
    definition: Definition = CONSUMER_DEFINITIONS.get(message) or load_json(message)
    definition["validVersions"] = "0+"  # The API table alone says which versions are served.
    for parent, added in _ADDED_FIELDS.get(message, {}).items():
        struct = next(field for field in definition["fields"] if field["name"] == parent) if parent else definition
        known = {field["name"] for field in struct["fields"]}
        for field in added:
            if field["name"] not in known:
                _add_field(struct["fields"], field)
    return definition


def _add_field(fields: list[Definition], added: Definition) -> None:
    """A field goes last, unless it takes the place of one that lasts `until` earlier versions."""
    at = next((at for at, field in enumerate(fields) if field["name"] == added.get("replaces")), len(fields))
    if at < len(fields):
        fields[at]["versions"] = added["until"]
    fields.insert(at, added)

"""Kafka's message definitions, as kafka-python ships them, with the newer versions that it lacks."""

from typing import Any

from kafka.protocol.schemas import load_json

Definition = dict[str, Any]


def _nullable_string(name: str, versions: str) -> Definition:
    return {"name": name, "type": "string", "versions": versions, "nullableVersions": versions, "default": "null"}


# Message, then the struct field that gains fields ("" for the message itself).
_ADDED_FIELDS: dict[str, dict[str, list[Definition]]] = {
    "ApiVersionsRequest": {
        "": [_nullable_string("ClusterId", "5+"), {"name": "NodeId", "type": "int32", "versions": "5+", "default": -1}]
    },
    "DeleteGroupsResponse": {"Results": [_nullable_string("ErrorMessage", "3+")]},
}


def load_definition(message: str) -> Definition:
    definition: Definition = load_json(message)
    definition["validVersions"] = "0+"  # The API table alone says which versions are served.
    for parent, added in _ADDED_FIELDS.get(message, {}).items():
        struct = next(field for field in definition["fields"] if field["name"] == parent) if parent else definition
        known = {field["name"] for field in struct["fields"]}
        struct["fields"] += [field for field in added if field["name"] not in known]
    return definition

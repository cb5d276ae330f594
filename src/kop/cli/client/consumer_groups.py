"""ConsumerGroupDescribe, which kafka-python's admin client lacks. Only it shows the members of a KIP-848 group."""

from typing import Any

from kafka import errors
from kafka.protocol.api_message import ApiMessage, ApiMessageData

from kop.protocol.kafka.consumer_definitions import CONSUMER_DEFINITIONS


def _message_class(kind: str) -> Any:
    """kafka-python loads a class's definition by its name, so each is named for one it ships and then patched."""
    definition = CONSUMER_DEFINITIONS[f"ConsumerGroupDescribe{kind}"] | {"validVersions": "0"}

    def json_patch(_metaclass: type, _shipped: object) -> Any:
        return definition

    return ApiMessageData(f"DescribeGroups{kind}", (ApiMessage,), {"json_patch": staticmethod(json_patch)})


_Request = _message_class("Request")
_Response = _message_class("Response")  # Making the class registers it, weakly.


def describe_consumer_group(client: Any, group: str) -> Any:
    async def call() -> Any:
        coordinator = await client._find_coordinator_id(group)
        return await client._manager.send(_Request(group_ids=[group]), node_id=coordinator)

    (described,) = client._manager.run(call).groups
    if described.error_code:
        raise errors.for_code(described.error_code)()
    return described

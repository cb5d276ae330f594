"""The messages of the consumer group protocol (KIP-848), which kafka-python does not ship."""

from typing import Any

_Field = dict[str, Any]


def _field(name: str, kind: str, *fields: _Field, since: int = 0, default: int | None = None) -> _Field:
    """A kind that ends in `?` may be null, and is by default."""
    field: _Field = {"name": name, "type": kind.removesuffix("?"), "versions": f"{since}+"}
    if kind.endswith("?"):
        field |= {"nullableVersions": f"{since}+", "default": "null"}
    elif default is not None:
        field["default"] = default
    return field | {"fields": list(fields)} if fields else field


def _partitions(kind: str = "[]TopicPartitions", *, named: bool = False) -> _Field:
    name = [_field("TopicName", "string")] if named else []
    return _field("TopicPartitions", kind, _field("TopicId", "uuid"), *name, _field("Partitions", "[]int32"))


def _message(name: str, api_key: int, *fields: _Field) -> tuple[str, _Field]:
    kind = "request" if name.endswith("Request") else "response"
    return name, {"name": name, "apiKey": api_key, "type": kind, "flexibleVersions": "0+", "fields": list(fields)}


_DESCRIBED_MEMBER = (
    _field("MemberId", "string"),
    _field("InstanceId", "string?"),
    _field("RackId", "string?"),
    _field("MemberEpoch", "int32"),
    _field("ClientId", "string"),
    _field("ClientHost", "string"),
    _field("SubscribedTopicNames", "[]string"),
    _field("SubscribedTopicRegex", "string?"),
    _field("Assignment", "Assignment", _partitions(named=True)),
    _field("TargetAssignment", "Assignment", _partitions(named=True)),
    _field("MemberType", "int8", since=1, default=-1),
)
_DESCRIBED_GROUP = (
    _field("ErrorCode", "int16"),
    _field("ErrorMessage", "string?"),
    _field("GroupId", "string"),
    _field("GroupState", "string"),
    _field("GroupEpoch", "int32"),
    _field("AssignmentEpoch", "int32"),
    _field("AssignorName", "string"),
    _field("Members", "[]Member", *_DESCRIBED_MEMBER),
    _field("AuthorizedOperations", "int32", default=-(2**31)),
)

CONSUMER_DEFINITIONS = dict(
    [
        _message(
            "ConsumerGroupHeartbeatRequest",
            68,
            _field("GroupId", "string"),
            _field("MemberId", "string"),
            _field("MemberEpoch", "int32"),
            _field("InstanceId", "string?"),
            _field("RackId", "string?"),
            _field("RebalanceTimeoutMs", "int32", default=-1),
            _field("SubscribedTopicNames", "[]string?"),
            _field("SubscribedTopicRegex", "string?", since=1),
            _field("ServerAssignor", "string?"),
            _partitions("[]TopicPartitions?"),
        ),
        _message(
            "ConsumerGroupHeartbeatResponse",
            68,
            _field("ThrottleTimeMs", "int32"),
            _field("ErrorCode", "int16"),
            _field("ErrorMessage", "string?"),
            _field("MemberId", "string?"),
            _field("MemberEpoch", "int32"),
            _field("HeartbeatIntervalMs", "int32"),
            _field("Assignment", "Assignment?", _partitions()),
        ),
        _message(
            "ConsumerGroupDescribeRequest",
            69,
            _field("GroupIds", "[]string"),
            _field("IncludeAuthorizedOperations", "bool"),
        ),
        _message(
            "ConsumerGroupDescribeResponse",
            69,
            _field("ThrottleTimeMs", "int32"),
            _field("Groups", "[]DescribedGroup", *_DESCRIBED_GROUP),
        ),
    ]
)

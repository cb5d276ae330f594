"""The messages of KIP-848, which kafka-python lacks. Runs against Apache Kafka show that they are right."""


def _fields(**kinds):
    """A kind is a type, or a type and its fields. `?` makes it nullable, `=n` gives a default, `@n` a first version."""
    fields = []
    for name, kind in kinds.items():
        kind, inner = kind if isinstance(kind, tuple) else (kind, None)
        kind, _, since = kind.partition("@")
        kind, _, default = kind.partition("=")
        field = {"name": name, "type": kind.rstrip("?"), "versions": f"{since or 0}+"}
        if kind.endswith("?"):
            field |= {"nullableVersions": field["versions"], "default": "null"}
        fields.append(field | ({"default": int(default)} if default else {}) | ({"fields": inner} if inner else {}))
    return fields


_PARTITIONS = _fields(TopicId="uuid", Partitions="[]int32")
_NAMED = _fields(TopicPartitions=("[]Named", _fields(TopicId="uuid", TopicName="string", Partitions="[]int32")))
_ERROR = {"ErrorCode": "int16", "ErrorMessage": "string?"}
_MEMBER = _fields(
    MemberId="string",
    InstanceId="string?",
    RackId="string?",
    MemberEpoch="int32",
    ClientId="string",
    ClientHost="string",
    SubscribedTopicNames="[]string",
    SubscribedTopicRegex="string?",
    Assignment=("Current", _NAMED),
    TargetAssignment=("Target", _NAMED),
    MemberType="int8=-1@1",
)
_GROUP = _fields(
    **_ERROR,
    GroupId="string",
    GroupState="string",
    GroupEpoch="int32",
    AssignmentEpoch="int32",
    AssignorName="string",
    Members=("[]Member", _MEMBER),
    AuthorizedOperations="int32",
)
_MESSAGES = {
    "ConsumerGroupHeartbeatRequest": _fields(
        GroupId="string",
        MemberId="string",
        MemberEpoch="int32",
        InstanceId="string?",
        RackId="string?",
        RebalanceTimeoutMs="int32=-1",
        SubscribedTopicNames="[]string?",
        SubscribedTopicRegex="string?@1",
        ServerAssignor="string?",
        TopicPartitions=("[]Owned?", _PARTITIONS),
    ),
    "ConsumerGroupHeartbeatResponse": _fields(
        ThrottleTimeMs="int32",
        **_ERROR,
        MemberId="string?",
        MemberEpoch="int32",
        HeartbeatIntervalMs="int32",
        Assignment=("Given?", _fields(TopicPartitions=("[]Assigned", _PARTITIONS))),
    ),
    "ConsumerGroupDescribeRequest": _fields(GroupIds="[]string", IncludeAuthorizedOperations="bool"),
    "ConsumerGroupDescribeResponse": _fields(ThrottleTimeMs="int32", Groups=("[]Group", _GROUP)),
}
CONSUMER_LAYOUTS = {
    name: {
        "name": name,
        "type": "request" if name.endswith("Request") else "response",
        "apiKey": 68 if "Heartbeat" in name else 69,
        "flexibleVersions": "0+",
        "fields": fields,
    }
    for name, fields in _MESSAGES.items()
}

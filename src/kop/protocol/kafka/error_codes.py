"""Kafka's error codes, and the one place where kop's errors become them."""

from enum import IntEnum

from kop import errors


class ErrorCode(IntEnum):
    UNKNOWN_SERVER_ERROR = -1
    NONE = 0
    OFFSET_OUT_OF_RANGE = 1
    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    LEADER_NOT_AVAILABLE = 5
    NOT_LEADER_OR_FOLLOWER = 6
    MESSAGE_TOO_LARGE = 10
    OFFSET_METADATA_TOO_LARGE = 12
    COORDINATOR_LOAD_IN_PROGRESS = 14
    COORDINATOR_NOT_AVAILABLE = 15
    NOT_COORDINATOR = 16
    INVALID_TOPIC_EXCEPTION = 17
    NOT_ENOUGH_REPLICAS = 19
    INVALID_REQUIRED_ACKS = 21
    ILLEGAL_GENERATION = 22
    INCONSISTENT_GROUP_PROTOCOL = 23
    INVALID_GROUP_ID = 24
    UNKNOWN_MEMBER_ID = 25
    INVALID_SESSION_TIMEOUT = 26
    REBALANCE_IN_PROGRESS = 27
    INVALID_COMMIT_OFFSET_SIZE = 28
    TOPIC_AUTHORIZATION_FAILED = 29
    GROUP_AUTHORIZATION_FAILED = 30
    CLUSTER_AUTHORIZATION_FAILED = 31
    INVALID_TIMESTAMP = 32
    UNSUPPORTED_SASL_MECHANISM = 33
    ILLEGAL_SASL_STATE = 34
    UNSUPPORTED_VERSION = 35
    TOPIC_ALREADY_EXISTS = 36
    INVALID_PARTITIONS = 37
    INVALID_REPLICATION_FACTOR = 38
    INVALID_REPLICA_ASSIGNMENT = 39
    INVALID_CONFIG = 40
    INVALID_REQUEST = 42
    POLICY_VIOLATION = 44
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45
    INVALID_PRODUCER_EPOCH = 47
    INVALID_TXN_STATE = 48
    INVALID_PRODUCER_ID_MAPPING = 49
    INVALID_TRANSACTION_TIMEOUT = 50
    CONCURRENT_TRANSACTIONS = 51
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53
    SECURITY_DISABLED = 54
    OPERATION_NOT_ATTEMPTED = 55
    KAFKA_STORAGE_ERROR = 56
    SASL_AUTHENTICATION_FAILED = 58
    NON_EMPTY_GROUP = 68
    GROUP_ID_NOT_FOUND = 69
    FETCH_SESSION_ID_NOT_FOUND = 70
    INVALID_FETCH_SESSION_EPOCH = 71
    FENCED_LEADER_EPOCH = 74
    UNKNOWN_LEADER_EPOCH = 75
    UNSUPPORTED_COMPRESSION_TYPE = 76
    MEMBER_ID_REQUIRED = 79
    GROUP_MAX_SIZE_REACHED = 81
    FENCED_INSTANCE_ID = 82
    ELECTION_NOT_NEEDED = 84
    NO_REASSIGNMENT_IN_PROGRESS = 85
    GROUP_SUBSCRIBED_TO_TOPIC = 86
    INVALID_RECORD = 87
    UNSTABLE_OFFSET_COMMIT = 88
    PRODUCER_FENCED = 90
    RESOURCE_NOT_FOUND = 91
    DUPLICATE_RESOURCE = 92
    UNACCEPTABLE_CREDENTIAL = 93
    UNKNOWN_TOPIC_ID = 100
    TRANSACTIONAL_ID_NOT_FOUND = 105
    FETCH_SESSION_TOPIC_ID_ERROR = 106
    FENCED_MEMBER_EPOCH = 110
    UNRELEASED_INSTANCE_ID = 111
    UNSUPPORTED_ASSIGNOR = 112
    STALE_MEMBER_EPOCH = 113
    MISMATCHED_ENDPOINT_TYPE = 114
    UNSUPPORTED_ENDPOINT_TYPE = 115
    TRANSACTION_ABORTABLE = 120
    INVALID_REGULAR_EXPRESSION = 128
    REBOOTSTRAP_REQUIRED = 129


class RefusedError(errors.KopError):
    """A refusal that only the Kafka protocol has a reason for."""

    def __init__(self, code: ErrorCode, message: str = "") -> None:
        super().__init__(message)
        self.code = code


_CODES: dict[type[BaseException], ErrorCode] = {
    errors.BatchTooLargeError: ErrorCode.MESSAGE_TOO_LARGE,
    errors.ConfigError: ErrorCode.INVALID_CONFIG,
    errors.CorruptBatchError: ErrorCode.CORRUPT_MESSAGE,
    errors.FencedError: ErrorCode.NOT_LEADER_OR_FOLLOWER,
    errors.InvalidArgumentError: ErrorCode.INVALID_REQUEST,
    errors.InvalidBatchError: ErrorCode.INVALID_RECORD,
    errors.InvalidPartitionsError: ErrorCode.INVALID_PARTITIONS,
    errors.InvalidTimestampError: ErrorCode.INVALID_TIMESTAMP,
    errors.InvalidTopicError: ErrorCode.INVALID_TOPIC_EXCEPTION,
    errors.InvalidTransactionStateError: ErrorCode.INVALID_TXN_STATE,
    errors.LimitError: ErrorCode.POLICY_VIOLATION,
    errors.NoOwnerError: ErrorCode.LEADER_NOT_AVAILABLE,
    errors.NotOwnerError: ErrorCode.NOT_LEADER_OR_FOLLOWER,
    errors.NotFoundError: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    errors.OffsetOutOfRangeError: ErrorCode.OFFSET_OUT_OF_RANGE,
    errors.OutOfOrderSequenceError: ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
    errors.StaleProducerEpochError: ErrorCode.INVALID_PRODUCER_EPOCH,
    errors.StorageError: ErrorCode.KAFKA_STORAGE_ERROR,
    errors.StorageQuotaError: ErrorCode.KAFKA_STORAGE_ERROR,  # Clients retry it, and retention may make room meanwhile.
    errors.TopicExistsError: ErrorCode.TOPIC_ALREADY_EXISTS,
    errors.UnknownTopicError: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
}


def error_code(error: errors.KopError, *, knows_storage_error: bool = True) -> ErrorCode:
    """Clients from before KAFKA_STORAGE_ERROR get the nearest code that they retry."""
    if isinstance(error, RefusedError):
        return error.code
    if isinstance(error, errors.NotAuthorizedError):
        return ErrorCode[f"{error.kind}_AUTHORIZATION_FAILED"]
    code = next((_CODES[kind] for kind in type(error).__mro__ if kind in _CODES), ErrorCode.UNKNOWN_SERVER_ERROR)
    if code is ErrorCode.KAFKA_STORAGE_ERROR and not knows_storage_error:
        return ErrorCode.NOT_LEADER_OR_FOLLOWER
    return code


def error_message(error: errors.KopError) -> str | None:
    return errors.public_message(error) or None

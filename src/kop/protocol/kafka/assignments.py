"""Replica assignments in requests. The broker places partitions itself, so they are only checked."""

from collections.abc import Iterable

from kop.broker.service import BrokerService
from kop.protocol.kafka.codec import Struct
from kop.protocol.kafka.error_codes import ErrorCode, RefusedError


def check_assignments(service: BrokerService, assignments: Iterable[Struct]) -> None:
    brokers = {broker.id for broker in service.brokers()}
    for assignment in assignments:
        named = assignment.broker_ids
        if not named or len(set(named)) < len(named) or not brokers.issuperset(named):
            raise RefusedError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT,
                f"An assignment must name one or more of the brokers {sorted(brokers)}, each once.",
            )

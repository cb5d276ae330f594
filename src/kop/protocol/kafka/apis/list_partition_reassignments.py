"""ListPartitionReassignments. There never are any: partitions move with their bundles, and no data is copied."""

from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct

MESSAGES = Messages("ListPartitionReassignments")


def handle(_context: RequestContext, _request: Struct) -> Struct:
    return MESSAGES.Response(error_message=None, topics=[])

"""AddPartitionsToTxn. From version 4 it holds several transactions, and can ask to verify in place of adding."""

import asyncio
from collections.abc import Collection
from typing import Any

from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.machine import Refusal
from kop.coordinator.transactions.state import ProducerEpoch
from kop.protocol.kafka.api import RequestContext
from kop.protocol.kafka.codec import Messages, Struct
from kop.protocol.kafka.commits import NamedTopic
from kop.protocol.kafka.coordinated import Outcome, code_of, respond_to_all, transaction_code
from kop.protocol.kafka.error_codes import ErrorCode, error_code
from kop.security.resources import BROKER, Operation

MESSAGES = Messages("AddPartitionsToTxn")
Response = MESSAGES.Response
TransactionResult = Response.AddPartitionsToTxnResult
TopicResult = Response.AddPartitionsToTxnTopicResult


def handle(context: RequestContext, request: Struct) -> Outcome:
    asked = request.transactions
    if context.version < 4:
        only = MESSAGES.Request.AddPartitionsToTxnTransaction(
            transactional_id=request.v3_and_below_transactional_id,
            producer_id=request.v3_and_below_producer_id,
            producer_epoch=request.v3_and_below_producer_epoch,
            topics=request.v3_and_below_topics,
        )
        asked = [only]
    else:
        context.session.require(Operation.CLUSTER_ACTION, BROKER)
    additions = [_Addition(context, each) for each in asked]

    def translate(outcomes: list[Any]) -> Struct:
        results = [addition.result(outcome) for addition, outcome in zip(additions, outcomes, strict=True)]
        if context.version < 4:
            return Response(results_by_topic_v3_and_below=results[0].topic_results)
        return Response(results_by_transaction=results)

    return respond_to_all([addition.start() for addition in additions], translate)


class _Addition:
    def __init__(self, context: RequestContext, asked: Struct) -> None:
        self._context = context
        self._asked = asked
        self._found: dict[tuple[str, int], TopicPartition] = {}
        self._refused: dict[tuple[str, int], ErrorCode] = {}
        denial = context.guard.transactions.check_permit(asked.transactional_id)
        for each in asked.topics:
            named = NamedTopic(context.guard, each.name)
            for index in each.partitions:
                where = code_of(denial) if denial else named.partition(index)
                if isinstance(where, ErrorCode):
                    self._refused[each.name, index] = where
                # Only brokers send the later versions, and they add the offsets topic on a group's behalf.
                elif where.topic_id == context.coordinators.offsets_topic.id and context.version < 4:
                    self._refused[each.name, index] = ErrorCode.TOPIC_AUTHORIZATION_FAILED
                elif (topic := context.service.topics.by_id(where.topic_id)) and topic.mirror is not None:
                    self._refused[each.name, index] = error_code(topic.mirror.refusal())
                else:
                    self._found[each.name, index] = where

    def start(self) -> asyncio.Future[Any]:
        asked, transactions = self._asked, self._context.guard.transactions
        where = list(self._found.values())
        producer = ProducerEpoch(asked.producer_id, asked.producer_epoch)
        if self._refused:
            return asyncio.gather()  # All are added, or none.
        if asked.verify_only:
            return transactions.verify(asked.transactional_id, producer)
        return transactions.add(asked.transactional_id, producer, where)

    def result(self, outcome: Collection[TopicPartition] | Refusal | None) -> Struct:
        by_topic: dict[str, list[Struct]] = {}
        for name, index in (*self._found, *self._refused):
            if self._refused:
                code = self._refused.get((name, index), ErrorCode.OPERATION_NOT_ATTEMPTED)
            elif outcome is None or isinstance(outcome, Refusal):
                code = transaction_code(outcome, knows_fenced=self._context.version >= 2)
            else:
                code = ErrorCode.NONE if self._found[name, index] in outcome else ErrorCode.TRANSACTION_ABORTABLE
            result = TopicResult.AddPartitionsToTxnPartitionResult(partition_index=index, partition_error_code=code)
            by_topic.setdefault(name, []).append(result)
        topics = [TopicResult(name=name, results_by_partition=results) for name, results in by_topic.items()]
        return TransactionResult(transactional_id=self._asked.transactional_id, topic_results=topics)

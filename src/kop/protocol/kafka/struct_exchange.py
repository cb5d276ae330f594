"""Runs an API's handler between the codec's two halves."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from kop.errors import NotAuthorizedError
from kop.protocol.kafka.api import Api, Peer, RequestContext
from kop.protocol.kafka.codec import Struct
from kop.protocol.kafka.error_codes import error_code
from kop.protocol.kafka.error_counts import count_errors
from kop.protocol.kafka.handled_exchange import HandledExchange
from kop.protocol.kafka.wire import WireReader


class StructExchange(HandledExchange):
    def __init__(self, api: Api, peer: Peer, context: RequestContext, wire: WireReader) -> None:
        super().__init__(peer, context, wire)
        self._api = api
        self._request = api.messages.decode_request(wire, context.version)

    def start(self) -> Any:
        request, self._request = self._request, None
        return _handle(self._api, self.context, request)

    def encode(self, outcome: Struct) -> bytes | bytearray:
        messages, version = self._api.messages, self.context.version
        count_errors(messages, version, outcome, self.context.meter(messages).errors)
        return messages.encode(outcome, version)


def _handle(api: Api, context: RequestContext, request: Struct) -> Any:
    assert api.handle is not None
    context.access = api.access
    try:
        api.access.check_on_entry(context.session)
        outcome = api.handle(context, request)
    except NotAuthorizedError as error:
        return _refusal(api, context, request, error)
    return _or_refusal(outcome, api, context, request) if asyncio.iscoroutine(outcome) else outcome


async def _or_refusal(handling: Coroutine[Any, Any, Any], api: Api, context: RequestContext, request: Struct) -> Any:
    try:
        return await handling
    except NotAuthorizedError as error:
        return _refusal(api, context, request, error)


def _refusal(api: Api, context: RequestContext, request: Struct, error: NotAuthorizedError) -> Struct:
    if api.refuse is not None:
        return api.refuse(context, request, error)
    response = api.messages.Response(error_code=error_code(error))
    if "error_message" in response._struct.fields:
        response.error_message = str(error)
    return response

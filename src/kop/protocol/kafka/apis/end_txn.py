"""EndTxn. From version 5, every transaction ends with a new epoch, which the reply gives (KIP-890)."""

from kop.coordinator.machine import Refusal
from kop.coordinator.transactions.state import ProducerEpoch
from kop.protocol.kafka.access import Access
from kop.protocol.kafka.api import Peer, RequestContext
from kop.protocol.kafka.codec import Messages
from kop.protocol.kafka.coordinated import transaction_code
from kop.protocol.kafka.guard import Guard
from kop.protocol.kafka.handled_exchange import HandledExchange
from kop.protocol.kafka.wire import WireReader, WireWriter
from kop.security.resources import Operation

MESSAGES = Messages("EndTxn")
ACCESS = Access(transactional_id=Operation.WRITE)


class EndExchange(HandledExchange):
    def __init__(self, peer: Peer, context: RequestContext, wire: WireReader) -> None:
        super().__init__(peer, context, wire)
        self.transactional_id = wire.string(False) or ""
        self.producer = ProducerEpoch(wire.reader.int64(), wire.reader.int16())
        self.commit = wire.reader.uint8() != 0
        wire.skip_tags()
        self._flexible = wire.flexible

    def start(self) -> object:
        context = self.context
        transactions = Guard(ACCESS, context.session, context.service, context.coordinators).transactions
        name, producer, commit, bumps_epoch = self.transactional_id, self.producer, self.commit, context.version >= 5
        reply = transactions.end_at_once(name, producer, commit, bumps_epoch)
        return reply or transactions.end(name, producer, commit=commit, bumps_epoch=bumps_epoch)

    def encode(self, outcome: ProducerEpoch | Refusal) -> bytes:
        code = 0
        if isinstance(outcome, Refusal):
            code = int(transaction_code(outcome, knows_fenced=self.context.version >= 2))
            self.context.meter(MESSAGES).errors[code] += 1
            outcome = ProducerEpoch(-1, -1)
        out = WireWriter(self._flexible)
        out.int32(0)  # The throttle time.
        out.int16(code)
        if self.context.version >= 5:
            out.int64(outcome.id)
            out.int16(outcome.epoch)
        out.no_tags()
        return out.out.take()

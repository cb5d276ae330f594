"""What all of a broker's subscriptions share."""

from kop.broker.quotas.service import Quotas
from kop.broker.shares import Quota
from kop.broker.subscriptions.contract import SubscriptionObserver
from kop.broker.subscriptions.limits import Limits
from kop.broker.subscriptions.turns import TurnQueue
from kop.config.settings import Settings
from kop.ledger.context import LedgerContext
from kop.ledger.durable_cursors import DurableCursors
from kop.system.tasks import Tasks

MAX_SUBSCRIPTIONS = MAX_COPIES = MAX_CONSUMERS = 200_000


class SubscriptionContext:
    def __init__(self, settings: Settings, ledgers: LedgerContext, quotas: Quotas) -> None:
        self.settings = settings
        self.limits = Limits.of(settings)
        self.clock = ledgers.clock
        self.quotas = quotas
        self.all_subscriptions = Quota(MAX_SUBSCRIPTIONS, f"its limit of {MAX_SUBSCRIPTIONS} subscriptions", settings)
        self.all_copies = Quota(MAX_COPIES, f"its limit of {MAX_COPIES} subscriptions that only groups use", settings)
        """Apart, so that a team's groups cannot crowd its Pulsar consumers out."""
        self.all_consumers = Quota(MAX_CONSUMERS, f"its limit of {MAX_CONSUMERS} Pulsar consumers", settings)
        self.cursors = DurableCursors(
            ledgers.metadata, ledgers.clock, settings.managed_ledger_max_unacked_ranges_to_persist
        )
        self.turns = TurnQueue(ledgers.clock)
        self.tasks = Tasks()
        self.observers: list[SubscriptionObserver] = []

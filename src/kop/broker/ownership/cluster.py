"""Ownership in a cluster. No broker leads: each follows the table of bundles, and mends it by compare-and-set."""

import logging
from collections.abc import Callable
from contextlib import suppress

from kop import formats
from kop.broker.changes import Changes
from kop.broker.ownership.balance import Balance
from kop.broker.ownership.board import Board
from kop.broker.ownership.bundles import Bundle, BundleTable, point_of
from kop.broker.ownership.contract import BrokerInfo, Leader, Ownership
from kop.broker.ownership.epochs import EPOCHS, Epochs
from kop.broker.ownership.holdings import Holdings
from kop.broker.ownership.load import Load, LoadMeter, Rates
from kop.broker.ownership.members import BROKERS, LOADS, Member, Registration, read_members
from kop.broker.ownership.rounds import News, Rounds
from kop.broker.topics import Topic, Topics
from kop.config.settings import Settings
from kop.errors import (
    InvalidArgumentError,
    LimitError,
    NoOwnerError,
    NotFoundError,
    StorageError,
    VersionConflictError,
)
from kop.metadata.store import ABSENT
from kop.names import Namespace
from kop.system.clock import Clock
from kop.system.tasks import Tasks

log = logging.getLogger(__name__)

SERVED_WITHIN_MS = 10_000
HANDED_OVER_WITHIN_MS = 15_000
MOVING_MS = 1000
"""For this long after the table has changed, a question about leaders waits for them. A client's retry comes later."""
REPORTS_BEFORE_STANDING_ASIDE = 3
"""By then the other brokers have said whether they lack bookies too."""

_TABLE = "/bundles"


class ClusterOwnership(Ownership):
    def __init__(
        self, this_broker: BrokerInfo, topics: Topics, settings: Settings, changes: Changes, clock: Clock
    ) -> None:
        super().__init__(this_broker, topics)
        self.settings = settings
        self.table = BundleTable()
        self.members: dict[str, Member] = {}
        self.news = News(clock)
        self.bundles_owned = 0
        self.gained = self.lost = self.splits = 0
        """Bundles, since the broker started."""
        self._metadata = metadata = changes.metadata
        self._clock = clock
        self._tasks = tasks = Tasks()
        self._rounds = Rounds("Following the bundles' owners", self._round, tasks, clock)
        self._posting = Rounds("Publishing leader epochs", self._post_epochs, tasks, clock)
        self._registration = Registration(this_broker, metadata, changes.catch_up, self._lease_lost)
        self._holdings = Holdings(
            topics, self._registration, clock, self.before_release, self._announce, self._loaded, self._rounds.wake
        )
        self._epochs = Epochs(
            Board(EPOCHS, formats.LEADER_EPOCHS, metadata, tasks, clock, self.news.tell), this_broker.id
        )
        self._loads = Board(LOADS, formats.LOAD_REPORT, metadata, tasks, clock, self.news.tell)
        self._meter = LoadMeter(clock.monotonic_ms())
        self._watches: list[Callable[[], None]] = []
        self._is_leaving = self._stands_aside = False
        self._reports_without_bookies = 0
        self._changed_ms = 0
        self._counted: tuple[BundleTable, str | None] = self.table, None
        topics.deletion_listeners.append(self._forget)

    async def start(self) -> None:
        await self._registration.take_first(self._clock)
        await self._round()
        self._watches = [self._metadata.watch(key, self._rounds.wake) for key in (_TABLE, BROKERS)]
        interval_ms = self.settings.load_balancer_report_update_min_interval_millis
        self._tasks.repeat("Reporting the load", self._clock, interval_ms, self.report_load)

    async def hand_over(self) -> None:
        self._is_leaving = True
        self._rounds.wake()
        if not await self.news.until(self._has_left, HANDED_OVER_WITHIN_MS):
            log.warning("Not every bundle was handed over. The rest move when this broker has stopped.")

    async def stop(self) -> None:
        for cancel in self._watches:
            cancel()
        for board in (self._epochs.board, self._loads):
            board.follow(set())
        await self._tasks.stop()
        await self._holdings.tasks.stop()

    async def close(self) -> None:
        await self.stop()
        with suppress(StorageError):
            for board in (self._epochs.board, self._loads) if self.problem is None else ():
                await board.withdraw(self.this_broker.id)
        await self._registration.release()

    @property
    def problem(self) -> str | None:
        if self._metadata.problem is None and self._registration.token is None:
            return "This broker has lost its lease, and is waiting for a new one."
        return self._metadata.problem

    @property
    def has_lease(self) -> bool:
        return self._registration.token is not None

    def brokers(self) -> list[BrokerInfo]:
        by_id = {member.info.id: member.info for member in self.members.values()} | {
            self.this_broker.id: self.this_broker
        }
        return [by_id[broker_id] for broker_id in sorted(by_id)]

    def owner_of(self, topic: Topic, index: int) -> BrokerInfo:
        return self._owner(topic, index).info

    def leader_of(self, topic: Topic, index: int) -> Leader:
        owner = self._owner(topic, index)
        return Leader(owner.info, self._epochs.of(owner, topic, index))

    async def served(self, topic: Topic) -> None:
        await self.news.until(lambda: self.problem is not None or self.is_served(topic), SERVED_WITHIN_MS)

    async def settled(self, topic: Topic) -> None:
        if (remaining_ms := self._changed_ms + MOVING_MS - self._clock.monotonic_ms()) > 0:
            await self.news.until(lambda: self.is_served(topic), remaining_ms)

    def is_served(self, topic: Topic) -> bool:
        """Whether each partition's owner has loaded it, or has failed to. A deleted topic waits for nothing."""
        indexes = range(len(topic.partitions)) if self.topics.by_id(topic.id) else ()
        try:
            return all(self._epochs.has_tried(self._owner(topic, index), topic, index) for index in indexes)
        except NoOwnerError:
            return False

    def is_at_rest(self) -> bool:
        """Whether, as far as this broker knows, no bundle is moving or has yet to."""
        is_moving = any(bundle.heir for _, bundle in self.table)
        return not is_moving and self._plan(self.table, busy=set()) == self.table

    def stored_elsewhere(self, namespace: Namespace) -> int:
        others = (member for member in self.members.values() if member.info.id != self.this_broker.id)
        return sum(self._loads.of(member).get("stored", {}).get(str(namespace), 0) for member in others)

    def rates_of(self, namespace: Namespace, bundle: Bundle) -> Rates:
        """As its owner last reported them."""
        owner = self.members.get(bundle.owner or "")
        return Rates(*(self._loads.of(owner) if owner else {}).get("rates", {}).get(f"{namespace}/{bundle.name}", ()))

    async def change(self, edit: Callable[[BundleTable, dict[str, Member]], None]) -> None:
        """Stores the table as `edit` leaves it. That is called again if another broker changes the table first."""
        while True:
            table, version, members = await self._read()
            edited = table.copy()
            edit(edited, members)
            with suppress(VersionConflictError):
                if edited != table:
                    await self._metadata.put(_TABLE, edited.pack(), version)
                return

    async def forget_namespace(self, namespace: Namespace) -> None:
        def remove(table: BundleTable, _members: object) -> None:
            table.namespaces.pop(namespace, None)

        await self.change(remove)

    async def report_load(self) -> None:
        load = await self._meter.measure(self._holdings, self.table, self._clock.monotonic_ms())
        rates = {
            f"{namespace}/{name}": each.rates for (namespace, name), each in load.bundles.items() if any(each.rates)
        }
        stored = {str(namespace): size for namespace, size in load.stored_bytes.items()}
        can_write = self.bookkeeper is None or self.bookkeeper.problem is None
        await self._loads.post(self.this_broker.id, self._registration, rates=rates, stored=stored, can_write=can_write)
        self._stand_aside_unless(can_write)
        if self.settings.load_balancer_auto_bundle_split_enabled and self.problem is None:
            await self._split_hot(load)

    def _stand_aside_unless(self, can_write: bool) -> None:
        """One that lacks bookies gives its bundles up, but only to a broker that has some: a move also stops reads."""
        self._reports_without_bookies = 0 if can_write else self._reports_without_bookies + 1
        others = (member for member in self.members.values() if member.info.id != self.this_broker.id)
        stands_aside = self._reports_without_bookies >= REPORTS_BEFORE_STANDING_ASIDE and any(
            self._loads.of(member).get("can_write") for member in others
        )
        if stands_aside != self._stands_aside:
            self._stands_aside = stands_aside
            if stands_aside:
                log.warning("This broker hands its bundles over, because it lacks bookies and another does not")
            self._rounds.wake()

    async def _split_hot(self, load: Load) -> None:
        settings, most = self.settings, self.settings.load_balancer_namespace_maximum_bundles
        for (namespace, name), each in load.bundles.items():
            at = each.split_point(settings)
            if at is not None and len(self.table.namespaces.get(namespace, ())) < most:
                with suppress(NotFoundError, LimitError, InvalidArgumentError):  # The table has changed meanwhile.
                    await self.split(namespace, name, at, settings.load_balancer_auto_unload_split_bundles_enabled)

    async def split(self, namespace: Namespace, name: str, at: int, unload: bool) -> None:
        """With `unload`, the upper part goes to another broker, if there is one."""

        def edit(table: BundleTable, members: dict[str, Member]) -> None:
            table.add(namespace, self.settings.default_number_of_namespace_bundles)
            most = self.settings.load_balancer_namespace_maximum_bundles
            upper = table.split(namespace, table.named(namespace, name), at, most)
            if unload and len((balance := Balance(table, list(members))).takers) > 1:
                balance.unload(namespace, [upper])

        await self.change(edit)
        self.splits += 1
        log.info("Split the bundle %s of %r", name, str(namespace))

    async def _read(self) -> tuple[BundleTable, int, dict[str, Member]]:
        """The brokers are read second, so that every owner in the table is either among them or gone for good."""
        stored = await self._metadata.get(_TABLE)
        members = await read_members(self._metadata)
        if stored is None:
            return BundleTable(), ABSENT, members
        return BundleTable.unpack(stored.value, _TABLE), stored.version, members

    async def _round(self) -> None:
        if self._registration.token is None:
            self._holdings.drop_all()
            if self._is_leaving:
                self.news.tell()
                return
            await self._registration.take()
            log.info("This broker has a lease again")
        table, version, members = await self._read()
        planned = self._plan(table, busy=self._adopt(table, members))
        if planned != table:
            with suppress(VersionConflictError):
                await self._metadata.put(_TABLE, planned.pack(), version)
                self._adopt(planned, members)
            self._rounds.wake()

    def _plan(self, table: BundleTable, busy: set[tuple[Namespace, int]]) -> BundleTable:
        planned, token = table.copy(), self._registration.token
        if token is None:
            return planned
        if self._is_leaving or self._stands_aside:
            planned.leaving.add(token)
        else:
            planned.leaving.discard(token)
        for topic in self.topics:
            planned.add(topic.name.home, self.settings.default_number_of_namespace_bundles)
        for namespace, bundle in planned:
            has_taker = bundle.heir in self.members and bundle.heir not in planned.leaving
            if bundle.owner == token and has_taker and (namespace, bundle.start) not in busy:
                planned.give(bundle, bundle.heir)
        balance = Balance(planned, list(self.members))
        balance.place_strays()
        if self.settings.load_balancer_enabled:
            balance.even_out()
        return planned

    def _adopt(self, table: BundleTable, members: dict[str, Member]) -> set[tuple[Namespace, int]]:
        if table != self.table:
            self._changed_ms = self._clock.monotonic_ms()
        self.table, self.members = table, members
        if self._tasks.stopping:
            return {(namespace, bundle.start) for namespace, bundle in table}
        for board in (self._epochs.board, self._loads):
            board.follow({member.info.id for member in members.values()})
        self._count_moves()
        busy = self._holdings.follow(table)
        self.news.tell()
        return busy

    def _count_moves(self) -> None:
        """The parts of a split bundle share the number under which it was given, so a split is no move."""
        token, (counted, counted_token) = self._registration.token, self._counted
        owned = gained = lost = 0
        for namespace, bundle in self.table:
            before = counted.holding(namespace, bundle.start)
            grant = bundle.given if token and bundle.owner == token else None
            earlier_grant = before.given if before and counted_token and before.owner == counted_token else None
            owned += grant is not None
            gained += grant not in (None, earlier_grant)
            lost += earlier_grant not in (None, grant)
        self._counted, self.bundles_owned = (self.table, token), owned
        self.gained, self.lost = self.gained + gained, self.lost + lost
        if gained or lost:
            log.info("This broker owns %d bundles: it has gained %d and lost %d", owned, gained, lost)

    def _has_left(self) -> bool:
        token = self._registration.token
        if token is None or self._metadata.problem is not None:
            return True
        has_takers = bool(self.members.keys() - self.table.leaving)
        return token in self.table.leaving and not (has_takers and self.bundles_owned)

    def _lease_lost(self) -> None:
        log.warning("This broker has lost its lease, and with it all its bundles")
        if self._registration.token is None:
            self._holdings.drop_all()
            self._count_moves()
        self.news.tell()
        self._rounds.wake()

    def _place(self, topic: Topic, indexes: range) -> None:
        self._changed_ms = self._clock.monotonic_ms()
        for index in indexes if not self._tasks.stopping else ():
            self._holdings.follow_one(self.table, topic, index)
        if topic.name.home not in self.table.namespaces and self._watches:
            self._rounds.wake()

    def _forget(self, topic: Topic) -> None:
        self._epochs.forget(topic)
        self._loaded()

    def _announce(self, topic: Topic, index: int) -> None:
        super()._announce(topic, index)
        if not topic.partitions[index].is_owned:
            self._posting.wake()

    def _loaded(self) -> None:
        self._posting.wake()
        self.news.tell()

    def _owner(self, topic: Topic, index: int) -> Member:
        bundle = self.table.holding(topic.name.home, point_of(topic.name, index))
        owner = (
            None if bundle is None or self.topics.by_id(topic.id) is not topic else self.members.get(bundle.owner or "")
        )
        if owner is None or (owner.info.id == self.this_broker.id and not self._is_ours(owner, topic, index)):
            raise NoOwnerError
        return owner

    def _is_ours(self, owner: Member, topic: Topic, index: int) -> bool:
        return owner.token == self._registration.token and topic.partitions[index].is_owned

    async def _post_epochs(self) -> None:
        await self._epochs.post(self._holdings, self._registration)

"""The structures of the metadata store, of direct readers, of S3 and of backups."""

from array import array
from struct import pack

from crc32c import crc32c

from kop import formats
from kop.backup.description import Description, Piece, SavedLedger
from kop.broker.links.records import Link, Selection
from kop.broker.links.source import Source
from kop.broker.ownership.bundles import BundleTable, even_bundles
from kop.broker.quotas.clients import Direction, Rates
from kop.broker.tenants.records import Limits, NamespaceRetention, Policies, Tenant
from kop.formats import ENVELOPE_SIZE
from kop.ledger import durable_cursors, tips
from kop.ledger.catalog import AbortedRange, PublishedPartition, pack_catalog
from kop.ledger.chain import Chain, LedgerInfo, OffloadedCopy
from kop.ledger.index import IndexBuilder, LedgerIndex
from kop.ledger.local.cuts import Cut
from kop.ledger.local.state import LedgerState
from kop.ledger.offload import layout
from kop.ledger.offload.pending import Pending, Suspect
from kop.metadata.sqlite import Row
from kop.names import Namespace
from kop.partition import snapshots
from kop.partition.deduplication import Senders
from kop.partition.producers import Producers
from kop.partition.transactions import Transactions
from kop.records import read_header
from kop.records.markers import Marker
from kop.records.pulsar.validation import validate_message
from kop.security.acls import Acl, Effect, Pattern
from kop.security.grants import Rules
from kop.security.resources import Kind, Operation
from tests.fuzz.target import accepted
from tests.fuzz.targets.batches import NOW, RULES, VARIED
from tests.fuzz.targets.pulsar import BODIES

_COPY = OffloadedCopy("bucket", "cluster/log/1-0-token", 100, 64, NOW)
_LEDGERS = (LedgerInfo(1, 0, 0, 5, 100, sealed=True, offloaded=_COPY), LedgerInfo(2, 1, 5, 9))
_PIECES = (Piece("a" * 64, 100),)
_ACL = Acl(Kind.TOPIC, "t", Pattern.LITERAL, "User:u", "*", Operation.READ, Effect.ALLOW)
_HOME = Namespace("public", "default")

CHAIN = Chain(1, 0, _LEDGERS)
PENDING = Pending("log", 1, NOW, True, (Suspect(1, "bucket", "prefix"),))
CUT = Cut(NOW, [Row("/topics", "t", 1, b"value")], {2: 50})
DESCRIPTION = Description("name", NOW, 1, _PIECES, (SavedLedger("log", _LEDGERS[0], _PIECES),))
TENANT = Tenant(("admin",), ("standalone",))
POLICIES = Policies(NamespaceRetention(1, 1), Limits(max_partitions=5), Rules(frozenset([_ACL])))
RATES = Rates({Direction.FETCH: 1000})
LINK = Link("link", _HOME, Source("source:9092"), Selection(("a.*",), ("ab",)), released=frozenset(["00"]))
BUNDLES = BundleTable({_HOME: even_bundles(2)}, {"token"})


def behind_checksum(run):
    """Gives an envelope the checksum that its version and body now have."""

    def mended(data):
        checksum = crc32c(data[ENVELOPE_SIZE:], int.from_bytes(data[4:6]))
        return run(data[:6] + checksum.to_bytes(4) + data[ENVELOPE_SIZE:])

    return mended


def index(data):
    read = LedgerIndex.unpack(data, 100_000, "")
    with accepted():
        read.extend(read.sketch())
        return read.find_offset(5), read.find_time(NOW), IndexBuilder(read).position, read.next_point_at, read.pack()


def index_seeds():
    built = LedgerIndex(0)
    for number in range(1, 4):
        built.add_point(5 * number, 40_000 * number, NOW + number)
    return [built.pack()]


def snapshot(data):
    read = snapshots.unpack_snapshot(data, "", 10)
    with accepted():
        return read.offset, read.transactions.aborted_between(0, 100), _packed(read)


def snapshot_seeds():
    state = snapshots.Snapshot(9, Producers(), Transactions(), Senders(10))
    state.producers.record(read_header(memoryview(VARIED)), 0, NOW)
    for producer_id in (7, 8):
        state.transactions.write(producer_id, 1, producer_id - 7)
    state.transactions.end(Marker(7, 1, False, 0), 4)
    state.senders.record(validate_message(memoryview(BODIES[0]), RULES[0], NOW), 9, NOW)
    return [formats.SNAPSHOT.pack(state.offset.to_bytes(8) + _packed(state))]


def _packed(state):
    return state.transactions.pack() + state.senders.pack() + state.producers.pack()


def cursor(data):
    acked, labels = durable_cursors.unpack_cursor(data, "")
    with accepted():
        return acked.position, list(acked.ranges), acked.backlog(100), labels


def cursor_seeds():
    labels = b'["Shared", {"a": 1}, 2]'
    return [formats.CURSOR.pack(pack(">qI", 3, len(labels)) + labels + pack(">4q", 5, 7, 9, 10))]


def page(data):
    read = tips.unpack_page(data, "")
    with accepted():
        return [(*tip[:-1], tip.aborted) for tip in read]


def page_seeds():
    aborted = [array("q", [number]) for number in (7, 0, 4)]
    return [
        tips.pack_page([tips.pack_tip(bytes(16), 0, CHAIN, 5, aborted), tips.pack_tip(bytes(16), 1, Chain(), 0, [])])
    ]


def catalog_seeds():
    partition = PublishedPartition("persistent://a/b/c", "00", 0, ledgers=_LEDGERS, aborted=(AbortedRange(7, 0, 4),))
    return [pack_catalog([partition.pack()])]


def manifest_seeds():
    return [formats.MANIFEST.pack(b"\1[]")]


def ledger_record(data):
    state = LedgerState.unpack("1", data)
    return state.owner, state.length, state.sealed


def ledger_record_seeds():
    return [formats.LEDGER_RECORD.pack(owner="log", length=100, sealed=True)]


def block_header(data):
    return layout.check_header(_COPY, 1, 1, data)


def block_header_seeds():
    return [layout.block_header(_COPY, 1, 1)]

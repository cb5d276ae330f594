"""What a data directory's metadata and manifest say that it holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kop import formats
from kop.errors import DamageError, NewerFormatError, StorageError
from kop.ledger.catalog import unpack_catalog
from kop.ledger.chain import Chain
from kop.ledger.durable_cursors import unpack_cursor
from kop.ledger.local.files import LedgerFiles
from kop.ledger.local.manifest import ManifestFile
from kop.ledger.local.state import RECORDS, LedgerState
from kop.metadata.keys import CHAINS, CURSORS, TOPICS
from kop.names import TopicName
from kop.offline.damage import Damage, Remedy
from kop.offline.database import Rows, read_rows
from kop.offline.salvage import SalvagingDisk
from kop.partition.snapshots import unpack_snapshot
from kop.records.markers import Marker
from kop.system.disk import Disk

LOCAL_STORE = "/local-store"


@dataclass(slots=True, eq=False)
class StoredPartition:
    topic: TopicName
    topic_id: str
    index: int
    chain: Chain = field(default_factory=Chain)
    witnessed_end: int = 0
    """The log has reached this offset, by the word of the manifest, a snapshot or its start offset."""
    abort_markers: dict[int, Marker] = field(default_factory=dict)
    """By offset, as far as the snapshot knows them."""
    acknowledged_end: int = 0
    """No subscription has acknowledged anything from here on."""

    @property
    def log_name(self) -> str:
        return log_name(self.topic_id, self.index)


class DataDirectory:
    """One moment's view. Whatever cannot be read is left out of it, and is listed in `damage`."""

    def __init__(self, path: Path, disk: Disk | None = None) -> None:
        self.path = path
        self.disk = disk or SalvagingDisk()
        self.database = path / "metadata.db"
        self.files = LedgerFiles(path, self.disk)
        self.manifest = ManifestFile(path, self.disk)
        self.partitions: list[StoredPartition] = []
        self.records: dict[int, LedgerState] = {}
        self.first_journal_file: int | None = None
        self.damage: list[Damage] = []
        self.rows = Rows(dict)
        require_data_directory(path)
        published = self._published_ends()  # First, so that a running broker's cannot be ahead of the metadata.
        with self._noting("The metadata"):
            self.rows = read_rows(self.database)
            self._read_store()
        for name, value in self.rows[TOPICS].items():
            with self._noting(f"The topic record {name!r}"):
                fields = formats.TOPIC.unpack(value, f"{TOPICS}/{name}")
                for index in range(fields["partitions"]):
                    partition = StoredPartition(TopicName(*fields["name"]), fields["id"], index)
                    partition.witnessed_end = published.get((partition.topic_id, index), 0)
                    self._read_partition(partition)
                    self._read_cursors(partition)
        self.partitions.sort(key=lambda partition: (partition.topic, partition.index))

    @property
    def metadata_is_whole(self) -> bool:
        return all(damage.remedy is not Remedy.RESTORE for damage in self.damage)

    def _published_ends(self) -> dict[tuple[str, int], int]:
        if self.manifest.path.exists():
            with self._noting("The manifest", self.manifest.path, Remedy.NONE_NEEDED):
                catalog = unpack_catalog(self.manifest.read().catalog)
                return {(each.topic_id, each.index): each.end_offset for each in catalog}
        return {}

    def _read_store(self) -> None:
        for name, value in self.rows[RECORDS].items():
            with self._noting(f"The record of ledger {name}"):
                self.records[int(name)] = LedgerState.unpack(name, value)
        if checkpoint := self.rows[LOCAL_STORE].get("checkpoint"):
            fields = formats.CHECKPOINT.unpack(checkpoint, f"{LOCAL_STORE}/checkpoint")
            self.first_journal_file = fields["first_journal_file"]
        elif any(self.files.directory.glob("*.ledger")):
            raise DamageError("There are ledgers, but the metadata that describes them is gone.")

    def _read_partition(self, partition: StoredPartition) -> None:
        name = partition.log_name
        if snapshot := self.rows["/snapshots"].get(name):
            with self._noting("A snapshot", remedy=Remedy.NONE_NEEDED):
                offset, producers, transactions, _ = unpack_snapshot(snapshot, f"/snapshots/{name}", max_senders=0)
                for producer_id, _, marker_offset in transactions.aborted_between(0, offset):
                    epoch = producers.by_id[producer_id].epoch if producer_id in producers else 0
                    partition.abort_markers[marker_offset] = Marker(producer_id, epoch, False, 0)
                partition.witnessed_end = max(partition.witnessed_end, offset)
        with self._noting(f"The ledger list of partition {partition.index} of {str(partition.topic)!r}"):
            if chain := self.rows[CHAINS].get(name):
                partition.chain = Chain.unpack(chain, f"{CHAINS}/{name}")
            partition.witnessed_end = max(partition.witnessed_end, partition.chain.start_offset)
            self.partitions.append(partition)

    def _read_cursors(self, partition: StoredPartition) -> None:
        parent = f"{CURSORS}/{partition.log_name}"
        for name, value in self.rows[parent].items():
            try:
                acked, _ = unpack_cursor(value, f"{parent}/{name}")
            except NewerFormatError:
                raise
            except DamageError as error:
                problem = f"{error} Its subscription to {str(partition.topic)!r} waits until it is reset or deleted."
                self.damage.append(Damage(self.database, None, problem, remedy=Remedy.NONE_NEEDED))
            else:
                partition.acknowledged_end = max(partition.acknowledged_end, acked.end)

    @contextmanager
    def _noting(self, what: str, file: Path | None = None, remedy: Remedy = Remedy.RESTORE) -> Iterator[None]:
        try:
            yield
        except NewerFormatError:
            raise
        except (DamageError, KeyError, TypeError, ValueError) as error:
            problem = str(error) if isinstance(error, DamageError) else f"{what} does not have the fields it should."
            self.damage.append(Damage(file or self.database, None, problem, remedy=remedy))


def log_name(topic_id: str, index: int) -> str:
    return f"{topic_id}-{index}"


def is_data_directory(path: Path) -> bool:
    return (path / "metadata.db").exists() or (path / "ledgers").exists()


def require_data_directory(path: Path) -> None:
    if not is_data_directory(path):
        raise StorageError(f"{str(path)!r} is not a kop data directory: name one with --config or --data-directory.")

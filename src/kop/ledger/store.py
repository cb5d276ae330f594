"""The contract of a ledger store.

A ledger is an append-only run of frames (`kop.ledger.frames`) with one writer in its whole life. A position is a byte
count from the start of that run. Any call may raise StorageError, and a write that does has an unknown outcome.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from kop.errors import StorageError

if TYPE_CHECKING:
    from kop.ledger.chain import LedgerInfo


class WriteListener(Protocol):
    """Called on the loop, and never from inside `append`."""

    def confirmed(self, length: int) -> None:
        """The ledger's first `length` bytes are durable, and may be read."""

    def failed(self, error: StorageError) -> None:
        """Nothing more will be confirmed. `LedgerStore.recover` settles where the ledger ends."""


class LedgerWriter(Protocol):
    @property
    def ledger_id(self) -> int: ...

    def append(self, head: bytes, payload: memoryview, payload_checksum: int = -1) -> bytes | None:
        """Queues the entry `head + payload`, whose payload's CRC32C is -1 if it is not known. It keeps no view.

        Returns the frame, unless it has written the entry without making one.
        """

    async def prepare_to_seal(self) -> None:
        """Does the slow part of sealing while appends go on."""

    async def seal(self) -> None:
        """Confirms all that was appended, and ends the ledger there for good."""


class LedgerStore(Protocol):
    async def create(self, owner: str, listener: WriteListener) -> LedgerWriter: ...

    async def recover(self, ledger_id: int) -> int:
        """Fences the ledger's writer, seals it with everything ever confirmed, and returns its length."""

    async def ledgers_of(self, owner: str) -> list[int]: ...

    async def delete(self, ledger_id: int) -> None:
        """A ledger that is already gone is no error."""

    async def read(self, ledger_id: int, position: int, size: int, at_least_one: bool) -> memoryview:
        """Returns the whole, verified frames among `size` confirmed bytes, stopping before any damage.

        With `at_least_one`, the first frame is returned even if it is longer. Raises DamageError if the first frame
        is damaged, and LedgerGoneError if the ledger has been deleted.
        """

    def read_nowait(self, ledger_id: int, position: int, size: int) -> memoryview | None:
        """As `read`, but returns None unless at least one frame can be had without waiting."""

    async def write_index(self, ledger_id: int, index: bytes) -> None:
        """Keeps a ledger's index. It may be lost or come back damaged."""

    async def read_index(self, ledger_id: int) -> bytes | None: ...

    def index_location(self, ledger_id: int) -> str:
        """Where the index is kept, in words for an operator."""

    def has_room(self, size: int, use_reserve: bool) -> bool:
        """Whether `size` more bytes would still leave room for the bookkeeping that frees space."""

    async def publish(self, catalog: bytes | None) -> None:
        """Shows direct readers what they may read. None says that the last catalog is still current."""

    async def close(self, catalog: bytes | None) -> None:
        """Leaves the final catalog for direct readers. Without one they refuse to read until the next start."""


class Tiered(ABC):
    """A store that also reads the copies in S3, which only the logs' chains name."""

    @abstractmethod
    def follow(self, before: "Iterable[LedgerInfo]", after: "Iterable[LedgerInfo]") -> None: ...

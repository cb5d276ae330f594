"""What the local store knows of one ledger, and the part of that which it records in the metadata."""

import asyncio
from dataclasses import dataclass, field
from typing import Self

from kop import formats
from kop.metadata.store import MetadataStore

RECORDS = "/local-store/ledgers"


@dataclass(slots=True, eq=False)
class LedgerState:
    ledger_id: int
    owner: str
    synced_length: int = 0
    """The file is durable this far, and the record says so. What follows is the tail."""
    length: int = 0
    """Confirmed: in the file, and durable there or in the journal."""
    sealed: bool = False
    sync_failed: bool = False
    header_checked: bool = False
    deleted: bool = False
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    def unpack(cls, name: str, value: bytes) -> Self:
        """Raises DamageError."""
        with formats.LEDGER_RECORD.reading(value, f"{RECORDS}/{name}") as fields:
            return cls(int(name), fields["owner"], fields["length"], fields["length"], fields["sealed"])

    async def record(self, metadata: MetadataStore, synced_length: int, *, sealed: bool) -> None:
        await metadata.put(self._key, formats.LEDGER_RECORD.pack(owner=self.owner, length=synced_length, sealed=sealed))
        self.synced_length, self.sealed = synced_length, sealed

    async def delete_record(self, metadata: MetadataStore) -> None:
        await metadata.delete(self._key)

    @property
    def _key(self) -> str:
        return f"{RECORDS}/{self.ledger_id}"

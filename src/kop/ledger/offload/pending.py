"""Records of the objects that may be garbage, so that no crash and no outage leaks one.

A record is stored before an upload begins, and before a chain is stored without a copy that it listed. It never says
that objects are to go: the sweeper asks the stored chain. No object is ever deleted that no record names.
"""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from kop import formats
from kop.ledger.chain import Chain, LedgerInfo
from kop.metadata.store import MetadataStore

PENDING = "/offload-pending"


class Suspect(NamedTuple):
    ledger_id: int
    bucket: str
    prefix: str


@dataclass(frozen=True)
class Pending:
    log_name: str
    epoch: int
    """Of the chain that is about to change. Once the epoch is higher, the change has been made or never will be."""
    written_ms: int
    is_upload: bool
    suspects: tuple[Suspect, ...]

    def pack(self) -> bytes:
        return formats.PENDING_OBJECTS.pack(**vars(self))

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.PENDING_OBJECTS.reading(data, where) as fields:
            return cls(**{**fields, "suspects": tuple(Suspect(*each) for each in fields["suspects"])})


async def record_removals(
    metadata: MetadataStore, log_name: str, chain: Chain, kept: Iterable[LedgerInfo], now_ms: int
) -> None:
    """Comes before the chain is replaced with one of the kept ledgers. It needs neither S3 nor its settings."""
    copies = {each.ledger_id: each.offloaded for each in chain.ledgers if each.offloaded is not None}
    for ledger in kept if copies else ():
        copies.pop(ledger.ledger_id, None)
    if copies:
        suspects = tuple(Suspect(ledger_id, copy.bucket, copy.prefix) for ledger_id, copy in copies.items())
        record = Pending(log_name, chain.epoch, now_ms, False, suspects)
        await metadata.put(f"{PENDING}/{uuid.uuid4().hex}", record.pack())

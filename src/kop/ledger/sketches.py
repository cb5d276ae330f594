"""The newest points of an open ledger's index. A cluster stores them with each snapshot, and the index less often."""

import logging

from kop import formats
from kop.errors import DamageError, NewerFormatError
from kop.ledger.index import LedgerIndex
from kop.metadata.store import MetadataStore

log = logging.getLogger(__name__)


def pack_sketch(ledger_id: int, index: LedgerIndex) -> bytes:
    return formats.INDEX_SKETCH.pack(ledger_id.to_bytes(8) + index.sketch().pack())


async def stored_sketch(metadata: MetadataStore, log_name: str, ledger_id: int, length: int) -> LedgerIndex | None:
    """None unless there is a sound one of that ledger."""
    key = sketch_key(log_name)
    if stored := await metadata.get(key):
        try:
            record = formats.INDEX_SKETCH.unpack(stored.value, key)
            if int.from_bytes(record[:8]) == ledger_id:
                return LedgerIndex.unpack(record[8:], length, key)
        except NewerFormatError:
            raise
        except DamageError as error:
            log.warning("%s It is rebuilt from the entries.", error)
    return None


def sketch_key(log_name: str) -> str:
    return f"/index-sketches/{log_name}"

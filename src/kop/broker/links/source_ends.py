"""Where a link's source was last known to end, for a failover after a restart or a change of the leading broker."""

from collections.abc import Mapping
from typing import NamedTuple

from kop import formats
from kop.metadata.store import MetadataStore


class SourceEnds(NamedTuple):
    heard_ms: int | None
    ends: Mapping[tuple[str, int], int]
    """By a mirror's id in hex, and a partition."""


class StoredEnds:
    def __init__(self, metadata: MetadataStore) -> None:
        self._metadata = metadata

    async def load(self, link: str) -> SourceEnds:
        if (stored := await self._metadata.get(_key(link))) is None:
            return SourceEnds(None, {})
        with formats.SOURCE_ENDS.reading(stored.value, _key(link)) as fields:
            return SourceEnds(fields["heard_ms"], {(topic_id, index): end for topic_id, index, end in fields["ends"]})

    async def save(self, link: str, known: SourceEnds) -> None:
        rows = [(*key, end) for key, end in known.ends.items()]
        await self._metadata.put(_key(link), formats.SOURCE_ENDS.pack(heard_ms=known.heard_ms, ends=rows))

    async def delete(self, link: str) -> None:
        await self._metadata.delete(_key(link))


def _key(link: str) -> str:
    return f"/link-ends/{link}"

"""A link: where it copies from, what it copies, and how far it is on its way to promotion."""

import re
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from kop import formats
from kop.broker.links.source import Source
from kop.errors import InvalidArgumentError
from kop.names import Namespace

MAX_PATTERNS = 100
MAX_PATTERN_LENGTH = 1000
SYNC_INTERVALS_MS = range(100, 3_600_001)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_MAX_PATTERN_MEMORY = 256 * 1024


class LinkState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    """It changes nothing, and only watches its lag."""
    ENDED = "ended"
    """All its topics have been promoted or failed over, and it leaves the source alone."""


@dataclass(frozen=True)
class Selection:
    """The names that match the whole of an allowed pattern, and of no denied one."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def __contains__(self, name: str) -> bool:
        allow, deny = self._compiled
        text = name.encode()
        return any(each.fullmatch(text) for each in allow) and not any(each.fullmatch(text) for each in deny)

    def check(self) -> None:
        if len(self.allow) + len(self.deny) > MAX_PATTERNS:
            raise InvalidArgumentError(f"A link may have {MAX_PATTERNS} patterns for topics, and as many for groups.")
        for pattern in (*self.allow, *self.deny):
            _compile(pattern)

    @cached_property
    def _compiled(self) -> tuple[list[Any], list[Any]]:
        return list(map(_compile, self.allow)), list(map(_compile, self.deny))


@dataclass(frozen=True)
class Link:
    name: str
    namespace: Namespace
    source: Source
    topics: Selection
    groups: Selection = Selection((".*",))
    sync_interval_ms: int = 5000
    state: LinkState = LinkState.ACTIVE
    released: frozenset[str] = frozenset()
    """The ids, in hex, of the topics that it has let go of. One that is still a mirror has yet to be made writable."""

    def check(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InvalidArgumentError(
                "A link's name has 1 to 100 ASCII letters, digits, '.', '_' and '-', and starts with a letter or digit."
            )
        if not self.topics.allow:
            raise InvalidArgumentError("A link needs at least one pattern of topics to copy.")
        self.topics.check()
        self.groups.check()

    def pack(self) -> bytes:
        return formats.LINK.pack(**asdict(self) | {"released": sorted(self.released)})

    @classmethod
    def unpack(cls, data: bytes, where: str) -> Self:
        """Raises DamageError."""
        with formats.LINK.reading(data, where) as fields:
            topics, groups = (
                Selection(tuple(fields[key]["allow"]), tuple(fields[key]["deny"])) for key in ("topics", "groups")
            )
            return cls(
                fields["name"],
                Namespace(*fields["namespace"]),
                Source(**fields["source"]),
                topics,
                groups,
                fields["sync_interval_ms"],
                LinkState(fields["state"]),
                frozenset(fields["released"]),
            )


def _compile(pattern: str) -> Any:
    """The names are the source's to choose, so matching must not backtrack."""
    import re2

    options = re2.Options()
    options.max_mem, options.log_errors, options.never_capture = _MAX_PATTERN_MEMORY, False, True
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise InvalidArgumentError(f"A pattern may have {MAX_PATTERN_LENGTH} characters.")
    try:
        return re2.compile(pattern.encode(), options)
    except (re2.error, UnicodeError):
        raise InvalidArgumentError(f"{pattern!r} is not a regular expression in RE2's syntax.") from None

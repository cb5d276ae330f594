"""Limits that hold for the whole broker, across its shards."""

import logging

log = logging.getLogger(__name__)


class Quota:
    def __init__(self, limit: int, description: str) -> None:
        self.limit = limit
        self.description = description
        self.used = 0
        self.reported = False


class Share:
    """One machine's part of a quota. A replay may take it past the limit, since what is stored is never dropped."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._used = 0

    def has_room(self, amount: int) -> bool:
        quota = self._quota
        if amount <= 0 or quota.used + amount <= quota.limit:
            return True
        if not quota.reported:
            quota.reported = True
            log.warning("The broker has reached %s, and refuses requests that would pass it.", quota.description)
        return False

    def add(self, amount: int) -> None:
        self._used += amount
        self._quota.used += amount

    def give_back(self) -> None:
        self.add(-self._used)

"""Real SQLite in memory. A commit is atomic and durable, but a crash or an error can come on either side of it."""

import sqlite3


class SimulatedConnection:
    """`database` is a connection that outlives every process, as the file would."""

    def __init__(self, database, faults):
        self._database = database
        self._faults = faults
        self._changes_at_begin = 0

    def execute(self, statement, parameters=()):
        if statement == "COMMIT":
            return self._commit()
        if statement == "BEGIN":
            self._changes_at_begin = self._database.total_changes
        return self._database.execute(statement, parameters)

    def close(self):
        if not self._faults.has_crashed:
            self._database.rollback()

    def _commit(self):
        faults = self._faults
        changes = self._database.total_changes - self._changes_at_begin
        faults.step(f"commit {changes} changes")
        if changes and faults.refuses_room():
            raise sqlite3.OperationalError("database or disk is full")
        if faults.strikes("before-commit"):
            raise sqlite3.OperationalError("disk I/O error")
        cursor = self._database.execute("COMMIT")
        faults.step("committed")
        if faults.strikes("after-commit"):
            raise sqlite3.OperationalError("disk I/O error")
        return cursor

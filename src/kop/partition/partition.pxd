cimport cython

from kop.ledger.context cimport LedgerContext
from kop.ledger.cursor cimport Cursors
from kop.ledger.managed cimport ManagedLedger
from kop.partition.snapshots cimport PartitionState
from kop.records.batch cimport BatchHeader, place_batch
from kop.records.validation cimport ValidBatch

cdef int TRANSACTIONAL


@cython.final
cdef class Partition:
    cdef readonly object label, loading, error, policy, batch_rules
    cdef readonly long long quick_inflate_limit
    cdef readonly set watchers
    cdef object _log_name, _has_room, _on_change, _first_attempts, _interruptions, _reported, _loader
    cdef object _has_lease
    cdef LedgerContext _context
    cdef Cursors _cursors
    cdef PartitionState _state
    cdef public long long bytes_in, records_in, bytes_out, records_out
    cdef tuple _writable
    cdef readonly bint is_owned
    cdef bint _converts, _uses_reserve

    cpdef check_owned(self)

    cpdef Cursors readable(self)

    @cython.locals(managed=ManagedLedger)
    cpdef Py_ssize_t readable_end(self, bint committed_only) except -1

    cpdef bint ends_at(self, long long offset, bint committed_only) except -1

    @cython.locals(header=BatchHeader, managed=ManagedLedger, state=PartitionState, size=cython.longlong)
    cpdef append(self, ValidBatch valid, now_ms=*)

    @cython.locals(base_offset=cython.longlong)
    cdef _append(self, ManagedLedger managed, PartitionState state, ValidBatch valid, marker, long long now_ms)

    cdef _appended(
        self, ManagedLedger managed, PartitionState state, BatchHeader header, marker, long long base_offset,
        long long now_ms,
    )

    @cython.locals(managed=ManagedLedger)
    cpdef when_durable(self, waiter)

    cdef _changed(self, size)

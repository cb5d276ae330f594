cimport cython

from kop.ledger.context cimport LedgerContext
from kop.ledger.entry cimport EntryHeads
from kop.ledger.open_ledger cimport OpenLedger
from kop.ledger.waiters cimport Waiters
from kop.records.batch cimport BatchHeader
from kop.records.validation cimport ValidBatch


@cython.final
cdef class ManagedLedger:
    cdef readonly object name, chain, error
    cdef readonly LedgerContext context
    cdef public object listener
    cdef readonly long long epoch, start_offset, end_offset, next_offset
    cdef readonly OpenLedger open_ledger
    cdef OpenLedger _writable
    cdef EntryHeads _entry_heads
    cdef object _rollover, _version, _is_ours, _backlog, _changing_chain
    cdef Waiters _waiters
    cdef long long _unconfirmed_bytes
    cdef bint _rolling

    @cython.locals(header=BatchHeader, head=bytes, span=cython.longlong)
    cpdef append_batch(self, ValidBatch valid, long long now_ms)

    @cython.locals(offset=cython.longlong, ledger=OpenLedger)
    cdef _append_entry(
        self, bytes head, payload, long long checksum, long long span, long long timestamp, long long now_ms
    )

    cpdef when_durable(self, waiter)

    @cython.locals(ledger=OpenLedger, size=cython.longlong)
    cpdef confirmed(self, long long length)

    cdef _check_is_ours(self)

    cdef _count_unconfirmed(self, long long size)

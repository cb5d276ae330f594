cimport cython

from kop.partition.producers cimport Producers
from kop.records.batch cimport BatchHeader

cdef int TRANSACTIONAL
cdef long long _ENTRY_COST


@cython.final
cdef class PartitionState:
    cdef readonly Producers producers
    cdef readonly object transactions, senders
    cdef long long _bytes_since_snapshot, _unreported_cost, _least_cost
    cdef object _managed, _budget, _snapshot_offset, _snapshot_version, _saved_offset, _saved_ms, _saving

    cpdef apply(self, BatchHeader header, marker, long long offset, long long now_ms)

    cpdef bint count_bytes(self, long long size) except -1

cimport cython

from kop.records.batch cimport BatchHeader

cdef long long _SEQUENCES, _REMEMBERED_BATCHES


@cython.final
cdef class Producer:
    cdef public long long epoch, last_write_ms, last_timestamp, coordinator_epoch, last_marker_offset
    cdef public list batches

    @cython.locals(first_sequence=cython.longlong, last_offset_delta=cython.longlong)
    cpdef long long last_sequence(self)


@cython.final
cdef class Producers:
    cdef readonly object by_id
    cdef public object spared
    cdef Producer _latest
    cdef long long _latest_id

    cpdef Producer find(self, long long producer_id)

    @cython.locals(producer=Producer, sequence=cython.longlong, expected=cython.longlong, is_same_epoch=bint)
    cpdef check(self, BatchHeader header)

    @cython.locals(producer=Producer)
    cpdef Producer record(self, BatchHeader header, long long base_offset, long long now_ms)

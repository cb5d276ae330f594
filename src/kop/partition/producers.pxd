cimport cython

from kop.records.batch cimport BatchHeader


@cython.final
cdef class Producer:
    cdef public long long epoch, last_write_ms, last_timestamp, coordinator_epoch, last_marker_offset
    cdef public list batches

    cpdef last_sequence(self)


@cython.final
cdef class Producers:
    cdef readonly object by_id

    @cython.locals(producer=Producer, sequence=cython.longlong, expected=cython.longlong, is_same_epoch=bint)
    cpdef check(self, BatchHeader header)

    @cython.locals(producer=Producer)
    cpdef Producer record(self, BatchHeader header, base_offset, now_ms)

cimport cython

from kop.records.batch cimport BatchHeader


@cython.final
cdef class _Producer:
    cdef public long long epoch, last_write_ms
    cdef public list batches


@cython.final
cdef class Producers:
    cdef object _producers

    @cython.locals(producer=_Producer, sequence=cython.longlong, expected=cython.longlong)
    cpdef check(self, BatchHeader header)

    @cython.locals(producer=_Producer)
    cpdef record(self, BatchHeader header, base_offset, now_ms)

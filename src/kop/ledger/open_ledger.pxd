cimport cython

from kop.ledger.tail_cache cimport TailCache

cdef int FRAME_HEADER_SIZE


@cython.final
cdef class _Mark:
    cdef long long length, end_offset, max_timestamp, append_ms


@cython.final
cdef class OpenLedger:
    cdef readonly object writer, info, index
    cdef readonly TailCache tail
    cdef readonly long long end_offset, confirmed_length
    cdef object _write
    cdef list _unconfirmed
    cdef long long _created_ms, _length, _entries, _max_timestamp, _max_entries, _next_point_at
    cdef double _max_bytes, _max_age_ms, _min_age_ms
    cdef bint _full

    @cython.locals(position=cython.longlong, frame=bytes, mark=_Mark)
    cpdef append(
        self, bytes head, payload, long long checksum, long long offset, long long span, long long timestamp,
        long long now_ms,
    )

    @cython.locals(before=cython.longlong, count=Py_ssize_t, mark=_Mark)
    cpdef Py_ssize_t confirm(self, long long length) except? -1

    @cython.locals(age_ms=cython.longlong)
    cpdef bint is_full(self, long long now_ms) except -1

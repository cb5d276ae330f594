cimport cython

from kop.ledger.entry cimport EntryScanner


@cython.final
cdef class IndexBuilder:
    cdef readonly object index
    cdef readonly long long end_offset, position, max_timestamp, last_append_ms

    @cython.locals(entries=EntryScanner)
    cpdef add_frames(self, frames)

cimport cython
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.string cimport memcpy

from kop.records.batch cimport BatchHeader, RecordScanner, read_header
from kop.records.reader cimport Reader

cdef long long _MAX_TIMESTAMP_MS


cpdef inline bytearray uncleared(Py_ssize_t size):
    return PyByteArray_FromStringAndSize(NULL, size)


# An assignment of slices costs several times more than the rest of a small record does.
cpdef inline int copy_bytes(
    unsigned char[::1] target, Py_ssize_t at, const unsigned char[::1] source, Py_ssize_t start, Py_ssize_t size
) except -1:
    if not (0 <= size and 0 <= at <= target.shape[0] - size and 0 <= start <= source.shape[0] - size):
        raise IndexError("a copy does not fit its buffers")
    if size:
        memcpy(&target[at], &source[start], size)
    return 0


@cython.final
cdef class _BinaryBuilder:
    cdef object allocate, validity_view, bounds_view, data_view
    cdef unsigned char[::1] validity, data
    cdef int[::1] bounds

    @cython.locals(used=Py_ssize_t)
    cdef inline Py_ssize_t put(self, Py_ssize_t row, Reader source, Py_ssize_t start, Py_ssize_t size) except -1

    cdef make_room(self, Py_ssize_t rows, Py_ssize_t max_rows)

    cdef column(self, Py_ssize_t rows)

    cdef _allocate_rows(self, Py_ssize_t max_rows)

    cdef _grow(self, Py_ssize_t used, Py_ssize_t capacity)


@cython.final
cdef class _HeaderBuilder:
    cdef object validity_view, bounds_view
    cdef unsigned char[::1] validity
    cdef int[::1] bounds
    cdef Py_ssize_t room
    cdef _BinaryBuilder keys, values

    @cython.locals(count=Py_ssize_t, size=Py_ssize_t)
    cdef Py_ssize_t put(self, Py_ssize_t row, RecordScanner records) except -1

    @cython.locals(count=Py_ssize_t)
    cdef column(self, Py_ssize_t rows)


@cython.final
cdef class ColumnBuilder:
    cdef object allocate, offsets_view, timestamps_view, types_view
    cdef long long start_offset, end_offset
    cdef Py_ssize_t run_size, row_size, size
    cdef readonly Py_ssize_t rows
    cdef bint with_headers
    cdef _BinaryBuilder keys, values
    cdef long long[::1] offsets, timestamps
    cdef int[::1] types
    cdef _HeaderBuilder headers
    cdef RecordScanner records

    @cython.locals(header=BatchHeader)
    cpdef begin(self, batch)

    @cython.locals(records=RecordScanner, offset=cython.longlong)
    cpdef bint fill(self) except -1

    @cython.locals(rows=Py_ssize_t)
    cpdef take(self)

    cdef _start_run(self)

    @cython.locals(row=Py_ssize_t)
    cdef inline int _add_row(self, RecordScanner records, long long offset) except -1

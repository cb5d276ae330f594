cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcpy

from kop.records.checksums cimport extended, shifted, short_checksum
from kop.records.reader cimport Reader


cpdef inline bytes joined(unsigned int first, unsigned int second, bytes head, payload):
    cdef Py_buffer source
    cdef int index
    PyObject_GetBuffer(payload, &source, PyBUF_SIMPLE)
    try:
        whole = PyBytes_FromStringAndSize(NULL, 8 + len(head) + source.len)
        for index in range(4):
            PyBytes_AS_STRING(whole)[index] = <char>(first >> (24 - 8 * index))
            PyBytes_AS_STRING(whole)[4 + index] = <char>(second >> (24 - 8 * index))
        memcpy(PyBytes_AS_STRING(whole) + 8, PyBytes_AS_STRING(head), len(head))
        memcpy(PyBytes_AS_STRING(whole) + 8 + len(head), source.buf, source.len)
        return whole
    finally:
        PyBuffer_Release(&source)


cdef long long _seed(long long ledger_id, long long position) noexcept

@cython.locals(checksum=cython.uint)
cpdef bytes make_frame(long long ledger_id, long long position, bytes head, payload, long long payload_checksum=*)

@cython.locals(checksum=cython.uint)
cpdef bytes frame_start(long long ledger_id, long long position, bytes head, payload, long long payload_checksum)

cdef Py_ssize_t _frame_checksum(
    long long ledger_id, long long position, bytes head, payload, long long payload_checksum
) except -1

@cython.locals(reader=Reader, whole=Py_ssize_t, size=Py_ssize_t, checksum=cython.uint, expected=cython.uint)
cpdef Py_ssize_t verified_size(frames, long long ledger_id, long long position) except -1

cdef _size_before_damage(Reader reader, long long ledger_id, long long position)

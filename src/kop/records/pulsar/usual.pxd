cimport cython

from kop.records.pulsar.output cimport Output, sized, varint_size
from kop.records.reader cimport Reader

cdef int _KEY, _PAYLOAD_SIZE, _EVENT_TIME, _SEQUENCE_ID, _MAX_VARINT_BITS


@cython.final
cdef class UsualMessage:
    cdef Py_ssize_t key_start, key_size, value_start, value_size
    cdef long long event_time

    @cython.locals(fields_end=Py_ssize_t, key=int, value=cython.longlong, shift=int, byte=cython.longlong)
    cdef bint read(self, Reader source, Py_ssize_t at, Py_ssize_t end) except -1

    @cython.locals(deltas_size=Py_ssize_t)
    cdef int put_record(self, Output out, Reader source, long long timestamp_delta, long long offset_delta) except -1

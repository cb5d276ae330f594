cimport cython

cdef Py_ssize_t _SMALLEST_BUFFER, _BUSY_BUFFER, _STREAMING_BUFFER


@cython.final
cdef class Inbox:
    cdef object _framing, _places, _buffer
    cdef const unsigned char[::1] _data
    cdef long long _max_request_size, _max_frame_size, _min_frame_size
    cdef Py_ssize_t _start, _end, _awaited
    cdef bint _was_filled, _has_place

    @cython.locals(held=Py_ssize_t, capacity=Py_ssize_t)
    cpdef space(self, bint frame_in_use)

    cpdef received(self, Py_ssize_t size)

    @cython.locals(start=Py_ssize_t, size=cython.longlong, at=Py_ssize_t)
    cpdef next_frame(self)

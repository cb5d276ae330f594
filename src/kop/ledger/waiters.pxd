cimport cython


@cython.final
cdef class Waiters:
    cdef list _end_offsets, _waiters
    cdef Py_ssize_t _called

    cpdef add(self, long long end_offset, waiter)

    @cython.locals(awaited=cython.longlong)
    cpdef settle(self, long long end_offset, error)

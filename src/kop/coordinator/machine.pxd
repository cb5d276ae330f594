cimport cython


@cython.final
cdef class Step:
    cdef readonly object now_ms
    cdef readonly list records, replies, effects
    cdef readonly dict timers
    cdef public object producer, marker

    cpdef write(self, key, value)

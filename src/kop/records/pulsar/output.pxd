cimport cython

from kop.records.columns cimport copy_bytes, uncleared
from kop.records.reader cimport Reader

cdef int _MAX_FIRST_CAPACITY, _TURN, _LONGEST_VARINT


@cython.final
cdef class Output:
    cdef readonly object view
    cdef unsigned char[::1] data
    cdef public Py_ssize_t size
    cdef Py_ssize_t _free_until

    @cython.locals(at=Py_ssize_t)
    cdef inline Py_ssize_t reserve(self, Py_ssize_t size) except -1

    @cython.locals(at=Py_ssize_t)
    cdef int byte(self, unsigned char value) except -1

    cdef int integer(self, long long value, int size) except -1

    @cython.locals(index=int)
    cdef int integer_at(self, Py_ssize_t at, long long value, int size) except -1

    @cython.locals(at=Py_ssize_t)
    cdef inline int uvarint(self, unsigned long long value) except -1

    cdef int varint(self, long long value) except -1

    cdef int field(self, unsigned long long key, unsigned long long value) except -1

    @cython.locals(at=Py_ssize_t)
    cdef int copy(self, Reader source, Py_ssize_t start, Py_ssize_t size) except -1

    @cython.locals(at=Py_ssize_t, index=Py_ssize_t)
    cdef int raw(self, bytes data) except -1

    cdef written(self, Py_ssize_t start)

    cdef int _make_room(self, Py_ssize_t size) except -1

    cdef _allocate(self, Py_ssize_t capacity)


@cython.locals(size=int)
cpdef int uvarint_size(unsigned long long value) noexcept

cpdef int varint_size(long long value) noexcept

cpdef long long sized(long long size) noexcept

@cython.locals(magnitude=cython.ulonglong)
cdef unsigned long long _zigzag(long long value) noexcept

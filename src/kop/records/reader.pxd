cimport cython


@cython.final
cdef class Reader:
    cdef readonly object view
    cdef const unsigned char[::1] data
    cdef public Py_ssize_t position
    cdef public Py_ssize_t end

    @cython.locals(start=Py_ssize_t)
    cpdef Py_ssize_t skip(self, long long size) except -1

    @cython.locals(start=Py_ssize_t)
    cpdef take(self, long long size)

    @cython.locals(at=Py_ssize_t)
    cpdef int uint8(self) except -1

    @cython.locals(value=int)
    cpdef int int8(self) except? -1

    @cython.locals(value=int)
    cpdef int int16(self) except? -1

    @cython.locals(value=cython.longlong, _=int)
    cpdef long long uint32(self)

    @cython.locals(value=cython.longlong)
    cpdef long long int32(self)

    @cython.locals(value=cython.longlong)
    cpdef long long int64(self)

    @cython.locals(value=cython.ulonglong, byte=cython.ulonglong, group=int)
    cpdef unsigned long long uvarlong(self)

    @cython.locals(value=cython.ulonglong, start=Py_ssize_t)
    cpdef long long uvarint(self)

    @cython.locals(value=cython.longlong)
    cpdef long long varint(self)

    @cython.locals(value=cython.ulonglong, half=cython.longlong)
    cpdef long long varlong(self)


cpdef void put_uvarint(bytearray out, unsigned long long value) except *

@cython.locals(magnitude=cython.ulonglong)
cpdef void put_varint(bytearray out, long long value) except *

@cython.locals(index=int)
cpdef void put_int(bytearray out, long long value, int size) except *

cimport cython

# Py_ssize_t stands for a 64-bit integer in results, because Cython cannot give `long long` an error value.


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
    cpdef Py_ssize_t uint32(self) except? -99

    @cython.locals(value=cython.longlong)
    cpdef Py_ssize_t int32(self) except? -99

    @cython.locals(value=cython.longlong)
    cpdef Py_ssize_t int64(self) except? -99

    @cython.locals(value=cython.ulonglong, byte=cython.ulonglong, group=int)
    cpdef unsigned long long uvarlong(self)

    @cython.locals(value=cython.ulonglong, start=Py_ssize_t)
    cpdef Py_ssize_t uvarint(self) except? -99

    @cython.locals(value=cython.longlong)
    cpdef Py_ssize_t varint(self) except? -99

    @cython.locals(value=cython.ulonglong, half=cython.longlong)
    cpdef Py_ssize_t varlong(self) except? -99


cpdef put_uvarint(bytearray out, unsigned long long value)

@cython.locals(magnitude=cython.ulonglong)
cpdef put_varint(bytearray out, long long value)

@cython.locals(index=int)
cpdef put_int(bytearray out, long long value, int size)

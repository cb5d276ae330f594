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

    @cython.locals(at=Py_ssize_t, value=int)
    cpdef int int16(self) except? -1

    @cython.locals(at=Py_ssize_t, value=cython.longlong)
    cpdef Py_ssize_t uint32(self) except? -99

    @cython.locals(value=cython.longlong, sign=cython.longlong)
    cpdef Py_ssize_t int32(self) except? -99

    @cython.locals(value=cython.longlong)
    cpdef Py_ssize_t int64(self) except? -99

    @cython.locals(value=cython.ulonglong, byte=cython.ulonglong, group=Py_ssize_t, start=Py_ssize_t)
    cpdef unsigned long long uvarlong(self)

    @cython.locals(value=cython.ulonglong, start=Py_ssize_t)
    cpdef Py_ssize_t uvarint(self) except? -99

    @cython.locals(value=cython.longlong)
    cpdef Py_ssize_t varint(self) except? -99

    @cython.locals(value=cython.ulonglong, half=cython.longlong)
    cpdef Py_ssize_t varlong(self) except? -99


@cython.final
cdef class Writer:
    cdef readonly bytearray buffer
    cdef public Py_ssize_t size

    cpdef integer(self, long long value, int size)

    @cython.locals(index=int)
    cpdef integer_at(self, Py_ssize_t at, long long value, int size)

    @cython.locals(at=Py_ssize_t)
    cpdef uvarint(self, unsigned long long value)

    @cython.locals(at=Py_ssize_t, index=Py_ssize_t)
    cpdef raw(self, bytes data)

    @cython.locals(at=Py_ssize_t)
    cpdef Py_ssize_t reserve(self, Py_ssize_t size) except -1

    @cython.locals(memory="char *")
    cpdef bytes copy(self, Py_ssize_t start)

    cpdef bytes take(self)


cpdef put_uvarint(bytearray out, unsigned long long value)

@cython.locals(magnitude=cython.ulonglong)
cpdef put_varint(bytearray out, long long value)

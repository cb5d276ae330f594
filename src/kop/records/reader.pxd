cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcpy

# Py_ssize_t stands for a 64-bit integer in results, because Cython cannot give `long long` an error value.


cpdef inline void put_bytes(unsigned char *memory, Py_ssize_t at, const char *data, Py_ssize_t size) noexcept:
    memcpy(memory + at, data, size)


cpdef inline bytes bytes_between(unsigned char *memory, Py_ssize_t start, Py_ssize_t end):
    return PyBytes_FromStringAndSize(<char *>memory + start, end - start)


@cython.final
cdef class Reader:
    cdef readonly object view
    cdef const unsigned char[::1] data
    cdef public Py_ssize_t position
    cdef public Py_ssize_t end

    cpdef Py_ssize_t skip(self, long long size) except -1

    @cython.locals(start=Py_ssize_t)
    cdef inline Py_ssize_t _skip(self, long long size) except -1

    cdef int _refuse(self, long long size) except -1

    @cython.locals(start=Py_ssize_t)
    cpdef take(self, long long size)

    @cython.locals(at=Py_ssize_t)
    cpdef int uint8(self) except -1

    @cython.locals(value=int)
    cpdef int int8(self) except? -1

    @cython.locals(at=Py_ssize_t, value=int)
    cpdef int int16(self) except? -1

    cpdef Py_ssize_t uint32(self) except -1

    cpdef Py_ssize_t int32(self) except? -99

    @cython.locals(at=Py_ssize_t)
    cpdef Py_ssize_t int64(self) except? -99

    @cython.locals(value=cython.longlong)
    cdef inline Py_ssize_t _uint32_at(self, Py_ssize_t at) except -1

    @cython.locals(value=cython.longlong)
    cdef inline Py_ssize_t _int32_at(self, Py_ssize_t at) except? -99

    @cython.locals(value=cython.ulonglong, byte=cython.ulonglong, group=Py_ssize_t, start=Py_ssize_t)
    cpdef unsigned long long uvarlong(self)

    @cython.locals(value=cython.ulonglong, start=Py_ssize_t)
    cpdef Py_ssize_t uvarint(self) except? -99

    @cython.locals(value=cython.longlong)
    cpdef Py_ssize_t varint(self) except? -99

    @cython.locals(value=cython.ulonglong, half=cython.longlong)
    cpdef Py_ssize_t varlong(self) except? -99


@cython.final
@cython.no_gc
cdef class Writer:
    cdef bytearray _buffer
    cdef unsigned char *_memory
    cdef Py_ssize_t _capacity
    cdef public Py_ssize_t size

    cpdef integer(self, long long value, int size)

    cpdef integer_at(self, Py_ssize_t at, long long value, int size)

    @cython.locals(at=Py_ssize_t, memory="unsigned char *")
    cpdef uvarint(self, unsigned long long value)

    @cython.locals(at=Py_ssize_t, size=Py_ssize_t)
    cpdef raw(self, bytes data)

    cpdef Py_ssize_t reserve(self, Py_ssize_t size) except -1

    @cython.locals(at=Py_ssize_t)
    cdef inline Py_ssize_t _reserve(self, Py_ssize_t size) except -1

    cdef int _grow(self, Py_ssize_t size) except -1

    cdef int _use(self, bytearray buffer) except -1

    @cython.locals(memory="unsigned char *")
    cdef inline void _put(self, Py_ssize_t at, long long value, int size) noexcept

    @cython.locals(end=Py_ssize_t)
    cpdef bytes copy(self, Py_ssize_t start)

    cpdef bytes take(self)


cpdef put_uvarint(bytearray out, unsigned long long value)

@cython.locals(magnitude=cython.ulonglong)
cpdef put_varint(bytearray out, long long value)

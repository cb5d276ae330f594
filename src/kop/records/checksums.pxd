cimport cython

cdef unsigned int _POLYNOMIAL, _ALL_BITS
cdef unsigned long long _FOURTH_BITS
cdef unsigned int[1024] _STEPS
cdef unsigned int[4096] _SHORT_SHIFTS
cdef unsigned int[32] _LONG_SHIFTS

@cython.locals(power=int)
cpdef unsigned int shifted(unsigned int checksum, size_t size) noexcept

@cython.locals(index=int)
cpdef unsigned int extended(unsigned int checksum, long long value, int size) noexcept

@cython.locals(memory="const unsigned char *", size=Py_ssize_t, at=Py_ssize_t, word=cython.uint)
cpdef unsigned int short_checksum(bytes data, unsigned int checksum) except? 0

cdef inline unsigned int _after_four_bytes(unsigned int word) noexcept

@cython.locals(
    a0=cython.ulonglong, a1=cython.ulonglong, a2=cython.ulonglong, a3=cython.ulonglong, product=cython.ulonglong,
    b0=cython.ulonglong, b1=cython.ulonglong, b2=cython.ulonglong, b3=cython.ulonglong,
    m0=cython.ulonglong, m1=cython.ulonglong, m2=cython.ulonglong, m3=cython.ulonglong,
)
cdef unsigned int _multiply(unsigned long long left, unsigned long long right) noexcept

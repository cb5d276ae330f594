cimport cython


@cython.final
cdef class FilePool:
    cdef object _files, _disk, _open
    cdef Py_ssize_t _capacity

    cpdef get(self, ledger_id)

cimport cython

from kop.records.reader cimport Reader

cdef long long _seed(long long ledger_id, long long position)

cpdef bytes make_frame(long long ledger_id, long long position, bytes head, payload)

@cython.locals(reader=Reader, verified=Py_ssize_t, size=cython.longlong, checksum=cython.longlong)
cpdef Py_ssize_t verified_size(frames, long long ledger_id, long long position) except -1

cimport cython

from kop.records.checksums cimport extended, shifted
from kop.records.reader cimport Reader

cdef long long _seed(long long ledger_id, long long position)

cpdef bytes make_frame(long long ledger_id, long long position, bytes head, payload, long long payload_checksum=*)

@cython.locals(reader=Reader, whole=Py_ssize_t, size=Py_ssize_t, checksum=cython.uint, expected=cython.uint)
cpdef Py_ssize_t verified_size(frames, long long ledger_id, long long position) except -1

cdef _size_before_damage(Reader reader, long long ledger_id, long long position)

cimport cython

from kop.records.batch cimport BatchHeader, RecordScanner
from kop.records.reader cimport put_varint
from kop.records.validation cimport ValidBatch


@cython.locals(header=BatchHeader, encoded=bytearray, body=bytearray, offset_delta=Py_ssize_t)
cpdef ValidBatch build_batch(records, attributes=*, producer=*)

cdef _put_field(bytearray out, field)

cdef _field(RecordScanner scanner, Py_ssize_t start, Py_ssize_t size)

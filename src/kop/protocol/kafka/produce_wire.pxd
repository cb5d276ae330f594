cimport cython

from kop.protocol.kafka.wire cimport WireReader, WireWriter
from kop.records.reader cimport Reader


@cython.final
@cython.no_gc
cdef class PartitionWrite:
    cdef public Reader source
    cdef readonly Py_ssize_t start, size
    cdef public long long index, error_code, base_offset, log_append_time_ms, log_start_offset
    cdef public object error_message, record_errors, leader

    cdef _read(self, WireReader wire)


@cython.final
cdef class ProduceRequest:
    cdef readonly int version, acks
    cdef readonly bint flexible
    cdef readonly object transactional_id
    cdef readonly list topics

    @cython.locals(reader=Reader, writes=list, _topic=Py_ssize_t, _partition=Py_ssize_t)
    cdef _read(self, WireReader wire)

    @cython.locals(out=WireWriter, writes=list, leaders=list, write=PartitionWrite)
    cpdef bytes encode_response(self, long long throttle_ms=*)

cimport cython

from kop.protocol.kafka.wire cimport WireReader, WireWriter
from kop.records.reader cimport Reader


@cython.final
@cython.no_gc
cdef class PartitionRead:
    cdef public object topic
    cdef public long long index, current_leader_epoch, offset, last_fetched_epoch, max_bytes
    cdef public long long reported_high_watermark, reported_log_start_offset


@cython.final
@cython.no_gc
cdef class PartitionResult:
    cdef readonly PartitionRead read
    cdef public long long error_code, high_watermark, stable_offset, log_start_offset, size
    cdef public object diverging_epoch, aborted, leader, batches


@cython.final
cdef class FetchRequest:
    cdef readonly int version, isolation_level
    cdef readonly bint flexible
    cdef readonly long long max_wait_ms, min_bytes, max_bytes, session_id, session_epoch
    cdef readonly list reads, forgotten

    @cython.locals(reader=Reader, _topic=cython.longlong, _partition=cython.longlong)
    cdef _read(self, WireReader wire)

    @cython.locals(reader=Reader, read=PartitionRead)
    cdef _read_partition(self, WireReader wire, topic)

    @cython.locals(out=WireWriter, buffers=list, topics=list, run=list, leaders=list, result=PartitionResult)
    cpdef list encode_response(self, long long error_code, long long session_id, list results, long long throttle_ms=*)

    cdef _write_partition(self, WireWriter out, PartitionResult result, list buffers)


@cython.locals(runs=list, result=PartitionResult)
cdef list _runs_of_one_topic(list results)

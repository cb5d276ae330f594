cimport cython

from kop.histogram cimport Histogram
from kop.partition.partition cimport Partition
from kop.protocol.kafka.produce_wire cimport PartitionWrite, ProduceRequest
from kop.protocol.kafka.topic_access cimport TopicAccess
from kop.records.batch cimport BatchHeader
from kop.records.reader cimport Reader
from kop.records.validation cimport ValidBatch, validate_batch, validate_part

cdef int LOG_APPEND_TIME, TRANSACTIONAL
cdef long long MAX_ITEMS, _BYTES_PER_ITEM, _FIRST_VERSION_WITH_ZSTD, _BYTES_PER_TURN, _BYTES_PER_BATCH


@cython.final
cdef class ProduceExchange:
    cdef readonly bint writes
    cdef readonly long long weight
    cdef ProduceRequest _request
    cdef object _peer, _context, _metrics, _enrolments, _enrolling, _sizes, _failure, _validating
    cdef Py_ssize_t _topic_at, _write_at
    cdef long long _throttle_ms, _unsettled
    cdef double _stage_began
    cdef bint _waiting

    @cython.locals(
        request=ProduceRequest, work=cython.longlong, writes=list, write=PartitionWrite, access=TopicAccess,
        partition=Partition, valid=ValidBatch,
    )
    cdef _append_more(self)

    @cython.locals(reader=Reader)
    cdef ValidBatch _validate(self, Partition partition, PartitionWrite write, now_ms)

    @cython.locals(header=BatchHeader, waiter=_Waiter)
    cdef _append(self, Partition partition, PartitionWrite write, ValidBatch valid, now_ms)

    cdef _refusal_of(self, TopicAccess access)

    @cython.locals(now=double)
    cdef _end_stage(self, Histogram histogram)

    cdef _settle(self, PartitionWrite write, error)


@cython.final
cdef class _Waiter:
    cdef ProduceExchange exchange
    cdef PartitionWrite write

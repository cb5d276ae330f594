cimport cython

from kop.ledger.cursor cimport Cursor, Cursors
from kop.ledger.entry cimport gather_payloads
from kop.ledger.managed cimport ManagedLedger
from kop.partition.partition cimport Partition
from kop.protocol.kafka.fetch_wire cimport PartitionRead, PartitionResult
from kop.protocol.kafka.topic_access cimport TopicAccess

cdef int _PARTITIONS_PER_TURN, WORK_PER_TURN, WORTH_READING_AHEAD, _FIRST_VERSION_WITH_ZSTD


@cython.final
cdef class FetchPass:
    cdef readonly list results, ends
    cdef readonly long long size
    cdef readonly bint cannot_improve
    cdef object _context, _cold
    cdef list _reads, _served, _unfinished
    cdef int _version
    cdef bint _committed_only
    cdef long long _budget, _max_bytes, _conversion_work

    @cython.locals(access=TopicAccess, read=PartitionRead, result=PartitionResult, partition=Partition, _count=int)
    cpdef advance(self)

    @cython.locals(result=PartitionResult, partition=Partition, size=cython.longlong, records=cython.longlong)
    cpdef count_as_sent(self, meter)

    @cython.locals(
        read=PartitionRead, cursors=Cursors, log=ManagedLedger, epoch=cython.longlong, next_offset=cython.longlong,
        start_offset=cython.longlong, end_offset=cython.longlong,
    )
    cdef _read(self, TopicAccess access, Partition partition, PartitionResult result, cold)

    @cython.locals(read=PartitionRead, cursor=Cursor, limit=cython.longlong, is_first=bint)
    cdef _read_batches(self, Partition partition, PartitionResult result, long long end_offset, cold)

    cdef _found_ahead(self, Partition partition, PartitionRead read)

    cdef _take(self, PartitionResult result, list batches, long long limit)

    @cython.locals(batches=list, gathered=Py_ssize_t)
    cdef list _batches(self, Partition partition, Cursor cursor, frames)

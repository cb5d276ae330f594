cimport cython

from kop.protocol.kafka.wire cimport WireReader, WireWriter


@cython.final
cdef class PartitionCommit:
    cdef readonly long long index, offset, leader_epoch
    cdef readonly str metadata
    cdef public long long error_code


@cython.final
cdef class CommitRequest:
    cdef readonly str transactional_id, group_id, member_id, instance_id
    cdef readonly long long producer_id, producer_epoch, generation, retention_ms
    cdef readonly list topics
    cdef bint _flexible, _has_throttle_time

    cdef _read_plain(self, WireReader wire, int version)
    cdef _read_transactional(self, WireReader wire, int version)
    cdef _read_member(self, WireReader wire, bint has_instance_id)

    @cython.locals(_topic=cython.longlong)
    cdef _read_topics(self, WireReader wire, bint by_id, bint has_leader_epoch)

    @cython.locals(out=WireWriter, commits=list, commit=PartitionCommit)
    cpdef bytes encode_response(self)

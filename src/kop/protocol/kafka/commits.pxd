cimport cython

from kop.protocol.kafka.commit_wire cimport CommitRequest, PartitionCommit


@cython.final
cdef class NamedTopic:
    cdef object _name_or_id, _topic
    cdef bint _is_denied

    cpdef partition(self, long long index)


@cython.final
cdef class CommitResults:
    cdef readonly CommitRequest request
    cdef list _undecided

    @cython.locals(request=CommitRequest, commits=list, each=PartitionCommit, topic=NamedTopic)
    cpdef sift(self, guard, denial, knows_member_epochs)

    @cython.locals(at=Py_ssize_t, commits=list, each=PartitionCommit)
    cpdef bytes encode(self, outcomes, code, context, messages)

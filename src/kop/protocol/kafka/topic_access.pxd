cimport cython

from kop.partition.partition cimport Partition


@cython.final
cdef class TopicAccess:
    cdef readonly object name_or_id, topic
    cdef object _service, _refusal
    cdef list _partitions

    @cython.locals(partition=Partition)
    cpdef Partition partition(self, Py_ssize_t index)

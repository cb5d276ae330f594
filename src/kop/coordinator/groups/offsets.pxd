cimport cython

from kop.coordinator.machine cimport Step
from kop.coordinator.schemas cimport is_storable


@cython.final
cdef class Offsets:
    cdef long long _max_metadata_size
    cdef object _memory, _topic_name, _watcher
    cdef dict _by_group, _pending, _pending_keys
    cdef set _unswept

    cpdef apply(self, key, value)

    @cython.locals(offsets=dict)
    cdef _set(self, key, value)

    @cython.locals(held=dict, accepted=dict, outcomes=list, size=Py_ssize_t, replaced=Py_ssize_t)
    cpdef commit(self, Step step, group_id, request, is_copied=*)

    cdef _write(self, Step step, key, value)
    cdef _charge(self, key, Py_ssize_t size)


cdef Py_ssize_t _size(key, value) except -1

cdef Py_ssize_t _java_length(str text) except -1

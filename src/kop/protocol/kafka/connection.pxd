cimport cython

from kop.protocol.inbox cimport Inbox
from kop.protocol.kafka.dispatch cimport Request, begin_request

cdef long long _REQUESTS_PER_TURN, _WORK_PER_TURN


cdef class Pipeline:
    cdef public object make_context, gate
    cdef public bint was_active
    cdef readonly object login, host, address
    cdef readonly Inbox inbox
    cdef object _clock, _throttled, _registry, _cut_off, _call_soon, _unanswered, _transport
    cdef Request _current
    cdef long long _max_queued, _held_bytes, _unsettled_writes
    cdef bint _stalled, _reading, _client_is_behind, _flush_is_due, _stopping, _draining, _refused, _lost

    cdef _admit_requests(self)

    @cython.locals(request=Request, work=cython.longlong, _=cython.longlong)
    cdef bint _admit_all(self) except -1

    cdef _enqueue(self, Request request)

    @cython.locals(buffers=list, request=Request, header=bytes, size=Py_ssize_t, total=Py_ssize_t)
    cdef _send_replies(self)

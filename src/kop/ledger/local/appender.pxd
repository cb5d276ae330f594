cimport cython

from kop.ledger.frames cimport frame_start, make_frame
from kop.ledger.local.pool cimport FilePool

cdef Py_ssize_t _UNCOPIED_FROM, LEDGER_HEADER_SIZE


cdef class AppendQueue:
    cdef readonly object state, ledger_id, error
    cdef list frames
    cdef bint is_waiting
    cdef long long written_length, queued_length
    cdef object _listener, _drained
    cdef Appender _appender

    cdef confirm(self, length)


@cython.final
cdef class Appender:
    cdef object _files, _disk, _journal, _journal_worker, _on_written, _call_soon
    cdef FilePool _pool
    cdef list _waiting
    cdef bint _busy

    cdef enlist(self, AppendQueue queue)

    cdef bint write_at_once(self, AppendQueue queue, bytes head, payload, long long payload_checksum) except -1

    @cython.locals(queue=AppendQueue, group=list)
    cpdef _commit_waiting(self)

    @cython.locals(queue=AppendQueue, table=list, journaled=list)
    cdef _start_journal(self, list group)

    @cython.locals(queue=AppendQueue, size=Py_ssize_t)
    cdef _write_ledgers(self, list group)

    @cython.locals(size=Py_ssize_t)
    cdef Py_ssize_t _write(self, AppendQueue queue, list buffers) except -1

    @cython.locals(queue=AppendQueue)
    cpdef _journaled(self, list group, _result, error)

cimport cython

from kop.ledger.frames cimport make_frame


cdef class AppendQueue:
    cdef readonly object state, ledger_id, error
    cdef list frames
    cdef long long written_length, queued_length
    cdef object _listener, _drained
    cdef Appender _appender

    cdef confirm(self, length)


@cython.final
cdef class Appender:
    cdef object _files, _pool, _disk, _journal, _journal_worker, _on_written, _call_soon
    cdef list _waiting
    cdef bint _busy

    cdef enlist(self, AppendQueue queue)

    @cython.locals(queue=AppendQueue, group=list)
    cpdef _commit_waiting(self)

    @cython.locals(queue=AppendQueue, table=list, journaled=list)
    cdef _start_journal(self, list group)

    @cython.locals(queue=AppendQueue)
    cdef _write_ledgers(self, list group)

    @cython.locals(queue=AppendQueue)
    cpdef _journaled(self, list group, _result, error)

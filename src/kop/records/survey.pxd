cimport cython

from kop.records.batch cimport BatchHeader, RecordScanner
from kop.records.reader cimport Reader

cdef long long _USUAL_TIMESTAMPS, _MAX_SKIMMED_RECORDS


@cython.final
cdef class Survey:
    cdef readonly long long earliest, latest
    cdef readonly bint numbered, keyed


cpdef Survey survey_records(RecordScanner records)

@cython.locals(survey=Survey, count=cython.longlong)
cpdef Survey scan_records(RecordScanner records)

@cython.locals(
    reader=Reader, header=BatchHeader, at=Py_ssize_t, end=Py_ssize_t,
    record_end=Py_ssize_t, count=Py_ssize_t, length=Py_ssize_t, delta=Py_ssize_t, offset_delta=Py_ssize_t,
    key_size=Py_ssize_t, value_size=Py_ssize_t, lowest=cython.longlong, highest=cython.longlong, base=cython.longlong,
    keyed=bint, survey=Survey,
)
cpdef Survey skim_usual_records(RecordScanner records)

@cython.locals(bits=Py_ssize_t, shift=int, byte=Py_ssize_t)
cdef inline (Py_ssize_t, Py_ssize_t) _short_varint(Reader reader, Py_ssize_t at) noexcept

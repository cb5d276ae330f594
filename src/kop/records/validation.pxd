cimport cython

from kop.records.batch cimport BatchHeader, RecordScanner, scanner_of, take_header, write_header
from kop.records.reader cimport Reader
from kop.records.survey cimport Survey, survey_records

cdef int _SMALLEST_MESSAGE, CONTROL, HEADER_SIZE, LENGTH_COUNTS_FROM, LOG_APPEND_TIME, MAGIC, MAGIC_AT, CHECKSUMMED_FROM


@cython.final
@cython.no_gc
cdef class ValidBatch:
    cdef object _buffer
    cdef Py_ssize_t _start
    cdef readonly object checksummed
    cdef public object converted
    cdef readonly BatchHeader header
    cdef readonly long long inflated_size


cpdef ValidBatch validate_batch(data, rules, long long now_ms)

@cython.locals(header=BatchHeader, start=Py_ssize_t, valid=ValidBatch, checksum=cython.longlong)
cpdef ValidBatch validate_part(Reader reader, rules, long long now_ms, long long inflate_limit)

@cython.locals(start=Py_ssize_t, size=Py_ssize_t)
cdef Py_ssize_t _end_of_only_batch(Reader reader) except -1

@cython.locals(start=Py_ssize_t, length=Py_ssize_t)
cdef Py_ssize_t _whole_batch_size(Reader reader) except -1

cdef _check_header(BatchHeader header)

@cython.locals(max_size=cython.longlong)
cdef _check_size(BatchHeader header, rules)

@cython.locals(
    header=BatchHeader, start=Py_ssize_t, end=Py_ssize_t, claimed_attributes=cython.longlong, earliest=cython.longlong,
    latest=cython.longlong, survey=Survey, mended=bint,
)
cdef ValidBatch _check_records(ValidBatch valid, Reader records, rules, long long now_ms)

@cython.locals(allowed_ms=cython.longlong)
cdef bint _is_timely(long long timestamp, rules, long long now_ms) except -1

@cython.locals(index=cython.longlong)
cdef _refuse_records(RecordScanner records, rules, long long now_ms)

@cython.locals(out=bytearray, count=cython.longlong)
cdef bytearray _renumbered(RecordScanner records)

cdef ValidBatch _rebuilt(BatchHeader header, bytearray records, rules)

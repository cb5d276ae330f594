cimport cython

from kop.records.batch cimport BatchHeader, RecordScanner, take_header, write_header
from kop.records.reader cimport Reader, put_varint


@cython.final
cdef class ValidBatch:
    cdef readonly object batch
    cdef readonly BatchHeader header
    cdef readonly long long inflated_size


@cython.locals(header=BatchHeader, reader=Reader)
cpdef ValidBatch validate_batch(data, long long max_size, long long inflate_limit, long long now_ms)

@cython.locals(size=cython.longlong)
cdef _only_batch(Reader reader)

@cython.locals(length=cython.longlong)
cdef long long _whole_batch_size(Reader reader)

cdef _check_header(BatchHeader header)

@cython.locals(
    records=RecordScanner, claimed_attributes=cython.longlong, max_timestamp=cython.longlong, count=cython.longlong,
    numbered=bint, mended=bint,
)
cdef ValidBatch _check_records(batch, BatchHeader header, long long inflate_limit, long long now_ms)

@cython.locals(out=bytearray, head=bytearray, count=cython.longlong)
cdef bytearray _renumbered(RecordScanner records)

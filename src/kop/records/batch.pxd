cimport cython

from kop.records.reader cimport Reader, put_varint

cdef long long _MAX_INT64, _MAGIC, _LENGTH_COUNTS_FROM


@cython.final
cdef class BatchHeader:
    cdef public long long base_offset, size, leader_epoch, checksum, attributes, last_offset_delta
    cdef public long long base_timestamp, max_timestamp, producer_id, producer_epoch, base_sequence, record_count

    cpdef int codec(self)
    cpdef bint has(self, long long flag)


cpdef BatchHeader read_header(batch)

@cython.locals(header=BatchHeader)
cpdef BatchHeader take_header(Reader reader)

cpdef write_header(batch, BatchHeader header)

cpdef place_batch(batch, base_offset, leader_epoch)


@cython.final
@cython.no_gc
cdef class RecordScanner:
    cdef readonly BatchHeader header
    cdef readonly Reader reader
    cdef long long remaining
    cdef bint log_append_time
    cdef readonly Py_ssize_t record_end, records_end, body_start, key_start, value_start
    cdef readonly long long offset_delta, timestamp_delta, timestamp, key_size, value_size, headers_left

    cdef _start(self, Reader reader, BatchHeader header)

    @cython.locals(reader=Reader, size=cython.longlong)
    cpdef bint next_record(self) except -1

    cpdef bint next_header(self) except -1

    @cython.locals(head=bytearray)
    cpdef copy_record(self, bytearray out, long long timestamp_delta, long long offset_delta)

    @cython.locals(base=cython.longlong, delta=cython.longlong)
    cdef inline _read_timestamp(self)

    @cython.locals(reader=Reader)
    cdef inline _read_pair(self)


@cython.locals(scanner=RecordScanner)
cpdef RecordScanner scanner_of(Reader records, BatchHeader header)

@cython.locals(header=BatchHeader, records=RecordScanner)
cpdef find_record(batch, long long timestamp, long long from_offset)

@cython.locals(at=Py_ssize_t)
cdef bint _is_short(Reader reader) except -1

@cython.locals(at=Py_ssize_t, value=Py_ssize_t)
cdef Py_ssize_t _varint(Reader reader) except? -99

@cython.locals(at=Py_ssize_t)
cdef Py_ssize_t _skip(Reader reader, Py_ssize_t size) except -1

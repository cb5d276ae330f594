cimport cython
from libc.string cimport memmove

from kop.ledger.interceptors cimport Interceptor
from kop.records.batch cimport BatchHeader, read_header
from kop.records.checksums cimport shifted, short_checksum
from kop.records.reader cimport Reader, Writer

cdef int _BROKER_METADATA_MAGIC, _CHECKSUM_MAGIC
cdef int _INDEX, _PUBLISH_TIME, _NUM_MESSAGES_IN_BATCH, _EVENT_TIME

cdef int _PULSAR_FORMAT_VERSION, _SPAN, _APPEND_TIME, _FLAGS, _BATCH_HEADER, _VERSION
cdef int _FIRST_FIELD_AT, _LENGTH_AT, _MAX_TIMESTAMP_AT, CHECKSUMMED_FROM, HEADER_SIZE, LENGTH_COUNTS_FROM, MAGIC

cdef int _GATHER_BELOW
cdef long long _MAX_INT64, _MAX_INT32
cdef bytes _NO_PRODUCER, _KAFKA_FORMAT_PROPERTY


cpdef inline int move_bytes(unsigned char[::1] data, Py_ssize_t at, Py_ssize_t start, Py_ssize_t size) except -1:
    if not (0 <= size and 0 <= at <= data.shape[0] - size and 0 <= start <= data.shape[0] - size):
        raise IndexError("a move does not fit its buffer")
    if size:
        memmove(&data[at], &data[start], size)
    return 0


cdef _put_field(Writer out, int key, long long value)


@cython.final
cdef class EntryHeads:
    cdef tuple _interceptors
    cdef Writer _head

    @cython.locals(covered_from=Py_ssize_t)
    cpdef bytes for_kafka_batch(self, batch, long long last_offset, long long span, long long max_timestamp, long long now_ms)

    @cython.locals(covered_from=Py_ssize_t, span=cython.longlong)
    cpdef bytes for_valid_batch(self, BatchHeader header, long long base_offset, long long leader_epoch, long long now_ms)

    @cython.locals(head=Writer, size_at=Py_ssize_t)
    cdef Py_ssize_t _begin_kafka_entry(
        self, long long last_offset, long long span, long long max_timestamp, long long now_ms
    ) except -1

    @cython.locals(head=Writer, checksum=cython.uint)
    cdef bytes _end_kafka_entry(self, Py_ssize_t covered_from, Py_ssize_t rest_size, unsigned int rest_checksum)

    @cython.locals(interceptor=Interceptor)
    cdef _intercept(self, long long last_offset, long long now_ms)

    @cython.locals(head=Writer, header=BatchHeader, size_at=Py_ssize_t)
    cpdef bytes for_message(self, message, long long last_offset, long long span, long long leader_epoch, long long now_ms)


cdef _put_place(Writer out, BatchHeader header, long long base_offset, long long leader_epoch)

cdef _put_header(Writer out, BatchHeader header, long long base_offset, long long leader_epoch)


@cython.final
cdef class EntryScanner:
    cdef readonly Reader reader
    cdef readonly Py_ssize_t frame_start, payload_start, frame_end, header_start
    cdef readonly long long first_offset, last_offset, publish_time, max_timestamp, flags, batch_size
    cdef readonly bint is_pulsar

    @cython.locals(reader=Reader, size=cython.longlong)
    cpdef bint next_entry(self) except -1

    @cython.locals(reader=Reader, _part=int)
    cpdef bint next_payload(self) except -1

    cpdef payload(self)

    cpdef BatchHeader header(self)

    cpdef batch(self)

    @cython.locals(reader=Reader, span=cython.longlong, key=cython.longlong, value=cython.longlong, start=Py_ssize_t)
    cdef _read_own_fields(self, long long end)

    @cython.locals(reader=Reader, end=cython.longlong, key=cython.longlong, value=cython.longlong)
    cdef _read_broker_metadata(self)

    @cython.locals(reader=Reader, end=cython.longlong, key=cython.longlong, value=cython.longlong)
    cdef _read_message_metadata(self)


@cython.locals(wire_type=cython.longlong, raw=cython.ulonglong)
cdef Py_ssize_t _field_value(Reader reader, long long key) except? -99

@cython.locals(entries=EntryScanner, start=Py_ssize_t, end=Py_ssize_t, size=cython.longlong)
cpdef tuple select_entries(frames, long long expected, long long offset, long long end_offset, long long max_bytes, bint one)

@cython.locals(entries=EntryScanner, found=list)
cpdef list payloads(frames)

@cython.locals(
    entries=EntryScanner, target="unsigned char[::1]", start=Py_ssize_t, end=Py_ssize_t, size=Py_ssize_t
)
cpdef Py_ssize_t gather_payloads(frames, list gathered) except -1

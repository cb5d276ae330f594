cimport cython

from kop.records.batch cimport BatchHeader
from kop.records.pulsar.metadata cimport Fields, Metadata
from kop.records.pulsar.output cimport Output, sized, varint_size
from kop.records.pulsar.text cimport put_decoded
from kop.records.pulsar.usual cimport UsualMessage
from kop.records.reader cimport Reader

cdef int CHECKSUMMED_FROM, HEADER_SIZE, LENGTH_COUNTS_FROM, LOG_APPEND_TIME, MAGIC, MAGIC_AT
cdef int FROM_KAFKA, NAME_IN_BASE64, VALUE_IN_BASE64
cdef bytes _CHUNK, _ENCRYPTED, _CONTINUED, _METADATA_NAME
cdef long long _MAX_INT64


@cython.final
cdef class MessageScanner:
    cdef Metadata metadata
    cdef Fields fields, _singles
    cdef Reader source
    cdef Py_ssize_t index, start, end, value_start, value_size, _at, _end, _header_count, _headers_size
    cdef long long timestamp
    cdef bint _is_opaque
    cdef bytes _note

    @cython.locals(metadata=Metadata)
    cdef begin(self, bint from_kafka)

    @cython.locals(fields=Fields, metadata=Metadata, source=Reader, metadata_start=Py_ssize_t)
    cdef bint next_message(self) except -1

    @cython.locals(size=Py_ssize_t)
    cdef Py_ssize_t record_size(self, long long timestamp_delta) noexcept

    @cython.locals(fields=Fields)
    cdef int put_record(self, Output out, long long timestamp_delta) except -1

    @cython.locals(source=Reader, usual=UsualMessage, no_event_time=cython.longlong)
    cdef Py_ssize_t put_usual_records(self, Output out, long long base_timestamp) except -1

    @cython.locals(fields=Fields)
    cdef _note_opaque(self)


cdef int _put_sized(Output out, Reader source, Py_ssize_t start, Py_ssize_t size, bint in_base64) except -1

cdef _put_properties(Output out, Fields fields)

cdef Py_ssize_t _delta(long long timestamp, long long base) except? -99

@cython.locals(
    start=Py_ssize_t, length_at=Py_ssize_t, has_append_time=bint, count=cython.longlong, timestamp=cython.longlong
)
cpdef put_batch(Output out, MessageScanner messages, BatchHeader header, bint from_kafka)

@cython.locals(out=Output, metadata=Metadata)
cpdef batch_from_message(body, BatchHeader header, long long flags)

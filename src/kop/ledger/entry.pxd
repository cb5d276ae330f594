cimport cython

from kop.records.reader cimport Reader, put_int, put_uvarint

cdef int _BROKER_METADATA_MAGIC, _CHECKSUM_MAGIC
cdef int _BROKER_TIMESTAMP, _INDEX, _PUBLISH_TIME, _NUM_MESSAGES_IN_BATCH, _EVENT_TIME

cdef _put_field(bytearray out, int key, long long value)

cpdef put_broker_timestamp(bytearray broker_metadata, long long now_ms)

cpdef put_index(bytearray broker_metadata, long long last_offset)

@cython.locals(metadata=bytearray, checked=bytearray, head=bytearray)
cpdef bytearray kafka_message_head(batch, long long span, long long max_timestamp, long long now_ms)

@cython.locals(head=bytearray)
cpdef bytes entry_head(bytearray broker_metadata, bytearray message_head)


@cython.final
cdef class EntryScanner:
    cdef readonly Reader reader
    cdef readonly Py_ssize_t frame_start, payload_start, frame_end
    cdef readonly long long first_offset, last_offset, publish_time, max_timestamp

    @cython.locals(reader=Reader, size=cython.longlong)
    cpdef bint next_entry(self) except -1

    cpdef payload(self)

    @cython.locals(reader=Reader, end=cython.longlong, key=cython.longlong, value=cython.longlong)
    cdef _read_broker_metadata(self)

    @cython.locals(reader=Reader, end=cython.longlong, key=cython.longlong, value=cython.longlong)
    cdef _read_message_metadata(self)


@cython.locals(wire_type=cython.longlong)
cdef Py_ssize_t _field_value(Reader reader, long long key) except? -99

@cython.locals(entries=EntryScanner, start=Py_ssize_t, end=Py_ssize_t, size=cython.longlong)
cpdef tuple select_entries(frames, long long expected, long long offset, long long end_offset, long long max_bytes, bint one)

@cython.locals(entries=EntryScanner, found=list)
cpdef list payloads(frames)

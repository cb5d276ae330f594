cimport cython

from kop.records.batch cimport BatchHeader, RecordScanner, take_header
from kop.records.checksums cimport extended, shifted
from kop.records.pulsar.output cimport Output, sized, uvarint_size, varint_size
from kop.records.pulsar.text cimport encoded_size, is_utf8, put_encoded
from kop.records.reader cimport Reader

cdef int CODEC_MASK, HEADER_SIZE, NONE, ZSTD, CHECKSUM_MAGIC, NAME_IN_BASE64, NULL_VALUE, VALUE_IN_BASE64
cdef int _ALWAYS_COMPRESSED_FROM, _USUAL_GROWTH, _PUBLISH_TIME, _COMPRESSION, _UNCOMPRESSED_SIZE, _NUM_MESSAGES_IN_BATCH
cdef int _PROPERTY, _KEY, _PAYLOAD_SIZE, _EVENT_TIME, _KEY_IN_BASE64, _NULL_VALUE, _PROPERTY_NAME, _PROPERTY_VALUE
cdef int _NULL, _OWN_FIELD, _CHECKSUM_AT, _METADATA_SIZE_AT, _METADATA_AT
cdef bytes BASE64_SUFFIX, _PRODUCER, _COMPACTED_OUT

@cython.locals(
    reader=Reader, header=BatchHeader, records=RecordScanner, records_size=cython.longlong, count=cython.longlong,
    out=Output, payload_start=Py_ssize_t, index=cython.longlong, start=Py_ssize_t, keeps_checksum=bint,
)
cpdef converted(batch, long long publish_time, int codec, long long compressed_from)

@cython.locals(deltas_size=Py_ssize_t, size=Py_ssize_t, source=Reader)
cdef bint _comes_back_as_it_is(RecordScanner records, Py_ssize_t start) except -1

@cython.locals(
    source=Reader, value_start=Py_ssize_t, value_size=cython.longlong, size_at=Py_ssize_t, in_base64=bint,
    timestamp=cython.longlong,
)
cdef int _put_message(Output out, RecordScanner records) except -1

@cython.locals(source=Reader, name_size=cython.longlong, text_size=cython.longlong, encoding=int, size=cython.longlong)
cdef int _put_property(Output out, RecordScanner records) except -1

cdef int _put_text(Output out, Reader source, Py_ssize_t start, Py_ssize_t size, bint in_base64) except -1

@cython.locals(_each=cython.longlong)
cpdef put_compacted_out(Output out, long long count)

@cython.locals(out=Output)
cpdef Output begin_body(Py_ssize_t capacity)

cpdef Py_ssize_t begin_payload(Output out) except -1

@cython.locals(size=cython.longlong, index=int, compressed=Reader, checksum=cython.uint)
cpdef Py_ssize_t end_body(Output out, Py_ssize_t payload_start, int codec) except -1

cpdef Py_ssize_t body_checksum(unsigned int checksum, Py_ssize_t size) except -1

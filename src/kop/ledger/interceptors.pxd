from kop.records.reader cimport Writer


cdef class Interceptor:
    cdef add_fields(self, Writer broker_metadata, long long last_offset, long long now_ms)


cdef class AppendBrokerTimestamp(Interceptor):
    cdef add_fields(self, Writer broker_metadata, long long last_offset, long long now_ms)


cdef class AppendIndex(Interceptor):
    cdef add_fields(self, Writer broker_metadata, long long last_offset, long long now_ms)

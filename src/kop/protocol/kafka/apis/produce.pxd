cimport cython

from kop.protocol.kafka.produce_wire cimport PartitionWrite, ProduceRequest
from kop.records.validation cimport ValidBatch, validate_batch


@cython.locals(valid=ValidBatch, attributes=cython.longlong)
cdef long long _append(ProduceRequest request, enrolments, partition, PartitionWrite write, now_ms)

cimport cython

from kop.protocol.kafka.produce_wire cimport PartitionWrite, ProduceRequest
from kop.records.validation cimport ValidBatch, validate_batch


@cython.locals(valid=ValidBatch, attributes=cython.longlong)
cdef long long _append(service, ProduceRequest request, partition, PartitionWrite write, now_ms)

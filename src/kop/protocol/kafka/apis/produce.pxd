cimport cython

from kop.partition.partition cimport Partition
from kop.protocol.kafka.produce_wire cimport PartitionWrite, ProduceRequest
from kop.records.validation cimport ValidBatch, validate_batch


@cython.locals(valid=ValidBatch)
cdef long long _append(ProduceRequest request, enrolments, Partition partition, PartitionWrite write, now_ms)

from kop.records.reader cimport Writer


cpdef bint is_storable(str text) except -1

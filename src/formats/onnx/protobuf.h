// The Protocol Buffers wire format, read in place and within bounds.
//
// A message is its bytes, and each accessor walks them. That needs no storage, and is linear as
// long as a message is asked a fixed number of questions. An absent field is zero or empty.
#ifndef PUMICE_FORMATS_ONNX_PROTOBUF_H
#define PUMICE_FORMATS_ONNX_PROTOBUF_H

#include "formats/reader.h"

typedef enum pm_wire {
    PM_WIRE_VARINT = 0,
    PM_WIRE_FIXED64 = 1,
    PM_WIRE_BYTES = 2,
    PM_WIRE_FIXED32 = 5,
} pm_wire;

bool pm_proto_has(pm_reader *r, pm_bytes message, int number);

// Of a field that is given twice, the last counts.
int64_t pm_proto_int(pm_reader *r, pm_bytes message, int number);
pm_bytes pm_proto_bytes(pm_reader *r, pm_bytes message, int number);     // `data` is NULL if absent
const char *pm_proto_string(pm_reader *r, pm_bytes message, int number); // kept with the model

// Repeated strings and messages. pm_proto_next consumes `*rest` up to the next one; false at the
// end or after a failure.
size_t pm_proto_count(pm_reader *r, pm_bytes message, int number);
bool pm_proto_next(pm_reader *r, pm_bytes *rest, int number, pm_bytes *item);

// Repeated numbers, packed or not. Gives their count, and stores the low `width` bytes of each
// unless `out` is NULL.
size_t pm_proto_numbers(pm_reader *r, pm_bytes message, int number, pm_wire wire, void *out,
                        size_t width);

// The elements of a repeated fixed-width field if they form one packed run, else nothing.
pm_bytes pm_proto_packed(pm_reader *r, pm_bytes message, int number);

#endif

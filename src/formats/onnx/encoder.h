// Writes the Protocol Buffers wire format. A message's length comes before it, so the same calls
// are made twice: first to measure, and then to write.
#ifndef PUMICE_FORMATS_ONNX_ENCODER_H
#define PUMICE_FORMATS_ONNX_ENCODER_H

#include "base/arena.h"

typedef struct pm_encoder {
    pm_arena *arena;
    uint8_t *data; // NULL while measuring
    uint64_t position;
    PM_LIST(uint64_t) lengths; // of the messages, in the order that they begin
    size_t begun;
    bool out_of_memory;
} pm_encoder;

// Ends the measuring. `data` has room for `position` bytes.
void pm_encoder_rewind(pm_encoder *e, void *data);

void pm_encode_int(pm_encoder *e, int number, int64_t value);
void pm_encode_float(pm_encoder *e, int number, float value);
void pm_encode_bytes(pm_encoder *e, int number, const void *data, size_t bytes);
void pm_encode_string(pm_encoder *e, int number, const char *string);

// What is encoded between the two is a message within the current one.
size_t pm_encode_begin(pm_encoder *e, int number);
void pm_encode_end(pm_encoder *e, size_t message);

#endif

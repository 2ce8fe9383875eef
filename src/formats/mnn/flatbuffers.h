// The FlatBuffers format, read in place and within bounds. An absent table has only absent fields.
#ifndef PUMICE_FORMATS_MNN_FLATBUFFERS_H
#define PUMICE_FORMATS_MNN_FLATBUFFERS_H

#include "formats/reader.h"

typedef struct pm_flat_file {
    pm_reader *r;
    pm_bytes bytes;
    // Tables and vectors may be shared, so a small file can describe a vast amount. Each visit is
    // paid for from this allowance, which is in proportion to the file.
    uint64_t allowance;
} pm_flat_file;

typedef struct pm_flat {
    pm_flat_file *file;
    size_t at; // 0 when absent
    size_t vtable, slots, size;
} pm_flat;

typedef struct pm_flat_vector {
    pm_flat_file *file;
    const uint8_t *data; // NULL when absent
    size_t count;
} pm_flat_vector;

pm_flat_file pm_flat_open(pm_reader *r, pm_bytes bytes);

// Adds to the allowance for more bytes of input, and pays for work that is not a visit.
void pm_flat_allow(pm_flat_file *file, uint64_t bytes);
bool pm_flat_spend(pm_flat_file *file, uint64_t bytes);

pm_flat pm_flat_root(pm_flat_file *file);

int32_t pm_flat_int(pm_flat table, int slot, int32_t fallback);
int pm_flat_byte(pm_flat table, int slot, int fallback); // signed; also bools and small enums
float pm_flat_float(pm_flat table, int slot, float fallback);
pm_flat pm_flat_table(pm_flat table, int slot);
const char *pm_flat_string(pm_flat table, int slot); // kept with the model

// `width` is 4 for a vector of tables or strings.
pm_flat_vector pm_flat_list(pm_flat table, int slot, size_t width);

// An index past the end gives 0, an absent table or "".
int32_t pm_flat_int_at(pm_flat_vector vector, size_t index);
pm_flat pm_flat_table_at(pm_flat_vector vector, size_t index);
const char *pm_flat_string_at(pm_flat_vector vector, size_t index);

#endif

// What the readers of every format share: limits, memory, and a failure that sticks.
//
// After the first failure every accessor gives zeros and empty lists, so a reader goes on without
// checking each step, and tests `status` only before it relies on what it has read.
#ifndef PUMICE_FORMATS_READER_H
#define PUMICE_FORMATS_READER_H

#include "base/error.h"
#include "base/table.h"
#include "model/model.h"

// docs/limits.md states these. The load options can change all but the limit on values.
enum {
    PM_MAX_NESTING = 32,             // graphs and function calls, one within another
    PM_MAX_NODES = 1 << 22,          // in all graphs, with each call replaced by its function
    PM_MAX_VALUES = 1 << 24,         // in one graph
    PM_MAX_EXPANDED_BYTES = 1 << 30, // of all the sparse weights, once they are dense
};

typedef struct pm_bytes {
    const uint8_t *data;
    size_t size;
} pm_bytes;

typedef struct pm_reader {
    pumice_status status;
    pumice_error *err;
    pm_arena *arena;  // for what is kept
    pm_arena scratch; // lasts while the file is read
    pm_model *model;  // NULL for a lone tensor

    pumice_load_options options; // with the limits that apply
    const char *path;            // of the model, or NULL
    const char *directory;       // of its external weights, or NULL
    pm_table external_files;
    size_t expanded_bytes;
    bool makes_up_weights; // where the file leaves them out
} pm_reader;

// Each keeps the first failure only.
void pm_reject(pm_reader *r, pumice_status status, const char *format, ...) PM_PRINTF(3, 4);
#define pm_malformed(r, ...) pm_reject((r), PUMICE_INVALID_MODEL, __VA_ARGS__)
#define pm_cannot_read(r, ...) pm_reject((r), PUMICE_UNSUPPORTED, __VA_ARGS__)

// Fails with "out of memory" unless `succeeded`. Gives whether all is still well.
bool pm_allocated(pm_reader *r, bool succeeded);

// Zeroed arrays; NULL exactly when the reader has failed.
void *pm_reader_array(pm_reader *r, pm_arena *arena, size_t count, size_t size);
#define PM_KEEP(r, type, count) ((type *)pm_reader_array((r), (r)->arena, (count), sizeof(type)))
#define PM_SCRATCH(r, type, count) \
    ((type *)pm_reader_array((r), &(r)->scratch, (count), sizeof(type)))

// Room for a weight whose size the file merely claims; counts against `max_expanded_bytes`.
void *pm_keep_expanded(pm_reader *r, size_t bytes);

// A terminated copy; "" after a failure.
const char *pm_keep_string(pm_reader *r, pm_bytes text);

// Fails, and gives false, when `count` of `what` is past `limit`.
bool pm_within_limit(pm_reader *r, size_t count, uint64_t limit, const char *what);

// The number of elements of a weight; fails, and gives 0, when the shape is impossible.
int64_t pm_checked_count(pm_reader *r, const pm_shape *shape);

// Each maps a file for as long as the model lives.
pm_bytes pm_keep_file(pm_reader *r, const char *path);
pm_bytes pm_keep_descriptor(pm_reader *r, int descriptor);

// Bytes of a file of weights, from the options' function or else from `directory`, which its name
// may not leave.
pm_bytes pm_external_bytes(pm_reader *r, const char *location, int64_t offset, int64_t length);

// "a Git LFS pointer, ..." and the like for what is often given in place of a model, else NULL.
const char *pm_recognise_impostor(pm_bytes file);

#endif

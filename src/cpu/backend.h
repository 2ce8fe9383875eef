// The CPU back end. It refuses no kernel, and its results do not depend on the number of threads.
#ifndef PUMICE_CPU_BACKEND_H
#define PUMICE_CPU_BACKEND_H

#include "base/threads.h"
#include "passes/backend.h"

// Zero selects the default of every field.
typedef struct pm_cpu_options {
    const pumice_allocator *allocator; // copied
    pm_pool *pool;                     // must outlive the back end; default: one of its own
    size_t threads;                    // of its own pool
    const char *instruction_set;       // for tests: see pm_cpu_instruction_set; default: the best
} pm_cpu_options;

// `options` may be NULL. Opening starts no thread, so it is cheap enough for listing devices.
// Release `*out` through its `calls->close`.
pumice_status pm_cpu_open(const pm_cpu_options *options, pm_backend **out, pumice_error *err);

// The names of the instruction sets that this processor runs, best first and ending with
// "portable"; NULL past the last.
const char *pm_cpu_instruction_set(size_t index);

#endif

// A session's memory on the CPU: the constants that its executables hold, and room for their runs.
#ifndef PUMICE_CPU_WORKSPACE_H
#define PUMICE_CPU_WORKSPACE_H

#include "base/table.h"
#include "base/threads.h"
#include "cpu/isa.h"
#include "passes/backend.h"

// The constants of all the sessions on a device. A key may stand for the address of a model's
// weights; that is sound, since a constant goes with its last holder, which keeps the model alive.
typedef struct pm_cpu_constants {
    pm_mutex lock;
    pm_table by_key;
} pm_cpu_constants;

typedef struct pm_cpu_workspace {
    pumice_allocator allocator;
    const pm_isa *isa;
    pm_pool *pool;
    pm_cpu_constants *constants;
    void *allocation;
    char *memory; // within it; may move whenever an executable is compiled
    size_t memory_bytes;
} pm_cpu_workspace;

// The constants that one executable keeps alive.
typedef struct pm_holdings {
    pm_cpu_workspace *workspace;
    pm_arena *arena;
    const pm_compile_options *options; // while compiling
    PM_LIST(struct pm_cpu_constant *) held;
} pm_holdings;

// Computes a constant into `memory`. `scratch` is released afterwards.
typedef pumice_status pm_constant_maker(const void *context, pm_arena *scratch, void *memory,
                                        pumice_error *err);

// Finds the constant with this key, or makes it. It is aligned to 64 bytes.
pumice_status pm_hold_constant(pm_holdings *holdings, pm_key key, size_t bytes,
                               pm_constant_maker *make, const void *context, void **memory,
                               pumice_error *err);

// The constant's bytes in the graph, at whatever alignment, if the buffer is just those; else NULL.
void *pm_buffer_in_place(const pm_buffer *buffer);

// Says that the buffer's source has been read for the last time.
void pm_release_source(const pm_holdings *holdings, const pm_buffer *buffer);

// Holds a constant buffer, as the program lays it out.
pumice_status pm_hold_buffer(pm_holdings *holdings, const pm_buffer *buffer, void **memory,
                             pumice_error *err);

// Frees the constants that no other executable holds.
void pm_holdings_release(pm_holdings *holdings);

// Makes `memory` at least this large, without keeping its contents. A failure changes nothing.
pumice_status pm_workspace_reserve(pm_cpu_workspace *workspace, size_t bytes, pumice_error *err);

#endif

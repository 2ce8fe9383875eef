// A job is a kernel compiled for the CPU. Each kind takes the kernels that it is fast for.
#ifndef PUMICE_CPU_JOBS_JOB_H
#define PUMICE_CPU_JOBS_JOB_H

#include "base/threads.h"
#include "cpu/formula/formula.h"
#include "cpu/workspace.h"

// What a job runs with. All scratch is aligned to 64 bytes, and holds nothing between jobs.
typedef struct pm_machine {
    pm_pool *pool;
    void *const *buffers; // by index in the program
    char *shared;
    char *scratch; // each worker's, side by side
    size_t worker_bytes;
} pm_machine;

// Each kind's own struct starts with this one.
typedef struct pm_job {
    void (*run)(const struct pm_job *job, const pm_machine *machine);
    const char *variant;
    size_t shared_bytes, worker_bytes;
    // By step: whether a run needs it, since weights may have been packed. NULL for all.
    const bool *live_steps;
    bool serial; // it runs as worker 0 alone, so no other needs its scratch
} pm_job;

typedef struct pm_job_source {
    pm_arena *arena; // the executable's
    const pm_isa *isa;
    int64_t threads;           // may shape the tasks, but never the order of any sum
    const pm_program *program; // lasts only while compiling
    const pm_kernel *kernel;
    pm_holdings *holdings;
    pumice_error *err;
} pm_job_source;

// Leaves `*out` NULL for a kernel that is not of its kind.
typedef pumice_status pm_job_compiler(const pm_job_source *source, pm_job **out);

pm_job_compiler pm_compile_procedure, pm_compile_winograd, pm_compile_product, pm_compile_window;
pm_job_compiler pm_compile_nest; // takes every kernel

// A job's program has these buffers after its own. All are the machine's shared scratch.
enum {
    PM_STAGED_FLOATS,
    PM_STAGED_SHORTS,
    PM_STAGED_BYTES,
    PM_STAGED_COUNT,
};

// Whether the step is a float32 load with no indices, and with no bounds unless `bounded`.
bool pm_is_plain_load(const pm_job_source *source, int step, bool bounded);

// Whether these loops move `linear` as one row-major counter would, and by how much.
bool pm_flat_stride(const pm_kernel *kernel, uint32_t loops, const pm_linear *linear,
                    int64_t *stride);

// The addresses and bounds of some steps.
typedef struct pm_linears {
    int count;
    const pm_linear *items[PM_MAX_STEPS * (1 + PM_MAX_BOUNDS) + 1];
} pm_linears;

void pm_list_linears(const pm_kernel *kernel, const bool *steps, pm_linears *linears);

static inline char *pm_worker_scratch(const pm_machine *machine, size_t worker)
{
    return machine->scratch + worker * machine->worker_bytes;
}

static inline size_t pm_larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

// How many tasks to make of work that takes about this many cycles and has this many parts.
int64_t pm_task_count(const pm_job_source *source, double cycles, int64_t parts);

// The parts that one of `tasks` takes.
pm_interval pm_task_share(size_t task, int64_t tasks, int64_t parts);

// Some loops, counted through in blocks with the last fastest.
typedef struct pm_walk {
    int count;
    struct pm_walk_level {
        int loop;
        int64_t size, block;
    } levels[PM_MAX_LOOPS];
} pm_walk;

// The loops that have a bit in `loops`, in blocks of 1.
pm_walk pm_walk_of(const pm_kernel *kernel, uint32_t loops);
int64_t pm_walk_blocks(const pm_walk *walk);

// Sets the walk's own counters to the start of a block.
void pm_walk_seek(const pm_walk *walk, int64_t block, int64_t *counters);

// Seeks an iteration, in blocks of 1. Gives how many of at most `most` follow along the last loop.
int64_t pm_walk_run(const pm_walk *walk, int64_t iteration, int64_t most, int64_t *counters);

// Writes `scale` times how far the loops have moved `linear`, for `count` iterations from `first`.
void pm_walk_offsets(const pm_walk *walk, const pm_linear *linear, int64_t scale, int64_t first,
                     int64_t count, int64_t *offsets);

// Moves to the next block. After the last it is back at the first, and gives false.
static inline bool pm_walk_next(const pm_walk *walk, int64_t *counters)
{
    for (int i = walk->count - 1; i >= 0; i--) {
        const struct pm_walk_level *level = &walk->levels[i];
        counters[level->loop] += level->block;
        if (counters[level->loop] < level->size)
            return true;
        counters[level->loop] = 0;
    }
    return false;
}

#endif

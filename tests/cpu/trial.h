// Runs a graph on every instruction set and thread count, and compares it with the reference.
#ifndef PUMICE_TESTS_CPU_TRIAL_H
#define PUMICE_TESTS_CPU_TRIAL_H

#include <math.h>
#include <stdlib.h>

#include "cpu/backend.h"
#include "support/testing.h"
#include "support/trial.h"

// Every float in it is NaN, so a result shows if it depends on memory that was never written.
static inline void *allocate_poisoned(void *user, size_t bytes)
{
    (void)user;
    void *memory = malloc(bytes);
    return memory ? memset(memory, 0xff, bytes) : NULL;
}

static inline void release_poisoned(void *user, void *memory)
{
    (void)user;
    free(memory);
}

// Gives the output, in the trial's arena.
static inline void *trial_run_in(trial *t, const pm_cpu_options *options,
                                 pumice_precision precision)
{
    pm_cpu_options poisoned = *options;
    poisoned.allocator = &(pumice_allocator){allocate_poisoned, release_poisoned};
    pm_backend *cpu;
    assert_int_equal(pm_cpu_open(&poisoned, &cpu, &t->err), PUMICE_OK);
    void *result =
        pm_arena_array(&t->arena, pm_type_bytes(t->output->type, pm_count(t->output)), 1);
    if (trial_run(t, cpu, precision, &(pm_compile_options){0}, true, result)) {
        trial_explain(t, cpu, precision);
        fail();
    }
    cpu->calls->close(cpu);
    return result;
}

static inline void *trial_run_on_cpu(trial *t, const pm_cpu_options *options)
{
    return trial_run_in(t, options, PUMICE_PRECISION_FP32);
}

// `user` is the trial.
static inline pumice_status trial_run_with_allocator(const pumice_allocator *allocator, void *user)
{
    trial *t = user;
    pm_backend *cpu;
    PM_TRY(pm_cpu_open(&(pm_cpu_options){.allocator = allocator, .threads = 2}, &cpu, &t->err));
    pumice_status status =
        trial_run(t, cpu, PUMICE_PRECISION_FP32, &(pm_compile_options){0}, false, NULL);
    cpu->calls->close(cpu);
    return status;
}

// Also ends the trial, apart from its `variants`.
static inline void trial_check(trial *t, pm_value output)
{
    if (trial_expect(t, output))
        fail_msg("seed %d: %s", (int)t->seed, t->err.message);
    const char *name;
    for (size_t i = 0; (name = pm_cpu_instruction_set(i)) != NULL; i++) {
        void *alone = trial_run_on_cpu(t, &(pm_cpu_options){.threads = 1, .instruction_set = name});
        if (pm_count(output) >= 256) {
            pm_cpu_options several = {.threads = 2 + t->seed % 4, .instruction_set = name};
            assert_memory_equal(alone, trial_run_on_cpu(t, &several),
                                pm_type_bytes(output->type, pm_count(output)));
        }
    }
    pm_arena_release(&t->arena);
}

#endif

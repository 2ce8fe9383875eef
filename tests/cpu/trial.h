// Runs a graph on every instruction set and thread count, and compares it with the reference.
#ifndef PUMICE_TESTS_CPU_TRIAL_H
#define PUMICE_TESTS_CPU_TRIAL_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu/backend.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "passes/print.h"
#include "support/testing.h"

enum {
    MOST_INPUTS = 8,
};

typedef struct trial {
    pm_arena arena;
    pumice_error err;
    pm_builder builder, *b;
    uint64_t seed, random;
    size_t input_count;
    pm_value inputs[MOST_INPUTS];
    const void *data[MOST_INPUTS];
    // The error allowed, over the largest magnitude, or with `by_element` over each one's own.
    double tolerance;
    bool by_element;
    char variants[1024]; // of the kernels in the latest run
} trial;

static inline void trial_begin(trial *t, uint64_t seed)
{
    *t = (trial){.arena = pm_arena_make(NULL), .seed = seed, .tolerance = 2e-5};
    t->random = seed * 0x9e3779b97f4a7c15U;
    t->builder = pm_builder_make(&t->arena, &t->err);
    t->b = &t->builder;
}

static inline int64_t draw(trial *t, int64_t low, int64_t high)
{
    return random_between(&t->random, low, high);
}

// Floats within -1..1, and integers within -100..100 as far as the type has them.
static inline void *random_elements(trial *t, pumice_type type, const pm_shape *shape)
{
    int64_t count = pm_shape_count(shape);
    void *data = pm_arena_array(&t->arena, pm_type_bytes(type, count), 1);
    for (int64_t i = 0; i < count; i++) {
        pm_scalar value = {.i = type == PUMICE_BOOL ? draw(t, 0, 1) : draw(t, -100, 100)};
        if (pm_type_is_float(type))
            value.f = random_bits(&t->random) / 2147483648.0 - 1;
        pm_element_store(type, data, i, value);
    }
    return data;
}

static inline pm_value input_of(trial *t, pumice_type type, const pm_shape *shape, const void *data)
{
    t->data[t->input_count] = data;
    return t->inputs[t->input_count++] = pm_new_input(t->b, type, shape);
}

static inline pm_value random_input(trial *t, pumice_type type, const pm_shape *shape)
{
    return input_of(t, type, shape, random_elements(t, type, shape));
}

static inline pm_value random_weights(trial *t, pumice_type type, const pm_shape *shape)
{
    return pm_weights(t->b, &(pm_array){type, *shape, random_elements(t, type, shape)});
}

// Gives the output, from malloc. Every port has its exact size, for the sanitizers to guard.
static inline void *trial_run(trial *t, pm_value output, const pm_cpu_options *options,
                              pm_program *program)
{
    pm_backend *cpu;
    assert_int_equal(pm_cpu_open(options, &cpu, &t->err), PUMICE_OK);
    pm_target target = cpu->calls->target(cpu, PUMICE_PRECISION_FP32);
    pm_workspace *workspace;
    pm_executable *executable = NULL;
    assert_int_equal(cpu->calls->create_workspace(cpu, &workspace, &t->err), PUMICE_OK);
    if (pm_failed(t->b) ||
        pm_schedule(&t->arena, &t->b->graph, t->inputs, t->input_count, &output, 1, &target,
                    program, &t->err) ||
        cpu->calls->compile(workspace, program, &(pm_compile_options){0}, &executable, &t->err))
        fail_msg("seed %d: %s", (int)t->seed, t->err.message);

    pm_port inputs[MOST_INPUTS];
    for (size_t i = 0; i < t->input_count; i++) {
        size_t bytes = pm_type_bytes(t->inputs[i]->type, pm_count(t->inputs[i]));
        inputs[i] = (pm_port){memcpy(malloc(bytes), t->data[i], bytes)};
    }
    size_t bytes = pm_type_bytes(output->type, pm_count(output));
    pm_port result = {memset(malloc(bytes), 0xa5, bytes)};
    pm_kernel_report *reports = PM_NEW(&t->arena, pm_kernel_report, (size_t)program->kernel_count);
    assert_int_equal(cpu->calls->run(executable, inputs, &result, reports, &t->err), PUMICE_OK);
    t->variants[0] = '\0';
    for (int k = 0; k < program->kernel_count; k++)
        strncat(t->variants, reports[k].variant, sizeof(t->variants) - strlen(t->variants) - 1);

    for (size_t i = 0; i < t->input_count; i++)
        free(inputs[i].host);
    cpu->calls->free_executable(executable);
    cpu->calls->free_workspace(workspace);
    cpu->calls->close(cpu);
    return result.host;
}

static inline void compare(trial *t, const pm_array *want, pumice_type type, const void *got,
                           const pm_program *program)
{
    int64_t count = pm_shape_count(&want->shape);
    bool floats = pm_type_is_float(type);
    double largest = 0;
    for (int64_t i = 0; floats && i < count; i++) {
        double magnitude = fabs(pm_element_load(want->type, want->data, i).f);
        largest = isfinite(magnitude) ? fmax(largest, magnitude) : largest;
    }
    for (int64_t i = 0; i < count; i++) {
        pm_scalar a = pm_element_load(type, got, i);
        pm_scalar b = pm_scalar_cast(pm_element_load(want->type, want->data, i), want->type, type);
        double allowed = t->tolerance * (t->by_element ? fabs(b.f) : largest) + 1e-37;
        if (floats ? a.f == b.f || (isnan(a.f) && isnan(b.f)) ||
                         (isfinite(b.f) && fabs(a.f - b.f) <= allowed)
                   : a.i == b.i)
            continue;
        pm_text text = {.arena = &t->arena};
        pm_print_program(&text, program);
        fprintf(stderr, "%s\n", text.data);
        fail_msg("seed %d, %s: element %d is %.9g, not %.9g", (int)t->seed, t->variants, (int)i,
                 floats ? a.f : (double)a.i, floats ? b.f : (double)b.i);
    }
}

// Also ends the trial, apart from its `variants`.
static inline void trial_check(trial *t, pm_value output)
{
    pm_array want;
    if (pm_failed(t->b) ||
        pm_evaluate(&t->arena, &output, 1, t->inputs, t->data, t->input_count, &want, &t->err))
        fail_msg("seed %d: %s", (int)t->seed, t->err.message);
    const char *name;
    for (size_t i = 0; (name = pm_cpu_instruction_set(i)) != NULL; i++) {
        pm_program program;
        void *alone = trial_run(t, output, &(pm_cpu_options){.threads = 1, .instruction_set = name},
                                &program);
        compare(t, &want, output->type, alone, &program);
        if (pm_count(output) >= 256) {
            pm_cpu_options several = {.threads = 2 + t->seed % 4, .instruction_set = name};
            void *together = trial_run(t, output, &several, &program);
            assert_memory_equal(alone, together, pm_type_bytes(output->type, pm_count(output)));
            free(together);
        }
        free(alone);
    }
    pm_arena_release(&t->arena);
}

#endif

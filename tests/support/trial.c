#include "support/trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "ir/evaluate.h"
#include "passes/print.h"
#include "support/testing.h"

void trial_begin(trial *t, uint64_t seed)
{
    *t = (trial){.arena = pm_arena_make(NULL), .seed = seed, .tolerance = 2e-5};
    t->random = seed * 0x9e3779b97f4a7c15U;
    t->builder = pm_builder_make(&t->arena, &t->err);
    t->b = &t->builder;
}

int64_t draw(trial *t, int64_t low, int64_t high)
{
    return random_between(&t->random, low, high);
}

void *random_elements(trial *t, pumice_type type, const pm_shape *shape)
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

pm_value input_of(trial *t, pumice_type type, const pm_shape *shape, const void *data)
{
    t->data[t->input_count] = data;
    return t->inputs[t->input_count++] = pm_new_input(t->b, type, shape);
}

pm_value random_input(trial *t, pumice_type type, const pm_shape *shape)
{
    return input_of(t, type, shape, random_elements(t, type, shape));
}

pm_value random_weights(trial *t, pumice_type type, const pm_shape *shape)
{
    return pm_weights(t->b, &(pm_array){type, *shape, random_elements(t, type, shape)});
}

pumice_status trial_expect(trial *t, pm_value output)
{
    PM_TRY(t->b->status);
    t->output = output;
    return pm_evaluate(&t->arena, &output, 1, t->inputs, t->data, t->input_count, &t->want,
                       &t->err);
}

pumice_status trial_schedule(trial *t, const pm_backend *backend, pumice_precision precision,
                             pm_program *program)
{
    pm_target target = backend->calls->target(backend, precision);
    return pm_schedule(&t->arena, &t->b->graph, t->inputs, t->input_count, &t->output, 1, &target,
                       program, &t->err);
}

pumice_status trial_compare(trial *t, const void *got)
{
    const pm_array *want = &t->want;
    pumice_type type = t->output->type;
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
        return pm_fail(&t->err, PUMICE_DEVICE_ERROR,
                       "wrong answer: element %d of %s is %.9g, not %.9g (the largest is %.3g)",
                       (int)i, pm_shape_text(&want->shape).text, floats ? a.f : (double)a.i,
                       floats ? b.f : (double)b.i, largest);
    }
    return PUMICE_OK;
}

static void note_variants(trial *t, const pm_kernel_report *reports, int count)
{
    t->variants[0] = '\0';
    t->variant_count = 0;
    for (int k = 0; k < count; k++) {
        size_t length = strlen(t->variants);
        snprintf(t->variants + length, sizeof t->variants - length, "%s%s", k ? "; " : "",
                 reports[k].variant);
        t->variant_count = (int)pm_max(t->variant_count, reports[k].variant_count);
    }
}

pumice_status trial_execute(trial *t, const pm_backend *backend, const pm_program *program,
                            pm_executable *executable, bool profile, void *result)
{
    pm_port inputs[MOST_INPUTS];
    for (size_t i = 0; i < t->input_count; i++) {
        size_t bytes = pm_type_bytes(t->inputs[i]->type, pm_count(t->inputs[i]));
        inputs[i] = (pm_port){memcpy(malloc(bytes), t->data[i], bytes)};
    }
    size_t bytes = pm_type_bytes(t->output->type, pm_count(t->output));
    pm_port output = {memset(malloc(bytes), 0xa5, bytes)};
    pm_kernel_report *reports =
        profile ? PM_NEW(&t->arena, pm_kernel_report, (size_t)program->kernel_count) : NULL;

    pumice_status status = backend->calls->run(executable, inputs, &output, reports, &t->err);
    if (status == PUMICE_OK && reports)
        note_variants(t, reports, program->kernel_count);
    if (status == PUMICE_OK)
        status = trial_compare(t, output.host);
    if (result)
        memcpy(result, output.host, bytes);
    free(output.host);
    for (size_t i = 0; i < t->input_count; i++)
        free(inputs[i].host);
    return status;
}

pumice_status trial_run(trial *t, pm_backend *backend, pumice_precision precision,
                        const pm_compile_options *options, bool profile, void *result)
{
    const pm_backend_calls *calls = backend->calls;
    pm_program program;
    pm_workspace *workspace;
    pm_executable *executable;
    PM_TRY(trial_schedule(t, backend, precision, &program));
    PM_TRY(calls->create_workspace(backend, &workspace, &t->err));
    pumice_status status = calls->compile(workspace, &program, options, &executable, &t->err);
    if (status == PUMICE_OK) {
        status = trial_execute(t, backend, &program, executable, profile, result);
        calls->free_executable(executable);
    }
    calls->free_workspace(workspace);
    return status;
}

void trial_explain(trial *t, const pm_backend *backend, pumice_precision precision)
{
    pm_text text = pm_text_make(&t->arena);
    pm_text_printf(&text, "seed %d: %s\nvariants: %s\n", (int)t->seed, t->err.message, t->variants);
    pm_program program;
    if (t->output && trial_schedule(t, backend, precision, &program) == PUMICE_OK)
        pm_print_program(&text, &program);
    fprintf(stderr, "%s\n", pm_text_string(&text));
}

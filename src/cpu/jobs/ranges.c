#include "cpu/jobs/ranges.h"

#include <math.h>

#include "base/error.h"
#include "passes/constants.h"

static pm_range range_of_type(pumice_type type)
{
    if (pm_type_is_float(type) || pumice_type_bits(type) == 64)
        return (pm_range){-INFINITY, INFINITY};
    return (pm_range){(double)pm_op_identity(PM_OP_MAX, type).i,
                      (double)pm_op_identity(PM_OP_MIN, type).i};
}

static pm_range joined(pm_range a, pm_range b)
{
    return (pm_range){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static pm_range just(int64_t value)
{
    return (pm_range){(double)value, (double)value};
}

// Small weights arrive widened and with their zero point taken off, so their type says nothing.
static pumice_status constant_range(const pm_job_source *source, const pm_buffer *buffer,
                                    pm_range *range)
{
    pm_arena scratch = pm_arena_make(&source->arena->allocator);
    int32_t *values = PM_NEW(&scratch, int32_t, (size_t)buffer->count);
    pumice_status status = values ? pm_constant_fill(&scratch, buffer, values, source->err)
                                  : pm_out_of_memory(source->err);
    int32_t low = 0, high = 0;
    for (int64_t i = 0; status == PUMICE_OK && i < buffer->count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    *range = (pm_range){low, high};
    pm_arena_release(&scratch);
    return status;
}

// As if nothing wrapped.
static pm_range map_range(const pm_step *step, const pm_range *ranges)
{
    pm_range a = ranges[step->args[0]], b = ranges[step->args[step->arg_count - 1]];
    switch (step->op) {
    case PM_OP_CAST:
        return a;
    case PM_OP_ADD:
        return (pm_range){a.low + b.low, a.high + b.high};
    case PM_OP_SUB:
        return (pm_range){a.low - b.high, a.high - b.low};
    case PM_OP_SELECT:
        return joined(ranges[step->args[1]], b);
    default:
        return (pm_range){-INFINITY, INFINITY};
    }
}

pumice_status pm_step_range(const pm_job_source *source, int step, pm_range *range)
{
    const pm_kernel *kernel = source->kernel;
    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, step, -1, needed);
    pm_range ranges[PM_MAX_STEPS];
    for (int s = 0; s <= step; s++) {
        const pm_step *at = &kernel->steps[s];
        const pm_range whole = range_of_type(at->type);
        ranges[s] = whole;
        if (!needed[s] || isinf(whole.high))
            continue;
        if (at->kind == PM_STEP_LITERAL) {
            ranges[s] = just(at->literal.i);
        } else if (at->kind == PM_STEP_MAP) {
            pm_range exact = map_range(at, ranges);
            ranges[s] = exact.low >= whole.low && exact.high <= whole.high ? exact : whole;
        } else if (at->kind == PM_STEP_LOAD) {
            const pm_buffer *buffer = &source->program->buffers[at->access->buffer];
            if (buffer->kind == PM_BUFFER_CONSTANT && buffer->storage == PUMICE_INT32)
                PM_TRY(constant_range(source, buffer, &ranges[s]));
            ranges[s] = joined(ranges[s], just(at->access->fill.i));
        }
    }
    *range = ranges[step];
    return PUMICE_OK;
}

#include "cpu/jobs/codes.h"

#include <string.h>

enum {
    ADDED_STEPS = 3, // by staging
};

static bool is_map(const pm_step *step, pm_op op)
{
    return step->kind == PM_STEP_MAP && step->op == op;
}

// The load of bytes that the step widens, or -1.
static int widened_load(const pm_job_source *source, int step)
{
    const pm_step *steps = source->kernel->steps;
    if (!is_map(&steps[step], PM_OP_CAST))
        return -1;
    const pm_step *load = &steps[steps[step].args[0]];
    bool bytes = load->kind == PM_STEP_LOAD && load->access->index_count == 0 &&
                 (load->type == PUMICE_UINT8 || load->type == PUMICE_INT8) &&
                 source->program->buffers[load->access->buffer].storage == load->type;
    return bytes ? steps[step].args[0] : -1;
}

// It must be one of the codes, since it stands in for the padding.
static bool match_zero(const pm_job_source *source, pm_codes *codes)
{
    const pm_step *steps = source->kernel->steps, *zero = &steps[codes->zero];
    if (zero->kind == PM_STEP_LITERAL) {
        codes->known = (int32_t)zero->literal.i;
        return (uint64_t)(zero->literal.i + (codes->is_signed ? 128 : 0)) <= UINT8_MAX;
    }
    int load = widened_load(source, codes->zero);
    if (load < 0 || zero->loops || steps[load].type != steps[codes->load].type)
        return false;
    codes->stored = steps[load].access;
    return codes->stored->bound_count == 0;
}

bool pm_match_codes(const pm_job_source *source, int step, pm_codes *codes)
{
    const pm_step *steps = source->kernel->steps;
    *codes = (pm_codes){.operand = step, .zero = -1};
    if (steps[step].type != PUMICE_INT32 || step + ADDED_STEPS >= PM_MAX_STEPS)
        return false;
    int selected_bounds = 0;
    for (; is_map(&steps[step], PM_OP_SELECT); step = steps[step].args[1]) {
        const pm_step *inside = &steps[steps[step].args[0]], *fill = &steps[steps[step].args[2]];
        if (inside->kind != PM_STEP_INSIDE || fill->kind != PM_STEP_LITERAL || fill->literal.i != 0)
            return false;
        selected_bounds += inside->access->bound_count;
    }
    if (is_map(&steps[step], PM_OP_SUB)) {
        codes->zero = steps[step].args[1];
        step = steps[step].args[0];
    }
    codes->load = widened_load(source, step);
    if (codes->load < 0)
        return false;
    const pm_step *load = &steps[codes->load];
    codes->is_signed = load->type == PUMICE_INT8;
    if (codes->zero >= 0 && !match_zero(source, codes))
        return false;
    codes->pads_with_zero = selected_bounds == load->access->bound_count ||
                            (!codes->stored && load->access->fill.i == codes->known);
    return true;
}

bool pm_codes_are_in_place(const pm_job_source *source, const pm_codes *codes, int last_loop)
{
    return !codes->is_signed &&
           source->kernel->steps[codes->load].access->at.stride[last_loop] == 1;
}

static int append(pm_kernel *kernel, pm_step *steps, pm_step step)
{
    steps[kernel->step_count] = step;
    return kernel->step_count++;
}

static int append_sum(pm_kernel *kernel, pm_step *steps, int first, int second)
{
    return append(
        kernel, steps,
        (pm_step){PM_STEP_MAP, PUMICE_INT32, PM_OP_ADD, 2, {first, second}, steps[first].loops});
}

pumice_status pm_stage_codes(const pm_job_source *source, const pm_codes *codes, int last_loop,
                             bool *live, pm_staged *staged)
{
    pm_mark_needed(source->kernel, codes->operand, -1, live);
    pm_kernel kernel = *source->kernel;
    pm_step steps[PM_MAX_STEPS];
    kernel.step_count = codes->operand + 1;
    kernel.steps = memcpy(steps, kernel.steps, (size_t)kernel.step_count * sizeof(pm_step));

    // The operand plus its zero point, which is mostly just the load with that for its padding.
    int result = codes->operand;
    pm_access padded = *steps[codes->load].access;
    if (codes->pads_with_zero && !codes->stored) {
        padded.fill.i = codes->known;
        steps[codes->load].access = &padded;
        result = codes->load;
    } else if (codes->zero >= 0) {
        result = append_sum(&kernel, steps, result, codes->zero);
    }
    if (codes->is_signed) {
        int shift = append(&kernel, steps, (pm_step){.type = PUMICE_INT32, .literal.i = 128});
        result = append_sum(&kernel, steps, result, shift);
    }
    pm_job_source of_codes = *source;
    of_codes.kernel = &kernel;
    return pm_stage(&of_codes, result, PM_STAGED_BYTES, last_loop, (bool[PM_MAX_STEPS]){false},
                    staged);
}

int32_t pm_codes_zero(const pm_codes *codes, void *const *buffers)
{
    const int32_t shift = codes->is_signed ? 128 : 0;
    if (!codes->stored)
        return codes->known + shift;
    return ((const uint8_t *)buffers[codes->stored->buffer])[codes->stored->at.offset] ^ shift;
}

#include "cpu/jobs/coded.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

enum {
    // In shorter groups, the offsets and scales would outweigh the codes.
    SHORTEST_GROUP = 8,
};

static bool moves(const pm_kernel *kernel, int step)
{
    return kernel->steps[step].loops >> pm_last_loop(kernel, PM_LOOP_INNER) & 1;
}

// Whether the step computes in a type that holds any code plus any offset.
static bool is_roomy(const pm_step *step)
{
    return step->type == PUMICE_INT32 || step->type == PUMICE_FLOAT32;
}

// The width of the codes, if the step is a narrow integer plus values that stay put; else 0.
static int code_bits(const pm_kernel *kernel, int step)
{
    for (;;) {
        const pm_step *at = &kernel->steps[step];
        size_t bits = pumice_type_bits(at->type);
        if (bits <= 8 && !pm_type_is_float(at->type))
            return bits <= 4 ? 4 : 8;
        if (at->kind != PM_STEP_MAP)
            return 0;
        const pm_step *first = &kernel->steps[at->args[0]];
        bool narrow = pumice_type_bits(first->type) <= 8;
        bool exact_cast = at->op == PM_OP_CAST && !pm_type_is_float(first->type) &&
                          (is_roomy(at) || (narrow && at->type == PUMICE_FLOAT16));
        bool shifts = (at->op == PM_OP_ADD || at->op == PM_OP_SUB) && !moves(kernel, at->args[1]) &&
                      (is_roomy(at) || pm_is_single(at->type));
        if (!exact_cast && !shifts)
            return 0;
        step = at->args[0];
    }
}

// A column's least value in a group is its offset.
static void encode(const pm_arrangement *self, float *const *panels, int64_t width, char *to)
{
    const pm_coded *coded = self->context;
    const int64_t depth = coded->group_depth, group_bytes = pm_coded_group_bytes(coded, width);
    const int most = (1 << coded->bits) - 1, halves = coded->bits == 4;
    memset(to, 0, (size_t)(coded->groups * group_bytes));
    for (int64_t g = 0; g < coded->groups; g++, to += group_bytes) {
        const float *values = panels[0] + g * depth * width;
        float *offsets = memcpy(to, values, (size_t)width * sizeof(float));
        memcpy(offsets + width, panels[1] + g * depth * width, (size_t)width * sizeof(float));
        for (int64_t k = 1; k < depth; k++) {
            for (int64_t c = 0; c < width; c++)
                offsets[c] =
                    values[k * width + c] < offsets[c] ? values[k * width + c] : offsets[c];
        }
        for (int64_t k = 0; k < depth; k++) {
            uint8_t *restrict codes = (uint8_t *)to + (8 + (k >> halves)) * width;
            for (int64_t c = 0; c < width; c++) {
                float code = values[k * width + c] - offsets[c] + 0.5f;
                code = code < (float)most ? code : (float)most;
                codes[c] |= (uint8_t)((int)code << (k & halves) * 4);
            }
        }
    }
}

pumice_status pm_hold_coded(const pm_job_source *source, pm_coded *coded)
{
    const pm_kernel *kernel = source->kernel;
    const pm_step *weights = &kernel->steps[kernel->steps[kernel->anchor].args[1]];
    while (weights->kind == PM_STEP_MAP && weights->op == PM_OP_CAST &&
           weights->type == PUMICE_FLOAT32)
        weights = &kernel->steps[weights->args[0]];
    int64_t depth = kernel->loops[pm_last_loop(kernel, PM_LOOP_INNER)].size;
    *coded =
        (pm_coded){.groups = pm_role_size(kernel, PM_LOOP_INNER) / depth, .group_depth = depth};
    if (weights->kind != PM_STEP_MAP || weights->op != PM_OP_MUL || !pm_is_single(weights->type) ||
        depth < SHORTEST_GROUP)
        return PUMICE_OK;
    bool swapped = moves(kernel, weights->args[1]);
    int values = weights->args[swapped], scales = weights->args[!swapped];
    coded->bits = code_bits(kernel, values);
    if (coded->bits == 0 || moves(kernel, scales))
        return PUMICE_OK;

    pm_arrangement arrangement = {
        .name = "coded",
        .packer_count = 2,
        .column_bytes = coded->groups * pm_coded_group_bytes(coded, 1),
        .arrange = encode,
        .context = coded,
    };
    if (!pm_packer_compile(source, values, &arrangement.packers[0]) ||
        !pm_packer_compile(source, scales, &arrangement.packers[1]))
        return pm_out_of_memory(source->err);
    const char *panels = NULL;
    PM_TRY(pm_hold_panels(source, &arrangement, &panels));
    coded->panels = (const uint8_t *)panels;
    return PUMICE_OK;
}

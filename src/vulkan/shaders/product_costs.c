// Which variants of a matrix product fit a device, and how many cycles each should take there.
#include <math.h>

#include "base/integers.h"
#include "passes/constants.h"
#include "vulkan/shaders/families.h"

enum {
    REGISTERS = 65536, // in a processor
    MOST_REGISTERS = 255,
};

typedef struct problem {
    const pm_vk_capabilities *caps;
    pm_family family;
    int64_t batches, m, n, k;
    int element_bytes;
    bool along_n;
} problem;

// One variant, in the terms that all families share.
typedef struct tiling {
    int threads, warps, slices;
    int rows, cols;       // of a subgroup's tile, or a thread's in the portable family
    int block_m, block_n; // of a workgroup's
    int64_t steps;        // of one slice of the depth
    int registers, shared_bytes;
    double step_cycles; // what one step of one warp takes of its processor
} tiling;

static double cycles(const problem *p, const tiling *t, int unroll)
{
    int64_t groups = p->batches * pm_ceil_div(p->m, t->block_m) * pm_ceil_div(p->n, t->block_n);
    double each = (double)pm_ceil_div(groups, p->caps->processors);
    double resident =
        fmin(fmin(floor((double)REGISTERS / (t->registers * t->threads)), 2048.0 / t->threads), 24);
    resident = fmin(fmin(resident, floor(160000.0 / (t->shared_bytes + 1024))), each);

    double steps = (double)t->steps, parallel = fmin(resident * t->warps, 4) / 4;
    double compute = each * t->warps * (steps * t->step_cycles + 40) / parallel;
    double fetched = (double)(pm_min(t->block_m, p->m) + pm_min(t->block_n, p->n)) *
                     (double)(p->k * p->element_bytes);
    double traffic =
        each *
        (fetched + 2.0 * t->block_m * t->block_n * p->element_bytes + t->shared_bytes * 0.7) / 40;
    double alone = steps * t->step_cycles * 6 + t->registers * 12; // one warp's own instructions
    double latency = ceil(each / resident) * (ceil(steps / unroll) * 450 + 500 + alone +
                                              (t->slices > 1) * (150 + 10 * t->slices));
    return cbrt(pow(compute, 3) + pow(traffic, 3) + pow(latency, 3)) +
           0.15 * (compute + traffic + latency) + 8 * unroll;
}

static tiling describe(const problem *p, const uint16_t *knobs)
{
    const pm_vk_capabilities *caps = p->caps;
    int tile_m = knobs[PM_KNOB_TILE_M], tile_n = knobs[PM_KNOB_TILE_N],
        unroll = knobs[PM_KNOB_UNROLL];
    int lanes = knobs[PM_KNOB_LANES_M] * knobs[PM_KNOB_LANES_N] * knobs[PM_KNOB_LANES_K];
    bool portable = p->family == PM_FAMILY_PORTABLE;
    tiling t = {.threads = lanes * (portable ? 1 : (int)caps->subgroup_size),
                .slices = knobs[PM_KNOB_LANES_K],
                .rows = tile_m * (portable ? 1 : (int)caps->matrix_m),
                .cols = tile_n * (portable ? 4 : (int)caps->matrix_n)};
    t.warps = (int)pm_ceil_div(t.threads, 32);
    t.block_m = t.rows * knobs[PM_KNOB_LANES_M];
    t.block_n = t.cols * knobs[PM_KNOB_LANES_N];
    int depth = portable ? 4 : p->family == PM_FAMILY_QUADS ? 32 : (int)caps->matrix_k;
    t.steps = pm_ceil_div(pm_ceil_div(p->k, depth), t.slices);
    t.shared_bytes = t.slices > 1 ? t.block_m * t.block_n * t.slices * 4 : 0;

    if (portable) {
        int loads = tile_m + 4 * tile_n;
        double lines = tile_m * 32.0 / knobs[PM_KNOB_LANES_N] +
                       tile_n * 2.0 * p->element_bytes * fmax(1, 32.0 * t.slices / lanes);
        t.registers = 24 + t.rows * t.cols + unroll * loads * p->element_bytes;
        t.step_cycles = fmax(t.rows * t.cols + loads * (p->element_bytes == 2 ? 2.0 : 1.0), lines);
    } else if (p->family == PM_FAMILY_QUADS) {
        t.registers = 24 + tile_m * 4 + t.rows * t.cols / 32 + unroll * (t.rows + t.cols) / 2;
        t.step_cycles = fmax(t.rows * t.cols / 75.0, t.rows * 0.75 + t.cols * 0.5);
    } else {
        int block_k = t.slices * unroll * depth, staged = (t.block_m + t.block_n) * block_k * 2;
        t.registers = 48 + t.rows * t.cols / (int)caps->subgroup_size + staged / 4 / t.threads;
        t.shared_bytes = staged + (t.block_m + (p->along_n ? block_k : t.block_n)) * 16 +
                         lanes * (int)(caps->matrix_m * caps->matrix_n) * 4;
        t.step_cycles = depth * fmax(t.rows * t.cols / 2400.0, (t.rows + t.cols) / 64.0) +
                        staged / (64.0 * lanes * unroll);
    }
    return t;
}

// A variant whose half would cover the problem is only a slower twin of that half.
static bool is_oversized(const problem *p, const tiling *t, const uint16_t *knobs)
{
    int least_tile_n = p->family == PM_FAMILY_QUADS && p->along_n ? 2 : 1;
    return (t->block_m / 2 >= p->m && knobs[PM_KNOB_TILE_M] * knobs[PM_KNOB_LANES_M] > 1) ||
           (t->block_n / 2 >= p->n &&
            knobs[PM_KNOB_TILE_N] * knobs[PM_KNOB_LANES_N] > least_tile_n);
}

static void offer_depths(const problem *p, pm_vk_variant variant, pm_ranking *ranking)
{
    const pm_vk_capabilities *caps = p->caps;
    bool portable = p->family == PM_FAMILY_PORTABLE;
    uint16_t *knobs = variant.knobs;
    int64_t previous_steps = 0;
    for (knobs[PM_KNOB_LANES_K] = 1; knobs[PM_KNOB_LANES_K] <= (portable ? 64 : 16);
         knobs[PM_KNOB_LANES_K] *= 2) {
        // Only the best unrolling of each tiling is offered, which keeps the list varied.
        pm_vk_variant best = variant;
        double least = INFINITY;
        tiling t;
        for (knobs[PM_KNOB_UNROLL] = 1;
             knobs[PM_KNOB_UNROLL] <= (p->family == PM_FAMILY_QUADS ? 6 : 4);
             knobs[PM_KNOB_UNROLL]++) {
            t = describe(p, knobs);
            knobs[PM_KNOB_THREADS] = (uint16_t)t.threads;
            if (t.threads > (int)pm_min(caps->max_threads, 512) || t.steps == previous_steps ||
                is_oversized(p, &t, knobs))
                return;
            if (knobs[PM_KNOB_UNROLL] > t.steps || t.shared_bytes > (int)caps->shared_bytes ||
                t.registers > pm_min(MOST_REGISTERS, REGISTERS / t.threads))
                break;
            // A partly filled warp wastes its lanes, and is a last resort.
            double cost =
                cycles(p, &t, knobs[PM_KNOB_UNROLL]) * (portable && t.threads < 32 ? 2 : 1);
            if (caps->software)
                cost *= pow(knobs[PM_KNOB_TILE_M] * knobs[PM_KNOB_TILE_N] * knobs[PM_KNOB_UNROLL] +
                                t.slices,
                            2);
            if (cost < least) {
                least = cost;
                best = variant;
            }
        }
        if (least < INFINITY)
            pm_offer(ranking, best, least);
        previous_steps = t.steps;
    }
}

static pm_family choose_family(const pm_vk_context *context, const pm_kernel *kernel)
{
    const pm_access *weights = pm_contract_weights(context->program, kernel);
    bool packable =
        !weights || (!pm_is_image(context, weights->buffer) &&
                     context->program->buffers[weights->buffer].storage == PUMICE_FLOAT16);
    if (!kernel->narrow || !context->caps->matrix_m || !packable)
        return PM_FAMILY_PORTABLE;
    return context->caps->matrix_quads ? PM_FAMILY_QUADS : PM_FAMILY_STAGED;
}

void pm_rank_products(const pm_vk_context *context, const pm_kernel *kernel, pm_ranking *ranking)
{
    uint32_t padded = pm_product_padded_loops(kernel);
    problem p = {context->caps,
                 choose_family(context, kernel),
                 pm_role_loops(kernel, PM_LOOP_OUTER) && !context->specialise
                     ? 8
                     : pm_role_size(kernel, PM_LOOP_OUTER),
                 pm_nominal_size(context, kernel, PM_LOOP_M, padded),
                 pm_nominal_size(context, kernel, PM_LOOP_N, padded),
                 pm_nominal_size(context, kernel, PM_LOOP_INNER, padded),
                 kernel->narrow ? 2 : 4,
                 pm_second_runs_along_n(context->program, kernel)};
    bool portable = p.family == PM_FAMILY_PORTABLE;
    int most_lanes = portable ? 32 : 4,
        least_tile_n = p.family == PM_FAMILY_QUADS && p.along_n ? 2 : 1;
    pm_vk_variant variant = {(uint16_t)p.family};
    uint16_t *knobs = variant.knobs;
    for (knobs[PM_KNOB_TILE_M] = 1; knobs[PM_KNOB_TILE_M] <= (portable ? 8 : 4);
         knobs[PM_KNOB_TILE_M] *= 2)
        for (knobs[PM_KNOB_TILE_N] = (uint16_t)least_tile_n;
             knobs[PM_KNOB_TILE_N] <= (portable ? 2 : 4); knobs[PM_KNOB_TILE_N] *= 2)
            for (knobs[PM_KNOB_LANES_M] = 1; knobs[PM_KNOB_LANES_M] <= most_lanes;
                 knobs[PM_KNOB_LANES_M] *= 2)
                for (knobs[PM_KNOB_LANES_N] = 1; knobs[PM_KNOB_LANES_N] <= most_lanes;
                     knobs[PM_KNOB_LANES_N] *= 2)
                    offer_depths(&p, variant, ranking);
}

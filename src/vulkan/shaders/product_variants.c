// The variants of a matrix product that are worth trying, ranked by their cost.
#include <math.h>

#include "base/integers.h"
#include "passes/constants.h"
#include "vulkan/shaders/product_costs.h"

enum {
    MOST_THREADS = 512,
};

static int tile_m_unit(const pm_problem *p)
{
    return p->along_m ? 4 : 1;
}

// Operands that run along N reach a lane four columns at a time.
static int tile_n_unit(const pm_problem *p)
{
    return p->family == PM_FAMILY_QUADS && p->along_n ? 2 : 1;
}

// A variant whose half would cover the problem is only a slower twin of that half.
static bool is_oversized(const pm_problem *p, const pm_tiling *t, const uint16_t *knobs)
{
    return (t->block_m / 2 >= p->m &&
            knobs[PM_KNOB_TILE_M] * knobs[PM_KNOB_LANES_M] > tile_m_unit(p)) ||
           (t->block_n / 2 >= p->n &&
            knobs[PM_KNOB_TILE_N] * knobs[PM_KNOB_LANES_N] > tile_n_unit(p));
}

// Offers each split of the depth with its best unrolling only, which keeps the list varied; and
// where the processors are full, with none too, since registers then matter more than the model
// knows.
static void offer_depths(const pm_problem *p, pm_vk_variant variant, pm_ranking *ranking)
{
    uint16_t *knobs = variant.knobs;
    int64_t previous_steps = 0;
    for (knobs[PM_KNOB_LANES_K] = 1; knobs[PM_KNOB_LANES_K] <= 64; knobs[PM_KNOB_LANES_K] *= 2) {
        pm_vk_variant best = variant;
        double least = INFINITY;
        pm_tiling t;
        for (knobs[PM_KNOB_UNROLL] = 1;
             knobs[PM_KNOB_UNROLL] <= (p->family == PM_FAMILY_QUADS ? 6 : 4);
             knobs[PM_KNOB_UNROLL]++) {
            t = pm_tile(p, knobs);
            knobs[PM_KNOB_THREADS] = (uint16_t)t.threads;
            if (t.threads > pm_min(p->caps->max_threads, MOST_THREADS) ||
                t.steps == previous_steps || is_oversized(p, &t, knobs))
                return;
            if (t.unroll > t.steps || !pm_tiling_fits(p, &t))
                break;
            double cost = pm_tiling_cost(p, &t, knobs);
            if (pm_tiling_fills_device(p, &t) && t.unroll == 1) {
                pm_offer(ranking, variant, cost);
            } else if (cost < least) {
                least = cost;
                best = variant;
            }
        }
        if (least < INFINITY)
            pm_offer(ranking, best, least);
        previous_steps = t.steps;
    }
}

static void offer_grids(const pm_problem *p, pm_vk_variant variant, pm_ranking *ranking)
{
    int most = p->family == PM_FAMILY_PORTABLE ? 32 : 8;
    uint16_t *knobs = variant.knobs;
    for (knobs[PM_KNOB_LANES_M] = 1; knobs[PM_KNOB_LANES_M] <= most; knobs[PM_KNOB_LANES_M] *= 2)
        for (knobs[PM_KNOB_LANES_N] = 1; knobs[PM_KNOB_LANES_N] <= most;
             knobs[PM_KNOB_LANES_N] *= 2)
            offer_depths(p, variant, ranking);
    // Twelve subgroups fill a processor when each needs a third of a scheduler's registers.
    knobs[PM_KNOB_LANES_M] = 4;
    knobs[PM_KNOB_LANES_N] = 3;
    if (p->family == PM_FAMILY_QUADS)
        offer_depths(p, variant, ranking);
}

// A variant that puts operands in shared memory, two steps of the depth at a time.
static void offer_if_it_fits(const pm_problem *p, const uint16_t *grid, int m, int n,
                             pm_ranking *ranking)
{
    pm_vk_variant variant = {(uint16_t)p->family,
                             {0, 2, grid[0], grid[1], 1, (uint16_t)m, (uint16_t)n, true}};
    pm_tiling t = pm_tile(p, variant.knobs);
    variant.knobs[PM_KNOB_THREADS] = (uint16_t)t.threads;
    if (t.threads <= (int)p->caps->max_threads && pm_tiling_fits(p, &t) &&
        !is_oversized(p, &t, variant.knobs))
        pm_offer(ranking, variant, pm_tiling_cost(p, &t, variant.knobs));
}

static void offer_shared_rows(const pm_problem *p, pm_ranking *ranking)
{
    static const uint16_t grids[][2] = {{1, 4}, {1, 6}, {1, 8}, {1, 12}, {2, 2}};
    for (size_t i = 0; i < PM_COUNT(grids); i++)
        for (int m = 2; m <= 8; m++)
            for (int n = tile_n_unit(p); n <= 4; n += tile_n_unit(p))
                offer_if_it_fits(p, grids[i], m, n, ranking);
}

static void offer_shared_tiles(const pm_problem *p, pm_ranking *ranking)
{
    static const uint16_t grids[][2] = {{8, 8}, {16, 8}, {8, 16}, {16, 16}, {32, 8}};
    for (size_t i = 0; i < PM_COUNT(grids); i++)
        for (int m = 4; m <= 8; m += 4)
            for (int n = 1; n <= 2; n++)
                offer_if_it_fits(p, grids[i], m, n, ranking);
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
    // A bit for each TILE_M, and for each TILE_N, that a family tries.
    static const uint16_t tiles[][2] = {
        [PM_FAMILY_PORTABLE] = {1 << 1 | 1 << 2 | 1 << 4 | 1 << 8, 1 << 1 | 1 << 2},
        [PM_FAMILY_STAGED] = {1 << 1 | 1 << 2 | 1 << 4, 1 << 1 | 1 << 2 | 1 << 4},
        [PM_FAMILY_QUADS] = {1 << 1 | 1 << 2 | 1 << 3 | 1 << 4,
                             1 << 1 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6 | 1 << 8},
    };
    uint32_t padded = pm_product_padded_loops(kernel);
    bool batches_vary = pm_role_loops(kernel, PM_LOOP_OUTER) && !context->specialise;
    pm_problem p = {context->caps,
                    choose_family(context, kernel),
                    (batches_vary ? 8 : pm_role_size(kernel, PM_LOOP_OUTER)) * (kernel->twins + 1),
                    pm_nominal_size(context, kernel, PM_LOOP_M, padded),
                    pm_nominal_size(context, kernel, PM_LOOP_N, padded),
                    pm_nominal_size(context, kernel, PM_LOOP_INNER, padded),
                    kernel->narrow ? 2 : 4,
                    pm_second_runs_along_n(context->program, kernel)};
    p.along_m = p.family == PM_FAMILY_PORTABLE && pm_first_runs_along_m(context, kernel);
    if (p.family == PM_FAMILY_QUADS)
        offer_shared_rows(&p, ranking);
    else if (p.family == PM_FAMILY_PORTABLE)
        offer_shared_tiles(&p, ranking);
    pm_vk_variant sharer = ranking->count ? ranking->variants[0] : (pm_vk_variant){0};
    double sharer_cost = ranking->count ? ranking->costs[0] : 0;
    for (uint16_t m = 1; m <= 8; m++)
        for (uint16_t n = 1; n <= 8; n++)
            if (tiles[p.family][0] >> m & tiles[p.family][1] >> n & 1 && m % tile_m_unit(&p) == 0 &&
                n % tile_n_unit(&p) == 0)
                offer_grids(&p,
                            (pm_vk_variant){(uint16_t)p.family,
                                            {[PM_KNOB_TILE_M] = m, [PM_KNOB_TILE_N] = n}},
                            ranking);
    // The prices are one GPU's, so the tuner always gets to try shared memory.
    if (sharer_cost > ranking->costs[ranking->count - 1])
        ranking->variants[ranking->count - 1] = sharer;
}

// The subgroups of a workgroup share out a row of scores, and each holds its part in registers.
void pm_rank_attention(const pm_vk_context *context, const pm_kernel *kernel, pm_ranking *ranking)
{
    int64_t steps = pm_ceil_div(pm_role_size(kernel, PM_LOOP_INNER), 32),
            rows = pm_role_size(kernel, PM_LOOP_M);
    uint16_t tile_n = (uint16_t)(2 * pm_ceil_div(pm_role_size(kernel, PM_LOOP_N), 32));
    bool full = context->specialise && pm_role_size(kernel, PM_LOOP_OUTER) * rows >
                                           128 * (int64_t)context->caps->processors;
    if (!context->specialise)
        steps = pm_round_up(steps, 8);
    for (uint16_t slices = 1; slices <= 8 && slices < 2 * steps; slices *= 2) {
        uint16_t unroll = (uint16_t)pm_ceil_div(steps, slices);
        if (unroll > 4 || (uint32_t)(tile_n * slices * 1024 + 4096) > context->caps->shared_bytes)
            continue;
        pm_vk_variant variant = {PM_FAMILY_QUADS,
                                 {(uint16_t)(slices * 32), unroll, 1, 1, slices, 1, tile_n}};
        // A full device wants the least work. On any other, four subgroups are the quickest.
        pm_offer(ranking, variant, full ? slices : fabs(log2(slices) - 1.9));
    }
}

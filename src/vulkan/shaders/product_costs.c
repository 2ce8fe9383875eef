// Which variants of a matrix product fit a device, and how many cycles each should take there.
#include <math.h>

#include "base/integers.h"
#include "passes/constants.h"
#include "vulkan/shaders/families.h"

enum {
    REGISTERS = 65536, // in a processor
    MOST_REGISTERS = 255,
    MOST_THREADS = 512,
};

// Cycles for each thing that a kernel does: a least-squares fit to the tuner's timings on an H100.
typedef struct prices {
    double multiply, load, result;  // to issue
    double cached_a, cached_b;      // of the first-level cache, for one load
    double fetched, stored, shared; // for a byte
    double trip, start, slice,
        serial;  // latency: a trip to memory; and a factor on a warp's own work
    double code; // for each load and store in the shader's text
} prices;

static const prices price_lists[] = {
    [PM_FAMILY_PORTABLE] = {1.8, 6, 48, 3.6, 1.9, 0.005, 0.048, 0.009, 800, 260, 2, 0.4, 59},
    [PM_FAMILY_STAGED] = {8.8, 4, 81, 4.5, 0.7, 0.034, 0.033, 0.055, 690, 740, 4.7, 1.1, 6.1},
    [PM_FAMILY_QUADS] = {1.3, 5.4, 14, 10, 0.6, 0.018, 0.06, 0.003, 490, 810, 1.5, 4.9, 2.2},
};

// For the quads variants that share A.
static const prices sharing_prices = {5.8,   9.5, 13,  4.3, 0.61, 0.0064, 0.055,
                                      0.027, 720, 340, 0,   0.22, 70};

typedef struct problem {
    const pm_vk_capabilities *caps;
    pm_family family;
    int64_t batches, m, n, k;
    int element_bytes;
    bool along_n, along_m;
} problem;

// One variant, in the terms that all families share.
typedef struct tiling {
    int threads, slices, unroll;
    int block_m, block_n; // of a workgroup
    const prices *price;
    int64_t steps; // of one slice of the depth
    int registers, shared_bytes;
    double multiplies, loads, cached_a, cached_b; // in one step of one warp
    double results;                               // vectors of one thread
} tiling;

// Workgroups that one processor holds at once. Each of its four schedulers has its own registers.
static int64_t room_for(const tiling *t)
{
    int64_t warps = pm_ceil_div(t->threads, 32);
    int64_t by_registers = REGISTERS / 4 / 32 / pm_round_up(t->registers, 8) * 4 / warps;
    return pm_min(pm_min(by_registers, 160000 / (t->shared_bytes + 1024)), pm_min(64 / warps, 24));
}

// And how many it has to run.
static int64_t share_of(const problem *p, const tiling *t)
{
    int64_t groups = p->batches * pm_ceil_div(p->m, t->block_m) * pm_ceil_div(p->n, t->block_n);
    return pm_ceil_div(groups, p->caps->processors);
}

static double cycles(const problem *p, const tiling *t)
{
    const prices *price = t->price;
    double each = (double)share_of(p, t), resident = fmin((double)room_for(t), each);
    double steps = (double)t->steps, warps = (double)pm_ceil_div(t->threads, 32);

    double own = steps * (t->multiplies * price->multiply + t->loads * price->load) +
                 t->results * price->result;
    double issue = each * warps * own / fmin(resident * warps, 4);
    double cache =
        each * warps * steps * (t->cached_a * price->cached_a + t->cached_b * price->cached_b);
    double fetched = (double)(pm_min(t->block_m, p->m) + pm_min(t->block_n, p->n)) * (double)p->k;
    double traffic =
        each *
        (p->element_bytes * (fetched * price->fetched + t->block_m * t->block_n * price->stored) +
         t->shared_bytes * price->shared);
    double latency = each / resident *
                     (ceil(steps / t->unroll) * price->trip + price->start +
                      (t->slices - 1) * price->slice + own * price->serial);
    // Few warps cannot hide each other's waits.
    double busy =
        sqrt(issue * issue + cache * cache + traffic * traffic) * (1 + 3 / (resident * warps));
    return sqrt(busy * busy + latency * latency) +
           (t->unroll * t->loads + t->results) * price->code;
}

static tiling describe(const problem *p, const uint16_t *knobs)
{
    const pm_vk_capabilities *caps = p->caps;
    bool portable = p->family == PM_FAMILY_PORTABLE;
    int owners = knobs[PM_KNOB_LANES_M] * knobs[PM_KNOB_LANES_N],
        lanes = owners * knobs[PM_KNOB_LANES_K];
    int width = portable ? 1 : (int)caps->subgroup_size;
    int rows = knobs[PM_KNOB_TILE_M] * (portable ? 1 : (int)caps->matrix_m);
    int cols = knobs[PM_KNOB_TILE_N] * (portable ? 4 : (int)caps->matrix_n);
    int depth = portable ? 4 : p->family == PM_FAMILY_QUADS ? 32 : (int)caps->matrix_k;
    tiling t = {lanes * width,
                knobs[PM_KNOB_LANES_K],
                knobs[PM_KNOB_UNROLL],
                rows * knobs[PM_KNOB_LANES_M],
                cols * knobs[PM_KNOB_LANES_N],
                &price_lists[p->family]};
    t.steps = pm_ceil_div(pm_ceil_div(p->k, depth), t.slices);
    t.shared_bytes = t.slices > 1 ? t.block_m * t.block_n * t.slices * 4 : 0;
    t.results = rows * cols / (4.0 * width);
    t.registers = 16 + rows * cols / width;

    if (portable) {
        t.registers += 8 + t.unroll * (rows + cols) * p->element_bytes;
        t.multiplies = rows * cols * 4;
        t.loads = rows + cols;
        t.cached_a = rows * 4.0 / knobs[PM_KNOB_LANES_N];
        t.cached_b = cols * p->element_bytes * fmax(1, 32.0 / owners) / 8;
    } else if (knobs[PM_KNOB_SHARES_A]) {
        t.price = &sharing_prices;
        t.registers += 32 + cols + t.block_m * 32 / t.threads;
        t.shared_bytes = t.block_m * 256;
        t.multiplies = rows * cols / 64.0;
        t.cached_a = rows / 8.0;
        t.cached_b = cols / 8.0;
        t.loads = t.cached_b + t.block_m * 4.0 / t.threads;
    } else if (p->family == PM_FAMILY_QUADS) {
        t.registers += t.unroll * (rows + cols) / 2;
        t.multiplies = rows * cols / 64.0;
        t.cached_a = rows / 8.0;
        t.cached_b = cols / 8.0;
        t.loads = t.cached_a + t.cached_b;
    } else {
        int block_k = t.slices * t.unroll * depth, staged = (t.block_m + t.block_n) * block_k * 2;
        int padding = (t.block_m + (p->along_n ? block_k : t.block_n)) * 16;
        t.registers += 32 + staged / 4 / t.threads;
        t.shared_bytes =
            (int)pm_max(staged + padding, lanes * (int)caps->matrix_m * (cols * 4 + 16));
        t.multiplies = rows * cols * depth / 2048.0;
        t.cached_a = (rows + cols) * depth / 256.0;
        t.loads = t.cached_b = staged / (16.0 * t.threads * t.unroll);
    }
    return t;
}

static int tile_m_unit(const problem *p)
{
    return p->along_m ? 4 : 1;
}

// Operands that run along N reach a lane four columns at a time.
static int tile_n_unit(const problem *p)
{
    return p->family == PM_FAMILY_QUADS && p->along_n ? 2 : 1;
}

// A variant whose half would cover the problem is only a slower twin of that half.
static bool is_oversized(const problem *p, const tiling *t, const uint16_t *knobs)
{
    return (t->block_m / 2 >= p->m &&
            knobs[PM_KNOB_TILE_M] * knobs[PM_KNOB_LANES_M] > tile_m_unit(p)) ||
           (t->block_n / 2 >= p->n &&
            knobs[PM_KNOB_TILE_N] * knobs[PM_KNOB_LANES_N] > tile_n_unit(p));
}

static double cost_of(const problem *p, const tiling *t, const uint16_t *knobs)
{
    double cost =
        cycles(p, t) * (t->threads < 32 && p->family == PM_FAMILY_PORTABLE ? 2 : 1); // idle lanes
    double code = knobs[PM_KNOB_TILE_M] * knobs[PM_KNOB_TILE_N] * t->unroll + t->slices;
    return p->caps->software ? cost * code * code : cost;
}

// Offers each split of the depth with its best unrolling only, which keeps the list varied; and
// where the processors are full, with none too, since registers then matter more than the model
// knows.
static void offer_depths(const problem *p, pm_vk_variant variant, pm_ranking *ranking)
{
    uint16_t *knobs = variant.knobs;
    int64_t previous_steps = 0;
    for (knobs[PM_KNOB_LANES_K] = 1; knobs[PM_KNOB_LANES_K] <= 64; knobs[PM_KNOB_LANES_K] *= 2) {
        pm_vk_variant best = variant;
        double least = INFINITY;
        tiling t;
        for (knobs[PM_KNOB_UNROLL] = 1;
             knobs[PM_KNOB_UNROLL] <= (p->family == PM_FAMILY_QUADS ? 6 : 4);
             knobs[PM_KNOB_UNROLL]++) {
            t = describe(p, knobs);
            knobs[PM_KNOB_THREADS] = (uint16_t)t.threads;
            if (t.threads > pm_min(p->caps->max_threads, MOST_THREADS) ||
                t.steps == previous_steps || is_oversized(p, &t, knobs))
                return;
            if (t.unroll > t.steps || t.shared_bytes > (int)p->caps->shared_bytes ||
                t.registers > MOST_REGISTERS || room_for(&t) == 0)
                break;
            double cost = cost_of(p, &t, knobs);
            if (share_of(p, &t) > room_for(&t) && t.unroll == 1) {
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

static void offer_grids(const problem *p, pm_vk_variant variant, pm_ranking *ranking)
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

static void offer_shared_rows(const problem *p, pm_ranking *ranking)
{
    static const uint16_t grids[][2] = {{1, 4}, {1, 6}, {1, 8}, {1, 12}, {2, 2}};
    for (size_t i = 0; i < PM_COUNT(grids); i++) {
        for (uint16_t m = 2; m <= 8; m++) {
            for (uint16_t n = (uint16_t)tile_n_unit(p); n <= 4; n += tile_n_unit(p)) {
                uint16_t threads = (uint16_t)(grids[i][0] * grids[i][1] * 32);
                pm_vk_variant variant = {PM_FAMILY_QUADS,
                                         {threads, 2, grids[i][0], grids[i][1], 1, m, n, true}};
                tiling t = describe(p, variant.knobs);
                if (t.shared_bytes <= (int)p->caps->shared_bytes && t.registers <= MOST_REGISTERS &&
                    room_for(&t) && !is_oversized(p, &t, variant.knobs))
                    pm_offer(ranking, variant, cost_of(p, &t, variant.knobs));
            }
        }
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
    // A bit for each TILE_M, and for each TILE_N, that a family tries.
    static const uint16_t tiles[][2] = {
        [PM_FAMILY_PORTABLE] = {1 << 1 | 1 << 2 | 1 << 4 | 1 << 8, 1 << 1 | 1 << 2},
        [PM_FAMILY_STAGED] = {1 << 1 | 1 << 2 | 1 << 4, 1 << 1 | 1 << 2 | 1 << 4},
        [PM_FAMILY_QUADS] = {1 << 1 | 1 << 2 | 1 << 3 | 1 << 4,
                             1 << 1 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6 | 1 << 8},
    };
    uint32_t padded = pm_product_padded_loops(kernel);
    bool batches_vary = pm_role_loops(kernel, PM_LOOP_OUTER) && !context->specialise;
    problem p = {context->caps,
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
    for (uint16_t m = 1; m <= 8; m++)
        for (uint16_t n = 1; n <= 8; n++)
            if (tiles[p.family][0] >> m & tiles[p.family][1] >> n & 1 && m % tile_m_unit(&p) == 0 &&
                n % tile_n_unit(&p) == 0)
                offer_grids(&p,
                            (pm_vk_variant){(uint16_t)p.family,
                                            {[PM_KNOB_TILE_M] = m, [PM_KNOB_TILE_N] = n}},
                            ranking);
}

// LANES_K subgroups share out a row of scores, and each holds its part in registers. LANES_M such
// teams find each other's keys and values in the cache, which matters once the device is full.
void pm_rank_attention(const pm_vk_context *context, const pm_kernel *kernel, pm_ranking *ranking)
{
    int64_t steps = pm_ceil_div(pm_role_size(kernel, PM_LOOP_INNER), 32),
            rows = pm_role_size(kernel, PM_LOOP_M);
    uint16_t tile_n = (uint16_t)(2 * pm_ceil_div(pm_role_size(kernel, PM_LOOP_N), 32));
    bool full = context->specialise && pm_role_size(kernel, PM_LOOP_OUTER) * rows >
                                           128 * (int64_t)context->caps->processors;
    if (!context->specialise)
        steps = pm_round_up(steps, 8);
    for (uint16_t teams = 1; teams == 1 || (teams <= 8 && full && rows > teams * 8); teams *= 2) {
        for (uint16_t slices = 1; slices * teams <= 8 && slices < 2 * steps; slices *= 2) {
            uint16_t unroll = (uint16_t)pm_ceil_div(steps, slices), subgroups = teams * slices;
            uint32_t shared_bytes = (uint32_t)(tile_n * subgroups * 1024 + 4096);
            if (unroll > 4 || shared_bytes > context->caps->shared_bytes)
                continue;
            pm_vk_variant variant = {
                PM_FAMILY_QUADS, {(uint16_t)(subgroups * 32), unroll, teams, 1, slices, 1, tile_n}};
            // A full device wants the least work. On any, four subgroups are the quickest.
            pm_offer(ranking, variant, (full ? slices : 0) + fabs(log2(subgroups) - 1.9));
        }
    }
}

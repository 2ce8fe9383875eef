#include "vulkan/shaders/product_costs.h"

#include <math.h>

#include "base/integers.h"

enum {
    REGISTERS = 65536, // in a processor
    MOST_REGISTERS = 255,
};

// Cycles for each thing that a kernel does: a least-squares fit to the tuner's timings on an H100.
typedef struct pm_prices {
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

// For the variants that put operands in shared memory.
static const prices sharing_price_lists[] = {
    [PM_FAMILY_PORTABLE] = {0.5, 99, 190, 2.1, 2.1, 0.0057, 0.037, 0.0088, 630, 2900, 0, 0.2, 30},
    [PM_FAMILY_QUADS] = {5.8, 9.5, 13, 4.3, 0.61, 0.0064, 0.055, 0.027, 720, 340, 0, 0.22, 70},
};

// Workgroups that one processor holds at once. Each of its four schedulers has its own registers.
static int64_t room_for(const pm_tiling *t)
{
    int64_t warps = pm_ceil_div(t->threads, 32);
    int64_t by_registers = REGISTERS / 4 / 32 / pm_round_up(t->registers, 8) * 4 / warps;
    return pm_min(pm_min(by_registers, 160000 / (t->shared_bytes + 1024)), pm_min(64 / warps, 24));
}

// And how many it has to run.
static int64_t share_of(const pm_problem *p, const pm_tiling *t)
{
    int64_t groups = p->batches * pm_ceil_div(p->m, t->block_m) * pm_ceil_div(p->n, t->block_n);
    return pm_ceil_div(groups, p->caps->processors);
}

static double cycles(const pm_problem *p, const pm_tiling *t)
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

pm_tiling pm_tile(const pm_problem *p, const uint16_t *knobs)
{
    const pm_vk_capabilities *caps = p->caps;
    bool portable = p->family == PM_FAMILY_PORTABLE;
    int owners = knobs[PM_KNOB_LANES_M] * knobs[PM_KNOB_LANES_N],
        lanes = owners * knobs[PM_KNOB_LANES_K];
    int width = portable ? 1 : (int)caps->subgroup_size;
    int rows = knobs[PM_KNOB_TILE_M] * (portable ? 1 : (int)caps->matrix_m);
    int cols = knobs[PM_KNOB_TILE_N] * (portable ? 4 : (int)caps->matrix_n);
    int depth = portable ? 4 : p->family == PM_FAMILY_QUADS ? 32 : (int)caps->matrix_k;
    pm_tiling t = {lanes * width,
                   knobs[PM_KNOB_LANES_K],
                   knobs[PM_KNOB_UNROLL],
                   rows * knobs[PM_KNOB_LANES_M],
                   cols * knobs[PM_KNOB_LANES_N],
                   &(knobs[PM_KNOB_SHARES_A] ? sharing_price_lists : price_lists)[p->family]};
    t.steps = pm_ceil_div(pm_ceil_div(p->k, depth), t.slices);
    t.shared_bytes = t.slices > 1 ? t.block_m * t.block_n * t.slices * 4 : 0;
    t.results = rows * cols / (4.0 * width);
    t.registers = 16 + rows * cols / width;

    if (portable && knobs[PM_KNOB_SHARES_A]) {
        int copies = (t.block_m + t.block_n) / 4 * t.unroll;
        t.registers += 24 + rows + cols + 16 * (int)pm_ceil_div(copies, t.threads);
        t.shared_bytes = copies * 128 + 256;
        t.multiplies = rows * cols * 4;
        t.loads = (double)(t.block_m + t.block_n) / t.threads;
        t.cached_a = rows;
        t.cached_b = cols;
    } else if (portable) {
        t.registers += 8 + t.unroll * (rows + cols) * p->element_bytes;
        t.multiplies = rows * cols * 4;
        t.loads = rows + cols;
        t.cached_a = rows * 4.0 / knobs[PM_KNOB_LANES_N];
        t.cached_b = cols * p->element_bytes * fmax(1, 32.0 / owners) / 8;
    } else if (knobs[PM_KNOB_SHARES_A]) {
        t.registers += 28 + cols + t.block_m * 32 / t.threads;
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

double pm_tiling_cost(const pm_problem *p, const pm_tiling *t, const uint16_t *knobs)
{
    double cost =
        cycles(p, t) * (t->threads < 32 && p->family == PM_FAMILY_PORTABLE ? 2 : 1); // idle lanes
    double code = knobs[PM_KNOB_TILE_M] * knobs[PM_KNOB_TILE_N] * t->unroll + t->slices;
    return p->caps->software ? cost * code * code : cost;
}

bool pm_tiling_fits(const pm_problem *p, const pm_tiling *t)
{
    return t->shared_bytes <= (int)p->caps->shared_bytes && t->registers <= MOST_REGISTERS &&
           room_for(t) > 0;
}

bool pm_tiling_fills_device(const pm_problem *p, const pm_tiling *t)
{
    return share_of(p, t) > room_for(t);
}

// The variants of every kernel but products, and how many cycles each should take.
#include <math.h>

#include "base/integers.h"
#include "vulkan/shaders/families.h"

enum {
    LARGEST_UNROLLED_WINDOW = 49,
};

// Cycles on one processor: the latency of a thread's dependent steps, plus the work of all threads.
static double row_cost(const pm_vk_context *context, const pm_kernel *kernel,
                       const pm_row_shape *shape, int64_t rows, int64_t items,
                       const uint16_t *knobs)
{
    int threads = knobs[PM_KNOB_THREADS], lanes = knobs[PM_KNOB_LANES_K];
    int64_t groups = pm_ceil_div(pm_ceil_div(rows, threads / lanes), context->caps->processors);
    int unroll = knobs[PM_KNOB_UNROLL], passes = shape->reductions + shape->stores_elements;
    int reads = items <= unroll ? 1 : passes; // a row that fits is kept in registers
    int run = shape->rows_adjacent ? threads / lanes : lanes;
    int span = shape->rows_adjacent && lanes > 1 ? threads : lanes;
    double shuffles = log2((double)pm_min(lanes, 32));
    double shares =
        ceil(log2(fmax(1, (double)span / pm_shuffle_width(context->caps, threads, lanes))) / 3);
    double steps = (double)(items * kernel->step_count) * (reads > 1 ? 1.5 : 1);
    double latency = 400 + reads * 400.0 * (double)pm_ceil_div(items, unroll) + 20 * steps +
                     shape->reductions * (30 * shuffles + 150 * shares);
    double scattered = 8.0 / (double)pm_min(run, 8);
    double work = 10 + steps + (double)(reads * items) * 6 * scattered +
                  shape->reductions * (2 * shuffles + 8 * shares);
    return (double)pm_ceil_div(groups, pm_min(1536 / threads, 24)) * latency +
           (double)groups * (threads / 32.0) * work;
}

static void rank_reductions(const pm_vk_context *context, const pm_kernel *kernel,
                            pm_ranking *ranking)
{
    const pm_vk_capabilities *caps = context->caps;
    pm_row_shape shape = pm_row_shape_of(kernel);
    int64_t rows = pm_ceil_div(pm_nominal_size(context, kernel, PM_LOOP_OUTER, shape.padded_loops),
                               shape.row_width);
    int64_t cols = pm_ceil_div(pm_nominal_size(context, kernel, PM_LOOP_INNER, shape.padded_loops),
                               shape.col_width);
    ranking->limit = (int)pm_min(ranking->limit, 16);
    // Where the rows alone fill the device, sharing out a few scalars only adds threads.
    bool alone = cols <= 4 && shape.col_width == 1 && rows >= 1024 * (int64_t)caps->processors;
    for (int threads = 64; threads <= (int)pm_min(caps->max_threads, 1024); threads *= 2) {
        for (int lanes = 1; lanes <= (alone ? 1 : threads) && lanes < 2 * cols; lanes *= 2) {
            // Reductions of one type take turns in one shared array.
            if (lanes > 1 && (uint32_t)(threads * 16 * pm_min(shape.reductions, 4) /
                                        (shape.row_width == 4 ? 1 : 2)) > caps->shared_bytes)
                continue;
            int64_t items = pm_ceil_div(cols, lanes);
            int64_t unroll = lanes == 1 && items <= LARGEST_UNROLLED_WINDOW
                                 ? items
                                 : pm_ceil_div(items, pm_ceil_div(items, 8));
            if (caps->software)
                unroll = pm_min(unroll, 2);
            pm_vk_variant variant = {PM_FAMILY_ROWS,
                                     {[PM_KNOB_THREADS] = (uint16_t)threads,
                                      [PM_KNOB_UNROLL] = (uint16_t)unroll,
                                      [PM_KNOB_LANES_K] = (uint16_t)lanes}};
            pm_offer(ranking, variant,
                     row_cost(context, kernel, &shape, rows, items, variant.knobs));
        }
    }
}

void pm_rank_rows(const pm_vk_context *context, const pm_kernel *kernel, pm_ranking *ranking)
{
    if (kernel->kind == PM_KERNEL_ROWS) {
        rank_reductions(context, kernel, ranking);
        return;
    }
    uint16_t family = kernel->kind == PM_KERNEL_SCAN   ? PM_FAMILY_SCAN
                      : kernel->kind == PM_KERNEL_SORT ? PM_FAMILY_SORT
                                                       : PM_FAMILY_MAP;
    bool long_rows = pm_role_size(kernel, PM_LOOP_INNER) > 256;
    pm_offer(ranking, (pm_vk_variant){family, {128, 1, [PM_KNOB_LANES_K] = long_rows ? 128 : 1}},
             0);
    if (kernel->kind == PM_KERNEL_MAP && context->specialise && context->caps->max_threads >= 256 &&
        pm_role_size(kernel, PM_LOOP_OUTER) >= 65536)
        for (uint16_t items = 1; items <= 4; items *= 2)
            pm_offer(ranking, (pm_vk_variant){family, {256, items}}, items - 2);
}

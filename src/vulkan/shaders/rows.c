// Maps, scatters, reductions, scans and sorts. Each sees its outer loops as rows, and its inner
// loops as columns.
#include <math.h>
#include <stdio.h>

#include "base/integers.h"
#include "vulkan/kernel_sources.h"
#include "vulkan/shaders/families.h"
#include "vulkan/shaders/hooks.h"

enum {
    LARGEST_UNROLLED_WINDOW = 49,
};

static const pm_access *reduced_load(const pm_kernel *kernel)
{
    return pm_main_load(kernel, kernel->steps[kernel->anchor].args[0]);
}

// Whether neighbouring rows are neighbours in memory, rather than neighbouring columns.
static bool rows_are_adjacent(const pm_kernel *kernel)
{
    const pm_access *load = reduced_load(kernel);
    int last = pm_last_loop(kernel, PM_LOOP_OUTER);
    return load && last >= 0 && load->at.stride[last] == 1;
}

int pm_rows_vector_loop(const pm_kernel *kernel)
{
    int last = pm_last_loop(kernel, PM_LOOP_OUTER);
    if (kernel->kind == PM_KERNEL_MAP)
        return pm_is_aligned(kernel, &kernel->store, last, 4) ? last : -1;
    if (kernel->kind != PM_KERNEL_ROWS || !reduced_load(kernel))
        return -1;
    for (int s = 0; s < kernel->step_count; s++)
        if (kernel->steps[s].kind == PM_STEP_REDUCE &&
            pumice_type_bits(kernel->steps[s].type) == 64)
            return -1;
    int loop = rows_are_adjacent(kernel) ? last : kernel->loop_count - 1;
    return pm_is_aligned(kernel, reduced_load(kernel), loop, 4) ? loop : -1;
}

typedef struct row_shape {
    int vector_loop;
    uint32_t padded_loops;
    int row_width, col_width;
    int reductions;
    bool stores_elements;
} row_shape;

static row_shape shape_of(const pm_kernel *kernel)
{
    int loop = pm_rows_vector_loop(kernel);
    bool inner = loop >= 0 && kernel->loops[loop].role == PM_LOOP_INNER;
    row_shape shape = {loop, loop < 0 ? 0 : 1U << loop, loop >= 0 && !inner ? 4 : 1, inner ? 4 : 1};
    for (int s = 0; s < kernel->step_count; s++)
        shape.reductions += kernel->steps[s].kind == PM_STEP_REDUCE;
    shape.stores_elements =
        pm_linear_loops(&kernel->store.at) & pm_role_loops(kernel, PM_LOOP_INNER);
    return shape;
}

static int shuffle_width(const pm_vk_capabilities *caps, int threads, int lanes)
{
    bool usable = caps->subgroup_arithmetic && caps->subgroup_size && lanes > 1;
    return usable && threads % (int)caps->subgroup_size == 0 ? (int)caps->subgroup_size : 1;
}

// Cycles on one processor: the latency of a thread's dependent steps, plus the work of all threads.
static double row_cost(const pm_vk_context *context, const pm_kernel *kernel,
                       const row_shape *shape, int64_t rows, int64_t items, const uint16_t *knobs)
{
    int threads = knobs[PM_KNOB_THREADS], lanes = knobs[PM_KNOB_LANES_K];
    int64_t groups = pm_ceil_div(pm_ceil_div(rows, threads / lanes), context->caps->processors);
    int passes = shape->reductions + shape->stores_elements;
    int run = rows_are_adjacent(kernel) ? threads / lanes : lanes;
    int span = rows_are_adjacent(kernel) && lanes > 1 ? threads : lanes;
    double shuffles = log2(pm_min(lanes, 32));
    double shares =
        ceil(log2(fmax(1, (double)span / shuffle_width(context->caps, threads, lanes))) / 3);
    double latency = 400 + passes * 250.0 * (double)pm_ceil_div(items, knobs[PM_KNOB_UNROLL]) +
                     shape->reductions * (30 * shuffles + 120 * shares);
    double scattered = 8.0 / (double)pm_min(run, 8);
    double work = 20 + (double)(passes * items) * (2 + 2 * scattered) +
                  shape->reductions * (2 * shuffles + 8 * shares);
    return (double)pm_ceil_div(groups, pm_min(1536 / threads, 24)) * latency +
           (double)groups * (threads / 32.0) * work;
}

static void rank_reductions(const pm_vk_context *context, const pm_kernel *kernel,
                            pm_ranking *ranking)
{
    const pm_vk_capabilities *caps = context->caps;
    row_shape shape = shape_of(kernel);
    int64_t rows = pm_ceil_div(pm_nominal_size(context, kernel, PM_LOOP_OUTER, shape.padded_loops),
                               shape.row_width);
    int64_t cols = pm_ceil_div(pm_nominal_size(context, kernel, PM_LOOP_INNER, shape.padded_loops),
                               shape.col_width);
    ranking->limit = (int)pm_min(ranking->limit, 16);
    for (int threads = 64; threads <= (int)pm_min(caps->max_threads, 1024); threads *= 2) {
        for (int lanes = 1; lanes <= threads && lanes < 2 * cols; lanes *= 2) {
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
            pm_offer(ranking, (pm_vk_variant){family, {256, items}}, items);
}

// Opens a hook in which the reductions before step `end` are known.
static void open_hook(pm_writer *w, pm_hook *hook, const row_shape *shape, int loop, int end,
                      const char *signature)
{
    *hook = (pm_hook){.loop = loop};
    for (int s = 0; s < end; s++) {
        if (w->kernel->steps[s].kind == PM_STEP_REDUCE) {
            hook->names[s] = pm_say(w, "total%d", s);
            hook->is_vector[s] = shape->row_width == 4;
        }
    }
    pm_write(w, "%s\n{\n", signature);
    pm_write_counters(w, hook, PM_LOOP_OUTER, "row");
    pm_write_counters(w, hook, PM_LOOP_INNER, "col");
}

static void write_combine(pm_writer *w, const pm_step *step, const char *name, bool vector)
{
    const char *type = pm_glsl_type(w, step->type, vector);
    const char *formula =
        pm_formula(w, step->op, step->type, step->type,
                   vector ? (const char *[]){"a[j]", "b[j]"} : (const char *[]){"a", "b"});
    pm_write(w,
             vector ? "%s %s(%s a, %s b)\n{\n    EACH_LANE(a[j] = %s)\n    return a;\n}\n\n"
                    : "%s %s(%s a, %s b)\n{\n    return %s;\n}\n\n",
             type, name, type, type, formula);
}

static const char *identity_of(pm_writer *w, const pm_step *step)
{
    return pm_glsl_literal(w, step->type, pm_op_identity(step->op, step->type), true);
}

// A vector of columns is reduced to one term within the hook.
static void write_term(pm_writer *w, const row_shape *shape, int s, const char *name)
{
    const pm_step *step = &w->kernel->steps[s];
    int source = step->args[0];
    const char *type = pm_glsl_type(w, w->kernel->steps[source].type, shape->row_width == 4);
    pm_hook hook;
    open_hook(w, &hook, shape, shape->vector_loop, s,
              pm_say(w, "%s %s(uint row, uint col)", type, name));
    pm_write_steps(w, &hook, source);
    if (shape->col_width == 1) {
        pm_write(w, "    return %s;\n}\n\n", pm_whole(w, &hook, source));
        return;
    }
    const char *exists = pm_lane_exists(w, &hook), *lane = pm_lane_of(w, &hook, source);
    pm_write(w,
             "    %s folded;\n    EACH_LANE(if (j == 0) folded = %s; else if (%s) folded = "
             "combine%d(folded, %s))\n"
             "    return folded;\n}\n\n",
             type, lane, exists ? exists : "true", s, lane);
}

static void write_reductions(pm_writer *w, const row_shape *shape, bool shares)
{
    const pm_kernel *kernel = w->kernel;
    const char *list = "", *declared[PM_MAX_STEPS];
    for (int s = 0, count = 0; s < kernel->step_count; s++) {
        const pm_step *step = &kernel->steps[s];
        if (step->kind != PM_STEP_REDUCE)
            continue;
        const char *type = pm_glsl_type(w, step->type, shape->row_width == 4);
        int array = 0;
        while (array < count && declared[array] != type)
            array++;
        if (array == count && shares)
            pm_write(w, "shared %s partials%d[THREADS];\n", declared[count++] = type, array);
        pm_write(w, "%s total%d;\n\n", type, s);
        write_combine(w, step, pm_say(w, "combine%d", s), shape->row_width == 4);
        write_term(w, shape, s, pm_say(w, "term%d", s));
        list = pm_say(w, "%s \\\n    REDUCE(total%d, term%d, combine%d, %s(%s), partials%d)", list,
                      s, s, s, type, identity_of(w, step), array);
    }
    pm_write_define(w, "REDUCTIONS", list);
}

// `given` is the anchor's value, if the template passes it.
static void write_store(pm_writer *w, const row_shape *shape, const char *given)
{
    const pm_kernel *kernel = w->kernel;
    const char *extra =
        given ? pm_say(w, ", %s %s", pm_glsl_type(w, kernel->steps[kernel->anchor].type, false),
                       given)
              : "";
    bool per_row = shape->col_width == 4 && !shape->stores_elements;
    pm_hook hook;
    open_hook(w, &hook, shape, per_row ? -1 : shape->vector_loop, kernel->step_count,
              pm_say(w, "void store_y(uint row, uint col%s)", extra));
    if (given)
        hook.names[kernel->anchor] = given;
    pm_write_steps(w, &hook, kernel->result);
    for (int k = 0; k < kernel->store.index_count; k++)
        pm_write_steps(w, &hook, kernel->store.index[k]);
    pm_write_store(w, &hook);
    pm_write(w, "}\n");
}

static void write_ordered_hooks(pm_writer *w, const row_shape *shape)
{
    const pm_kernel *kernel = w->kernel;
    const pm_step *step = &kernel->steps[kernel->anchor];
    pumice_type type = kernel->steps[step->args[0]].type;
    pm_write_define(w, "VALUE", pm_glsl_type(w, type, false));
    write_term(w, shape, kernel->anchor, "term");
    if (kernel->kind == PM_KERNEL_SCAN) {
        pm_write_define(w, "IDENTITY", identity_of(w, step));
        write_combine(w, step, "combine", false);
    } else {
        pm_write_define(w, "KEPT", pm_uint(w, kernel->kept, UINT32_MAX));
        const char *less =
            pm_formula(w, PM_OP_LESS, type, PUMICE_BOOL, (const char *[]){"low", "high"});
        pm_write(w, "bool precedes(VALUE %s, VALUE %s)\n{\n    return %s%s;\n}\n\n",
                 kernel->descending ? "high" : "low", kernel->descending ? "low" : "high",
                 pm_type_is_float(type) ? "is_nan(low) ? false : is_nan(high) || " : "", less);
    }
    write_store(w, shape, "result");
}

pumice_status pm_write_rows(pm_writer *w, const pm_vk_variant *variant, pumice_error *err)
{
    const pm_kernel *kernel = w->kernel;
    row_shape shape = shape_of(kernel);
    int threads = variant->knobs[PM_KNOB_THREADS], unroll = variant->knobs[PM_KNOB_UNROLL];
    int lanes = variant->knobs[PM_KNOB_LANES_K];
    int64_t rows = pm_padded_size(kernel, PM_LOOP_OUTER, shape.padded_loops) / shape.row_width;
    char *name = w->shader->name;
    w->padded_loops = shape.padded_loops;
    pm_define_extent(w, "ROWS", PM_LOOP_OUTER);
    pm_define_extent(w, "COLS", PM_LOOP_INNER);

    if (variant->family == PM_FAMILY_MAP) {
        snprintf(name, sizeof w->shader->name, "map %d threads x%d, %d wide", threads, unroll,
                 shape.row_width);
        pm_define_int(w, "ITEMS", unroll);
        pm_define_int(w, "WIDTH", shape.row_width);
        write_store(w, &shape, NULL);
        return pm_finish_shader(w, pm_glsl_map, threads, pm_ceil_div(rows, threads * unroll), err);
    }
    pm_define_int(w, "COL_LANES", lanes);
    if (variant->family != PM_FAMILY_ROWS) {
        bool scan = variant->family == PM_FAMILY_SCAN;
        snprintf(name, sizeof w->shader->name, scan ? "scan" : "sort");
        write_ordered_hooks(w, &shape);
        return pm_finish_shader(
            w, scan ? pm_glsl_scan : pm_glsl_sort, threads,
            pm_ceil_div(rows * (scan ? lanes : pm_role_size(kernel, PM_LOOP_INNER)), threads), err);
    }

    bool adjacent = rows_are_adjacent(kernel);
    int shuffled = shuffle_width(w->context->caps, threads, lanes);
    bool shares = lanes > 1 && (adjacent ? threads : lanes) > shuffled;
    snprintf(name, sizeof w->shader->name, "rows %d x %d lanes x%d, %d wide", threads / lanes,
             lanes, unroll, shape.row_width * shape.col_width);
    w->uses_shuffles = w->shader->full_subgroups = shuffled > 1;
    pm_define_int(w, "UNROLL", unroll);
    pm_define_int(w, "ROW_WIDTH", shape.row_width);
    pm_define_int(w, "COL_WIDTH", shape.col_width);
    pm_write_define(w, "ROWS_ADJACENT", adjacent ? "true" : "false");
    pm_define_int(w, "SHUFFLE_WIDTH", shuffled);
    pm_define_int(w, "SHARES", shares);
    pm_define_int(w, "STORES_ELEMENTS", shape.stores_elements);
    write_reductions(w, &shape, shares);
    write_store(w, &shape, NULL);
    return pm_finish_shader(w, pm_glsl_rows, threads, pm_ceil_div(rows, threads / lanes), err);
}

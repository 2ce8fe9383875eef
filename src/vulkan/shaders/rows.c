// Maps, scatters, reductions, scans and sorts. Each sees its outer loops as rows, and its inner
// loops as columns.
#include <stdio.h>
#include <string.h>

#include "base/integers.h"
#include "vulkan/kernel_sources.h"
#include "vulkan/shaders/families.h"
#include "vulkan/shaders/hooks.h"

enum {
    // Values, in words, that a thread may keep from one pass over its row to the next.
    KEPT_BUDGET = 96,
};

static const pm_access *reduced_load(const pm_kernel *kernel)
{
    return pm_main_load(kernel, kernel->steps[kernel->anchor].args[0]);
}

static bool rows_are_adjacent(const pm_kernel *kernel)
{
    const pm_access *load = reduced_load(kernel);
    int last = pm_last_loop(kernel, PM_LOOP_OUTER);
    return load && last >= 0 && load->at.stride[last] == 1;
}

static int vector_loop(const pm_kernel *kernel)
{
    int last = pm_last_loop(kernel, PM_LOOP_OUTER);
    if (kernel->kind == PM_KERNEL_MAP)
        return pm_is_aligned(kernel, &kernel->store, last, 4) ? last : -1;
    if (kernel->kind != PM_KERNEL_ROWS || !reduced_load(kernel) || pm_has_wide_reduction(kernel))
        return -1;
    int loop = rows_are_adjacent(kernel) ? last : kernel->loop_count - 1;
    // A window that slides along memory cannot load vectors, but its neighbours share their loads.
    bool slides = loop == last && pm_is_aligned(kernel, &kernel->store, loop, 4);
    return slides || pm_is_aligned(kernel, reduced_load(kernel), loop, 4) ? loop : -1;
}

pm_row_shape pm_row_shape_of(const pm_kernel *kernel)
{
    int loop = vector_loop(kernel);
    bool inner = loop >= 0 && kernel->loops[loop].role == PM_LOOP_INNER;
    pm_row_shape shape = {loop, loop < 0 ? 0 : 1U << loop, loop >= 0 && !inner ? 4 : 1,
                          inner ? 4 : 1};
    shape.rows_adjacent = kernel->kind == PM_KERNEL_ROWS && rows_are_adjacent(kernel);
    for (int s = 0; s < kernel->step_count; s++)
        shape.reductions += kernel->steps[s].kind == PM_STEP_REDUCE;
    shape.stores_elements =
        pm_linear_loops(&kernel->store.at) & pm_role_loops(kernel, PM_LOOP_INNER);
    return shape;
}

int pm_shuffle_width(const pm_vk_capabilities *caps, int threads, int lanes)
{
    bool usable = caps->subgroup_arithmetic && caps->subgroup_size && lanes > 1;
    return usable && threads % (int)caps->subgroup_size == 0 ? (int)caps->subgroup_size : 1;
}

// A pass over a row is named by the reduction that it feeds, or by step_count for the store. A
// value that several passes need is computed by the first, and kept in an array by item.
typedef struct passes {
    pm_row_shape shape;
    int first[PM_MAX_STEPS]; // the pass that computes a kept step
    bool kept[PM_MAX_STEPS];
} passes;

static bool is_fed(const pm_kernel *kernel, int s)
{
    return kernel->feeder && kernel->steps[s].kind == PM_STEP_LOAD &&
           kernel->steps[s].access->buffer == kernel->feeder->store.buffer;
}

static void note_needs(passes *p, const pm_kernel *kernel, int pass, int target)
{
    uint32_t inner = pm_role_loops(kernel, PM_LOOP_INNER);
    bool needed[PM_MAX_STEPS] = {false};
    needed[target] = true;
    for (int s = target; s >= 0; s--) {
        const pm_step *step = &kernel->steps[s];
        if (!needed[s] || !(step->loops & inner))
            continue;
        p->kept[s] |= p->first[s] != 0;
        for (int a = 0; !p->first[s] && a < step->arg_count; a++)
            needed[step->args[a]] = true;
        p->first[s] = p->first[s] ? p->first[s] : pass;
    }
}

static void choose_kept(passes *p, const pm_kernel *kernel, int items)
{
    int earliest = 0, count = 0;
    for (int s = 0; s < kernel->step_count; s++) {
        if (kernel->steps[s].kind == PM_STEP_REDUCE) {
            earliest = earliest ? earliest : s;
            note_needs(p, kernel, s, kernel->steps[s].args[0]);
        }
    }
    note_needs(p, kernel, kernel->step_count, kernel->result);
    for (int s = 0; s < kernel->step_count; s++) {
        // With few items, later loads start at once too, instead of waiting behind a reduction.
        const pm_step *step = &kernel->steps[s];
        if (items <= 2 && step->kind == PM_STEP_LOAD && !step->arg_count &&
            p->first[s] > earliest) {
            p->first[s] = earliest;
            p->kept[s] = true;
        }
        count += p->kept[s];
    }
    if (count * items * p->shape.row_width * p->shape.col_width > KEPT_BUDGET)
        memset(p->kept, 0, sizeof p->kept);
}

static void declare_kept(pm_writer *w, const passes *p, int items)
{
    for (int s = 0; s < w->kernel->step_count; s++)
        if (p->kept[s] && !is_fed(w->kernel, s))
            pm_write(w, "%s kept%d[%d];\n",
                     pm_glsl_type(w, w->kernel->steps[s].type, p->shape.vector_loop >= 0), s,
                     items);
}

// Opens the hook of a pass, with what the earlier passes have left.
static void open_hook(pm_writer *w, pm_hook *hook, const passes *p, int pass, const char *signature)
{
    bool per_row =
        pass == w->kernel->step_count && p->shape.col_width == 4 && !p->shape.stores_elements;
    *hook = (pm_hook){.loop = per_row ? -1 : p->shape.vector_loop};
    for (int s = 0; s < w->kernel->step_count; s++) {
        if (s < pass && w->kernel->steps[s].kind == PM_STEP_REDUCE) {
            hook->names[s] = pm_say(w, "total%d", s);
            hook->is_vector[s] = p->shape.row_width == 4;
        } else if (is_fed(w->kernel, s) || (p->kept[s] && p->first[s] < pass)) {
            hook->names[s] =
                is_fed(w->kernel, s) ? "row_values[item]" : pm_say(w, "kept%d[item]", s);
            hook->is_vector[s] = p->shape.vector_loop >= 0;
        }
    }
    pm_write(w, "%s\n{\n", signature);
    pm_write_counters(w, hook, PM_LOOP_OUTER, "row");
    pm_write_counters(w, hook, PM_LOOP_INNER, "col");
    for (int s = 0; s < w->kernel->step_count; s++) {
        if (p->kept[s] && p->first[s] == pass && !is_fed(w->kernel, s)) {
            pm_write_steps(w, hook, s);
            pm_write(w, "    kept%d[item] = %s;\n", s, pm_whole(w, hook, s));
        }
    }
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

// The extreme of floats must keep a NaN, which costs several instructions a term. Instead, a thread
// also sums the magnitudes of its terms, which is NaN only if one of them is, and looks at the end.
static bool defers_nans(const pm_step *step)
{
    return step->kind == PM_STEP_REDUCE && pm_type_is_float(step->type) &&
           (step->op == PM_OP_MIN || step->op == PM_OP_MAX);
}

// The function that adds a term to a thread's total.
static const char *fold_of(pm_writer *w, int s)
{
    return pm_say(w, defers_nans(&w->kernel->steps[s]) ? "take%d" : "combine%d", s);
}

// A vector of columns is reduced to one term within the hook.
static void write_term(pm_writer *w, const passes *p, int s, const char *name)
{
    const pm_step *step = &w->kernel->steps[s];
    int source = step->args[0];
    const char *type = pm_glsl_type(w, w->kernel->steps[source].type, p->shape.row_width == 4);
    pm_hook hook;
    open_hook(w, &hook, p, s, pm_say(w, "%s %s(uint row, uint col, uint item)", type, name));
    pm_write_steps(w, &hook, source);
    if (p->shape.col_width == 1) {
        pm_write(w, "    return %s;\n}\n\n", pm_whole(w, &hook, source));
        return;
    }
    const char *exists = pm_lane_exists(w, &hook), *lane = pm_lane_of(w, &hook, source);
    const char *fold = fold_of(w, s);
    pm_write(w,
             "    %s folded;\n    EACH_LANE(if (j == 0) folded = %s; else if (%s) folded = "
             "%s(folded, %s))\n    return folded;\n}\n\n",
             type, defers_nans(step) ? pm_say(w, "%s(%s, %s)", fold, lane, lane) : lane,
             exists ? exists : "true", fold, lane);
}

static void write_reductions(pm_writer *w, const passes *p, bool shares)
{
    const pm_kernel *kernel = w->kernel;
    const char *list = "", *declared[PM_MAX_STEPS];
    for (int s = 0, count = 0; s < kernel->step_count; s++) {
        const pm_step *step = &kernel->steps[s];
        if (step->kind != PM_STEP_REDUCE)
            continue;
        const char *type = pm_glsl_type(w, step->type, p->shape.row_width == 4);
        int array = 0;
        while (array < count && declared[array] != type)
            array++;
        if (array == count && shares)
            pm_write(w, "shared %s partials%d[THREADS];\n", declared[count++] = type, array);
        pm_write(w, "%s total%d;\n\n", type, s);
        write_combine(w, step, pm_say(w, "combine%d", s), p->shape.row_width == 4);
        const char *folding =
            pm_say(w, "total%d = %s(%s); EACH_COL total%d = %s(total%d, term%d(row, col, item));",
                   s, type, identity_of(w, step), s, fold_of(w, s), s, s);
        if (defers_nans(step)) {
            pm_write(w,
                     "%s sizes%d;\n\n%s take%d(%s a, %s b)\n{\n    sizes%d += abs(b);\n"
                     "    return %s(a, b);\n}\n\n",
                     type, s, type, s, type, type, s, step->op == PM_OP_MIN ? "min" : "max");
            folding = pm_say(w, "sizes%d = %s(0); %s total%d = unless_nan(total%d, sizes%d);", s,
                             type, folding, s, s, s);
        }
        write_term(w, p, s, pm_say(w, "term%d", s));
        list = pm_say(w, "%s \\\n    %s MERGE(total%d, combine%d, partials%d)", list, folding, s, s,
                      array);
    }
    pm_write_define(w, "REDUCTIONS", list);
}

// `given` is the anchor's value, if the template passes it.
static void write_store(pm_writer *w, const passes *p, const char *given)
{
    const pm_kernel *kernel = w->kernel;
    const char *extra =
        given ? pm_say(w, ", %s %s", pm_glsl_type(w, kernel->steps[kernel->anchor].type, false),
                       given)
              : "";
    pm_hook hook;
    open_hook(w, &hook, p, kernel->step_count,
              pm_say(w, "void store_y(uint row, uint col, uint item%s)", extra));
    if (given)
        hook.names[kernel->anchor] = given;
    pm_write_steps(w, &hook, kernel->result);
    for (int k = 0; k < kernel->store.index_count; k++)
        pm_write_steps(w, &hook, kernel->store.index[k]);
    pm_write_store(w, &hook);
    pm_write(w, "}\n");
}

void pm_write_feeding_rows(pm_writer *w, int items, bool shares)
{
    const pm_kernel *kernel = w->kernel;
    passes p = {pm_row_shape_of(kernel)};
    choose_kept(&p, kernel, items);
    declare_kept(w, &p, items);
    pm_write(w, "vec4 row_values[%d];\n", items);
    write_reductions(w, &p, shares);

    pm_hook hook;
    open_hook(w, &hook, &p, kernel->step_count, "void finish_row(uint row, uint col, uint item)");
    pm_write_steps(w, &hook, kernel->result);
    const char *exists = pm_lane_exists(w, &hook);
    pm_write(w, "    EACH_LANE(row_values[item][j] = %s ? %s : 0.0)\n}\n\n",
             exists ? exists : "true", pm_lane_of(w, &hook, kernel->result));
}

static void write_ordered_hooks(pm_writer *w, const passes *p)
{
    const pm_kernel *kernel = w->kernel;
    const pm_step *step = &kernel->steps[kernel->anchor];
    pumice_type type = kernel->steps[step->args[0]].type;
    pm_write_define(w, "VALUE", pm_glsl_type(w, type, false));
    write_term(w, p, kernel->anchor, "term");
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
    write_store(w, p, "result");
}

pumice_status pm_write_rows(pm_writer *w, const pm_vk_variant *variant, pumice_error *err)
{
    const pm_kernel *kernel = w->kernel;
    const pm_row_shape shape = pm_row_shape_of(kernel);
    passes p = {shape};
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
        write_store(w, &p, NULL);
        return pm_finish_shader(w, pm_glsl_map, threads, pm_ceil_div(rows, threads * unroll), err);
    }
    pm_define_int(w, "COL_LANES", lanes);
    if (variant->family != PM_FAMILY_ROWS) {
        bool scan = variant->family == PM_FAMILY_SCAN;
        snprintf(name, sizeof w->shader->name, scan ? "scan" : "sort");
        write_ordered_hooks(w, &p);
        return pm_finish_shader(
            w, scan ? pm_glsl_scan : pm_glsl_sort, threads,
            pm_ceil_div(rows * (scan ? lanes : pm_role_size(kernel, PM_LOOP_INNER)), threads), err);
    }

    bool adjacent = shape.rows_adjacent;
    int shuffled = pm_shuffle_width(w->context->caps, threads, lanes);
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
    if (pm_padded_size(kernel, PM_LOOP_INNER, shape.padded_loops) <=
        lanes * unroll * shape.col_width)
        choose_kept(&p, kernel, unroll);
    declare_kept(w, &p, unroll);
    write_reductions(w, &p, shares);
    write_store(w, &p, NULL);
    return pm_finish_shader(w, pm_glsl_rows, threads, pm_ceil_div(rows, threads / lanes), err);
}

// The hooks of the matrix-product templates. They index a batch g, a row m, a column n and a depth
// k, each of which counts through the loops of its role.
#include <stdio.h>

#include "base/integers.h"
#include "passes/constants.h"
#include "vulkan/kernel_sources.h"
#include "vulkan/shaders/families.h"
#include "vulkan/shaders/hooks.h"

enum {
    // Registers that a lane may hold through the main loop for its epilogue's loads.
    EARLY_EXTRAS_BUDGET = 32,
};

uint32_t pm_product_padded_loops(const pm_kernel *kernel)
{
    return 1U << pm_last_loop(kernel, PM_LOOP_N) | 1U << pm_last_loop(kernel, PM_LOOP_INNER);
}

bool pm_second_runs_along_n(const pm_program *program, const pm_kernel *kernel)
{
    const pm_access *load = pm_main_load(kernel, kernel->steps[kernel->anchor].args[1]);
    return load && !pm_contract_weights(program, kernel) &&
           load->at.stride[pm_last_loop(kernel, PM_LOOP_N)] == 1;
}

bool pm_first_runs_along_m(const pm_vk_context *context, const pm_kernel *kernel)
{
    const pm_access *load = pm_main_load(kernel, kernel->steps[kernel->anchor].args[0]);
    int loop = pm_last_loop(kernel, PM_LOOP_M);
    return load && pm_is_aligned(kernel, load, loop, 4) && kernel->loops[loop].size % 4 == 0 &&
           pm_fixed_loops(context, kernel) >> loop & 1;
}

// An operand's hooks take g, then `across`, then `along`, which is the way that their vectors run.
typedef struct operand {
    char letter;
    int step;
    pm_loop_role across, along;
    const char *depth; // the name of its extent
} operand;

static const char *const indices[] = {"g", "m", "n", "k"};

static const char *parameters_of(pm_writer *w, const operand *side)
{
    return pm_say(w, "(uint g, uint %s, uint %s)", indices[side->across], indices[side->along]);
}

// Gives a condition that is false in the depth's padding, unless the lanes tell; or NULL.
static const char *open_operand(pm_writer *w, pm_hook *hook, const operand *side)
{
    *hook = (pm_hook){.loop = pm_last_loop(w->kernel, side->along)};
    pm_write_counters(w, hook, PM_LOOP_OUTER, "g");
    const char *in_range = pm_write_counters(w, hook, side->across, indices[side->across]);
    pm_write_counters(w, hook, side->along, indices[side->along]);
    return side->across == PM_LOOP_INNER ? in_range : NULL;
}

// Both operands are zero in the padding of the depth: zero times whatever lies there may be NaN.
static void write_operand(pm_writer *w, const operand *side)
{
    const char *type = pm_glsl_type(w, w->kernel->steps[side->step].type, true);
    pm_hook hook;
    pm_write(w, "%s load_%c%s\n{\n", type, side->letter, parameters_of(w, side));
    const char *exists = open_operand(w, &hook, side);
    if (side->along == PM_LOOP_INNER)
        exists = pm_lane_exists(w, &hook);
    pm_write_steps(w, &hook, side->step);
    pm_write(w, "    %s operand = %s;\n", type, pm_whole(w, &hook, side->step));
    if (exists)
        pm_write(w, "    EACH_LANE(operand[j] = %s ? operand[j] : 0)\n", exists);
    pm_write(w, "    return operand;\n}\n\n");
}

// Whether the operand's bits can go from memory into a matrix as they are.
static bool is_raw(const pm_writer *w, const operand *side, int width)
{
    const pm_kernel *kernel = w->kernel;
    const pm_step *step = &kernel->steps[side->step];
    int loop = pm_last_loop(kernel, side->along);
    bool only_depth =
        side->along == PM_LOOP_INNER && pm_role_loops(kernel, PM_LOOP_INNER) == 1U << loop;
    // Indices are padded to 4, so 8 of them could straddle two runs of the loop.
    return step->kind == PM_STEP_LOAD && !step->arg_count && step->access->fill.i == 0 &&
           w->context->program->buffers[step->access->buffer].storage == PUMICE_FLOAT16 &&
           !pm_is_image(w->context, step->access->buffer) &&
           pm_is_aligned(kernel, step->access, loop, width) &&
           (width == 4 || only_depth || !pm_has_tail(w, loop, width));
}

static const char *both(pm_writer *w, const char *first, const char *second)
{
    return first && second ? pm_say(w, "all(bvec2(%s, %s))", first, second)
           : first         ? first
                           : second;
}

// Whether the last block of the depth may be cut short.
static bool is_ragged(const pm_writer *w, int block)
{
    return pm_role_loops(w->kernel, PM_LOOP_INNER) & ~w->fixed_loops ||
           pm_padded_size(w->kernel, PM_LOOP_INNER, w->padded_loops) % block;
}

// `width` halves. The template reads the depth in blocks of `block`, and N as far as it likes.
static void write_halves(pm_writer *w, const operand *side, int width, int block)
{
    const char *type = width == 8 ? "uvec4" : "uvec2";
    const char *across = indices[side->across], *along = indices[side->along];
    const char *condition = is_ragged(w, block) ? pm_say(w, "k < %s", side->depth) : NULL, *value;
    pm_write(w, "%s load_%c%d%s\n{\n", type, side->letter, width, parameters_of(w, side));
    if (side->along == PM_LOOP_N && (width == 4 || is_raw(w, side, width)))
        pm_write(w, "    n = min(n, N - %d);\n", width);
    if (is_raw(w, side, width)) {
        const pm_access *access = w->kernel->steps[side->step].access;
        pm_hook hook;
        condition = both(w, condition, open_operand(w, &hook, side));
        condition = both(w, condition, pm_condition(w, &hook, access, false));
        const char *buffer =
            pm_bind(w, access->buffer, width == 8 ? PM_VIEW_QUADS : PM_VIEW_PAIRS, 0);
        value = pm_say(w, "%s[(%s) / %d]", buffer, pm_address(w, &hook, access, false), width);
        if (side->along == PM_LOOP_INNER && pm_has_tail(w, hook.loop, width))
            value = pm_say(w, "first_halves(%s, %s - i%d)", value, pm_loop_size(w, hook.loop),
                           hook.loop);
    } else if (width == 4) {
        // Under a condition this would be a branch, and each load would wait for the one before it.
        if (condition)
            pm_write(w, "    bool inside = %s;\n    k = inside ? k : 0;\n", condition);
        pm_write(w, "    uvec2 halves = pack_halves(load_%c(g, %s, %s));\n", side->letter, across,
                 along);
        condition = condition ? "inside" : NULL;
        value = "halves";
    } else {
        condition = NULL;
        value = pm_say(w, "uvec4(load_%c4(g, %s, %s), load_%c4(g, %s, %s + 4))", side->letter,
                       across, along, side->letter, across, along);
    }
    if (condition)
        value = pm_say(w, "%s ? %s : %s(0)", condition, value, type);
    pm_write(w, "    return %s;\n}\n\n", value);
}

// The hook that gives `width` halves, and those that it calls.
static void write_half_hooks(pm_writer *w, const operand *side, int width, int block)
{
    bool needs_four = width == 4 || !is_raw(w, side, 8);
    if (needs_four && !is_raw(w, side, 4))
        write_operand(w, side);
    if (needs_four)
        write_halves(w, side, 4, block);
    if (width == 8)
        write_halves(w, side, 8, block);
}

static void write_packed_weights(pm_writer *w, const pm_access *weights, bool tiles)
{
    const pm_kernel *kernel = w->kernel;
    pm_access groups = {0};
    int64_t stride = 1;
    for (int l = pm_last_loop(kernel, PM_LOOP_OUTER); l >= 0; l--) {
        groups.at.stride[l] = weights->at.stride[l] ? stride : 0;
        stride *= weights->at.stride[l] ? kernel->loops[l].size : 1;
    }
    pm_hook hook = {.loop = -1};
    pm_write(w, "uint weight_group(uint g)\n{\n");
    pm_write_counters(w, &hook, PM_LOOP_OUTER, "g");
    pm_write(w, "    return %s;\n}\n\n", pm_address(w, &hook, &groups, false));
    if (tiles) {
        pm_write_define(w, "WEIGHTS", pm_bind(w, weights->buffer, PM_VIEW_QUADS, PM_WEIGHTS_TILES));
        pm_write(w, "%s\n", pm_glsl_weights);
    } else {
        pm_write(w, "vec4 load_b(uint g, uint k, uint n)\n{\n    return %s;\n}\n\n",
                 pm_load_vector(w, weights->buffer, "(weight_group(g) * K + k) * N + n",
                                PM_WEIGHTS_ROWS));
    }
}

static void open_epilogue(pm_writer *w, pm_hook *hook, const char *signature)
{
    *hook = (pm_hook){.loop = pm_last_loop(w->kernel, PM_LOOP_N)};
    pm_write(w, "%s\n{\n", signature);
    for (pm_loop_role role = PM_LOOP_OUTER; role <= PM_LOOP_N; role++)
        pm_write_counters(w, hook, role, indices[role]);
}

// The epilogue's loads are a hook of their own, so that a template can start them early. Gives
// their number.
static int write_epilogue(pm_writer *w)
{
    const pm_kernel *kernel = w->kernel;
    bool extra[PM_MAX_STEPS] = {false};
    int count = 0, loop = pm_last_loop(kernel, PM_LOOP_N);
    extra[kernel->result] = true;
    pm_write(w, "struct Extras {\n");
    for (int s = kernel->result; s >= 0; s--) {
        const pm_step *step = &kernel->steps[s];
        for (int a = 0; extra[s] && s != kernel->anchor && a < step->arg_count; a++)
            extra[step->args[a]] = true;
        extra[s] = extra[s] && step->kind == PM_STEP_LOAD && !step->arg_count;
        if (extra[s])
            pm_write(w, "    %s s%d;\n", pm_glsl_type(w, step->type, step->loops >> loop & 1), s);
        count += extra[s];
    }
    pm_write(w, "%s};\n\n", count ? "" : "    uint none;\n");

    pm_hook hook;
    open_epilogue(w, &hook, "Extras load_extras(uint g, uint m, uint n)");
    pm_write(w, "    Extras extras;\n");
    for (int s = 0; s < kernel->step_count; s++) {
        if (extra[s]) {
            pm_write_steps(w, &hook, s);
            pm_write(w, "    extras.s%d = s%d;\n", s, s);
        }
    }
    pm_write(w, "    return extras;\n}\n\n");

    open_epilogue(w, &hook, "void store_y(uint g, uint m, uint n, VECTOR sum, Extras extras)");
    for (int s = 0; s < kernel->step_count; s++) {
        hook.names[s] = s == kernel->anchor ? "sum" : extra[s] ? pm_say(w, "extras.s%d", s) : NULL;
        hook.is_vector[s] = hook.names[s] && kernel->steps[s].loops >> loop & 1;
    }
    pm_write_steps(w, &hook, kernel->result);
    pm_write_store(w, &hook);
    pm_write(w, "}\n");
    return count;
}

static void write_feeders(pm_writer *w, const pm_vk_variant *variant)
{
    const pm_kernel *kernel = w->kernel, *rows = kernel->feeder, *scores = rows->feeder;
    const int *steps = scores->steps[scores->anchor].args;
    pm_turn_to(w, scores, pm_product_padded_loops(scores));
    pm_define_extent(w, "DEPTH", PM_LOOP_INNER);
    write_half_hooks(w, &(operand){'q', steps[0], PM_LOOP_M, PM_LOOP_INNER, "DEPTH"}, 8, 32);
    write_half_hooks(w, &(operand){'k', steps[1], PM_LOOP_N, PM_LOOP_INNER, "DEPTH"}, 8, 32);
    pm_turn_to(w, rows, pm_row_shape_of(rows).padded_loops);
    pm_write_feeding_rows(w, 2 * variant->knobs[PM_KNOB_UNROLL],
                          variant->knobs[PM_KNOB_LANES_K] > 1);
    pm_turn_to(w, kernel, pm_product_padded_loops(kernel));
    w->uses_shuffles = true;
}

static void write_operands(pm_writer *w, const pm_vk_variant *variant)
{
    const pm_kernel *kernel = w->kernel;
    const int *steps = kernel->steps[kernel->anchor].args;
    const pm_access *weights = pm_contract_weights(w->context->program, kernel);
    bool portable = variant->family == PM_FAMILY_PORTABLE,
         quads = variant->family == PM_FAMILY_QUADS;
    bool along_n = pm_second_runs_along_n(w->context->program, kernel);
    bool along_m = portable && pm_first_runs_along_m(w->context, kernel);
    operand a = {'a', steps[0], along_m ? PM_LOOP_INNER : PM_LOOP_M,
                 along_m ? PM_LOOP_M : PM_LOOP_INNER, "K"};
    operand b = {'b', steps[1], along_n ? PM_LOOP_INNER : PM_LOOP_N,
                 along_n ? PM_LOOP_N : PM_LOOP_INNER, "K"};
    int block = quads ? 32 << variant->knobs[PM_KNOB_SHARES_A]
                      : variant->knobs[PM_KNOB_LANES_K] * variant->knobs[PM_KNOB_UNROLL] *
                            (int)w->context->caps->matrix_k;

    pm_define_int(w, "A_ALONG_M", along_m);
    pm_define_int(w, "B_ALONG_N", along_n || (weights && portable));
    pm_define_int(w, "FED", kernel->feeder != NULL);
    pm_define_int(w, "B_PACKED", weights != NULL);
    pm_define_int(w, "RUN", along_n ? 4 : 2);
    if (!portable)
        pm_write_define(w, "RAGGED_DEPTH", is_ragged(w, block) ? "true" : "false");
    if (kernel->feeder)
        write_feeders(w, variant);
    else if (portable)
        write_operand(w, &a);
    else
        write_half_hooks(w, &a, 8, block);
    if (weights)
        write_packed_weights(w, weights, !portable);
    else if (portable)
        write_operand(w, &b);
    else
        write_half_hooks(w, &b, quads && along_n ? 4 : 8, block);
}

pumice_status pm_write_product(pm_writer *w, const pm_vk_variant *variant, pumice_error *err)
{
    static const char *const knob_names[] = {NULL,      "UNROLL", "LANES_M", "LANES_N",
                                             "LANES_K", "TILE_M", "TILE_N",  "SHARES_A"};
    static const char *const order_names[] = {"A_ORDER", "B_ORDER", "SUM_ORDER"};
    static const char *const extent_names[] = {"BATCHES", "M", "N", "K"};
    const pm_kernel *kernel = w->kernel;
    const pm_vk_capabilities *caps = w->context->caps;
    const uint16_t *knobs = variant->knobs;
    bool portable = variant->family == PM_FAMILY_PORTABLE,
         quads = variant->family == PM_FAMILY_QUADS;
    w->padded_loops = pm_product_padded_loops(kernel);
    w->shader->matrices = w->shader->full_subgroups = !portable;
    for (pm_loop_role role = 0; role < PM_ROLE_COUNT; role++)
        pm_define_extent(w, extent_names[role], role);
    for (size_t k = PM_KNOB_UNROLL; k < PM_COUNT(knob_names); k++)
        pm_define_int(w, knob_names[k], knobs[k]);
    pm_write_define(w, "VECTOR", pm_glsl_type(w, kernel->steps[kernel->anchor].type, true));
    for (size_t use = 0; quads && use < PM_COUNT(order_names); use++)
        pm_write_define(w, order_names[use], pm_uint(w, caps->quad_orders[use], 0));
    if (variant->family == PM_FAMILY_STAGED) {
        pm_define_int(w, "SUBGROUP", (int)caps->subgroup_size);
        pm_define_int(w, "MATRIX_M", (int)caps->matrix_m);
        pm_define_int(w, "MATRIX_N", (int)caps->matrix_n);
        pm_define_int(w, "MATRIX_K", (int)caps->matrix_k);
    }

    write_operands(w, variant);
    int64_t vectors =
        pm_ceil_div(knobs[PM_KNOB_TILE_M] * knobs[PM_KNOB_TILE_N] * 2, knobs[PM_KNOB_LANES_K]);
    int extras = write_epilogue(w);
    if (quads)
        pm_write_define(w, "EARLY_EXTRAS",
                        vectors * extras * 4 <= EARLY_EXTRAS_BUDGET && !knobs[PM_KNOB_SHARES_A]
                            ? "true"
                            : "false");

    int rows = knobs[PM_KNOB_TILE_M] * (portable ? 1 : (int)caps->matrix_m);
    int cols = knobs[PM_KNOB_TILE_N] * (portable ? 4 : (int)caps->matrix_n);
    snprintf(w->shader->name, sizeof w->shader->name, "%s%s %dx%d tiles of %dx%d, split %d, x%d",
             portable ? "portable"
             : quads  ? "khr quads"
                      : "khr staged",
             knobs[PM_KNOB_SHARES_A] ? " shared" : "", knobs[PM_KNOB_LANES_M],
             knobs[PM_KNOB_LANES_N], rows, cols, knobs[PM_KNOB_LANES_K], knobs[PM_KNOB_UNROLL]);
    int64_t groups = pm_role_size(kernel, PM_LOOP_OUTER) *
                     pm_ceil_div(pm_role_size(kernel, PM_LOOP_M), rows * knobs[PM_KNOB_LANES_M]) *
                     pm_ceil_div(pm_padded_size(kernel, PM_LOOP_N, w->padded_loops),
                                 cols * knobs[PM_KNOB_LANES_N]);
    const char *source = portable ? pm_glsl_product_portable
                         : quads  ? pm_glsl_product_quads
                                  : pm_glsl_product_staged;
    if (kernel->feeder)
        source = pm_say(w, "%s%s", source, pm_glsl_attention);
    if (knobs[PM_KNOB_SHARES_A])
        source = pm_say(w, "%s%s", source, portable ? pm_glsl_shared_tiles : pm_glsl_shared_rows);
    return pm_finish_shader(w, source, knobs[PM_KNOB_THREADS], groups, err);
}

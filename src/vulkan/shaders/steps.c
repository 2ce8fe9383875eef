// Writes a kernel's steps as statements.
#include <math.h>

#include "vulkan/shaders/hooks.h"

const char *pm_lane_of(pm_writer *w, const pm_hook *hook, int step)
{
    return hook->is_vector[step] ? pm_say(w, "%s[j]", hook->names[step]) : hook->names[step];
}

const char *pm_whole(pm_writer *w, const pm_hook *hook, int step)
{
    if (hook->loop < 0 || hook->is_vector[step])
        return hook->names[step];
    const char *type = pm_glsl_type(w, w->kernel->steps[step].type, true),
               *name = hook->names[step];
    bool is_array = pumice_type_bits(w->kernel->steps[step].type) == 64;
    return pm_say(w, is_array ? "%s(%s, %s, %s, %s)" : "%s(%s)", type, name, name, name, name);
}

const char *pm_lane_exists(pm_writer *w, const pm_hook *hook)
{
    if (hook->loop < 0 || !pm_has_tail(w, hook->loop, 4))
        return NULL;
    return pm_say(w, "i%d + j < %s", hook->loop, pm_loop_size(w, hook->loop));
}

// Whether the step feeds a rounding, directly or through one addition.
static bool gets_rounded(const pm_kernel *kernel, int step, int additions)
{
    for (int s = step + 1; s < kernel->step_count; s++) {
        const pm_step *user = &kernel->steps[s];
        if (user->kind != PM_STEP_MAP ||
            (user->args[0] != step && (user->arg_count < 2 || user->args[1] != step)))
            continue;
        if ((user->op >= PM_OP_FLOOR && user->op <= PM_OP_ROUND) || user->op == PM_OP_CAST ||
            (additions && user->op == PM_OP_ADD && gets_rounded(kernel, s, additions - 1)))
            return true;
    }
    return false;
}

static bool is_number(const pm_step *step)
{
    return step->kind == PM_STEP_LITERAL && !isnan(step->literal.f);
}

static const char *map_formula(pm_writer *w, const pm_hook *hook, int s)
{
    const pm_step *steps = w->kernel->steps, *step = &steps[s];
    const char *args[3] = {"", "", ""};
    for (int a = 0; a < step->arg_count; a++)
        args[a] = pm_lane_of(w, hook, step->args[a]);
    const pm_step *last = &steps[step->args[step->arg_count - 1]];
    if (pm_type_is_float(step->type) && step->op == PM_OP_DIV && gets_rounded(w->kernel, s, 1))
        return pm_say(w, "divide_exactly(%s, %s)", args[0], args[1]);
    // Against a number, one comparison keeps a NaN. This is every ReLU.
    if (pm_type_is_float(step->type) && (step->op == PM_OP_MIN || step->op == PM_OP_MAX) &&
        is_number(last) && w->context->caps->keeps_nans)
        return pm_say(w, "%s %c %s ? %s : %s", args[0], step->op == PM_OP_MAX ? '<' : '>', args[1],
                      args[1], args[0]);
    return pm_formula(w, step->op, last->type, step->type, args);
}

static const char *guarded(pm_writer *w, const pm_step *step, const char *condition,
                           const char *value, bool vector)
{
    if (!condition)
        return value;
    const char *fill = pm_glsl_literal(w, step->type, step->access->fill, true);
    return pm_say(w, "%s ? %s : %s(%s)", condition, value, pm_glsl_type(w, step->type, vector),
                  fill);
}

// The step's value in lane j, or in all lanes if it is the same there.
static const char *lane_formula(pm_writer *w, const pm_hook *hook, int s)
{
    const pm_step *step = &w->kernel->steps[s];
    bool each_lane = hook->is_vector[s];
    switch (step->kind) {
    case PM_STEP_LITERAL:
        return pm_glsl_literal(w, step->type, step->literal, step->literal.i == 0);
    case PM_STEP_INDEX:
        return pm_say(w, step->type == PUMICE_INT64 ? "widen(int(%s))" : "int(%s)",
                      pm_address(w, hook, step->access, each_lane));
    case PM_STEP_INSIDE:
        return pm_condition(w, hook, step->access, each_lane);
    case PM_STEP_LOAD: {
        const char *condition = pm_condition(w, hook, step->access, each_lane);
        const char *address = pm_address(w, hook, step->access, each_lane);
        return guarded(w, step, condition, pm_load_element(w, step->access->buffer, address),
                       false);
    }
    default:
        return map_formula(w, hook, s);
    }
}

// NULL if the step must be done lane by lane.
static const char *vector_formula(pm_writer *w, const pm_hook *hook, int s)
{
    const pm_step *step = &w->kernel->steps[s];
    if (step->kind == PM_STEP_MAP && pm_type_is_float(step->type) && step->op >= PM_OP_ADD &&
        step->op <= PM_OP_MUL)
        return pm_formula(w, step->op, step->type, step->type,
                          (const char *[]){hook->names[step->args[0]], hook->names[step->args[1]]});
    if (step->kind != PM_STEP_LOAD || !pm_is_aligned(w->kernel, step->access, hook->loop, 4))
        return NULL;
    for (int a = 0; a < step->arg_count; a++)
        if (hook->is_vector[step->args[a]])
            return NULL;
    const char *load =
        pm_load_vector(w, step->access->buffer, pm_address(w, hook, step->access, false), 0);
    return load ? guarded(w, step, pm_condition(w, hook, step->access, false), load, true) : NULL;
}

static void write_step(pm_writer *w, pm_hook *hook, int s)
{
    const pm_step *step = &w->kernel->steps[s];
    bool vector = hook->loop >= 0 && step->loops >> hook->loop & 1;
    for (int a = 0; a < step->arg_count; a++)
        vector |= hook->is_vector[step->args[a]];
    hook->is_vector[s] = vector;
    hook->names[s] = pm_say(w, "s%d", s);

    const char *type = pm_glsl_type(w, step->type, vector);
    const char *formula = vector ? vector_formula(w, hook, s) : lane_formula(w, hook, s);
    if (formula)
        pm_write(w, "    %s s%d = %s;\n", type, s, formula);
    else
        pm_write(w, "    %s s%d;\n    EACH_LANE(s%d[j] = %s)\n", type, s, s,
                 lane_formula(w, hook, s));
}

void pm_write_steps(pm_writer *w, pm_hook *hook, int step)
{
    const pm_step *steps = w->kernel->steps;
    bool needed[PM_MAX_STEPS] = {false};
    needed[step] = true;
    for (int s = step; s >= 0; s--)
        for (int a = 0; needed[s] && !hook->names[s] && a < steps[s].arg_count; a++)
            needed[steps[s].args[a]] = true;
    for (int s = 0; s <= step; s++)
        if (needed[s] && !hook->names[s])
            write_step(w, hook, s);
}

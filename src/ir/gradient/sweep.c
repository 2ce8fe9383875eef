// The sweep from a result back to its variables. Ids order the graph, so when it reaches a value,
// all that reads the value has added its share to the value's gradient.
#include "ir/derivatives.h"
#include "ir/gradient.h"
#include "ir/gradient/rules.h"

typedef struct sweep {
    pm_sums sums;
    bool *is_variable; // by id
    int *origins;      // by a forward origin: 1 + that of its gradient, or 0
} sweep;

pm_value pm_variable(pm_builder *b, pm_value x)
{
    pm_value variable = pm_distinguish(b, x);
    if (variable != x && !pm_failed(b))
        ((pm_definition *)variable)->constant = false; // it is new, and nothing reads it yet
    return variable;
}

static bool any_varies(const pm_sums *sums, const pm_value *values, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (pm_varies(sums, values[k]))
            return true;
    return false;
}

static void find_varying(sweep *s, int first)
{
    pm_builder *b = s->sums.b;
    for (int id = first; id < s->sums.count; id++) {
        pm_value value = b->graph.values.items[id];
        if (!pm_type_is_float(value->type) || pm_count(value) == 0)
            continue;
        const pm_given_derivative *given = pm_derivative_of(b, value);
        s->sums.by_id[id].varies =
            s->is_variable[id] ||
            (given ? any_varies(&s->sums, given->derivative.inputs, given->derivative.input_count)
                   : any_varies(&s->sums, value->sources, (size_t)value->source_count));
    }
}

// New values go under the name of the operator whose gradient they are.
static void follow_origin(sweep *s, pm_value value)
{
    pm_builder *b = s->sums.b;
    b->keep_fp32 = value->keep_fp32;
    if (value->origin < 0)
        return;
    if (!s->origins[value->origin]) {
        pm_begin_origin(b, b->graph.origins.items[value->origin].name, "Gradient");
        s->origins[value->origin] = b->origin + 1;
    }
    b->origin = s->origins[value->origin] - 1;
}

static void refuse_origin(pm_builder *b, int index)
{
    pm_origin origin = index < 0 ? (pm_origin){"", "a value"} : b->graph.origins.items[index];
    pm_unsupported(b, "%.80s \"%.160s\" has no gradient", origin.op_type, origin.name);
}

static bool is_first_output(const pm_builder *b, const pm_given_derivative *given, pm_value value)
{
    for (size_t k = 0; k < given->derivative.output_count; k++)
        if (given->outputs[k]->id < value->id && pm_derivative_of(b, given->outputs[k]) == given)
            return false;
    return true;
}

// False if the result depends on none of them.
static bool total_outputs(sweep *s, const pm_given_derivative *given, pm_value *gradients)
{
    bool any = false;
    for (size_t k = 0; k < given->derivative.output_count; k++) {
        pm_value output = given->outputs[k];
        if (pm_varies(&s->sums, output) && !s->is_variable[output->id])
            gradients[k] = pm_total(&s->sums, output);
        any |= gradients[k] != NULL;
    }
    return any;
}

static void apply_given(sweep *s, const pm_given_derivative *given)
{
    pm_builder *b = s->sums.b;
    const pm_derivative *d = &given->derivative;
    pm_value *gradients = PM_BUILDER_NEW(b, pm_value, d->input_count + d->output_count);
    bool *wanted = PM_BUILDER_NEW(b, bool, d->input_count);
    if (!gradients || !wanted || !any_varies(&s->sums, d->inputs, d->input_count) ||
        !total_outputs(s, given, gradients + d->input_count))
        return;
    if (!d->rule) {
        refuse_origin(b, given->origin);
        return;
    }
    for (size_t k = 0; k < d->input_count; k++)
        wanted[k] = pm_varies(&s->sums, d->inputs[k]);
    d->rule(b, &(pm_backward){d->parameters, d->inputs, given->outputs, gradients + d->input_count,
                              wanted, gradients});
    for (size_t k = 0; k < d->input_count; k++)
        if (wanted[k] && gradients[k])
            pm_add_gradient(&s->sums, d->inputs[k], gradients[k]);
}

static void visit(sweep *s, pm_value value)
{
    pm_builder *b = s->sums.b;
    const pm_given_derivative *given = pm_derivative_of(b, value);
    follow_origin(s, value);
    if (given) {
        if (is_first_output(b, given, value))
            apply_given(s, given);
        return;
    }
    pm_value gradient = s->is_variable[value->id] ? NULL : pm_total(&s->sums, value);
    if (gradient && !pm_failed(b) && !pm_pass_back(&s->sums, value, gradient))
        refuse_origin(b, value->origin);
}

// Gives the lowest of their ids.
static int mark_variables(sweep *s, const pm_value *variables, size_t count)
{
    int first = s->sums.count;
    for (size_t k = 0; k < count; k++) {
        pm_value x = variables[k];
        if (!pm_type_is_float(x->type))
            pm_invalid(s->sums.b, "variable %zu is %s, and only floats have gradients", k,
                       pumice_type_name(x->type));
        if (x->id < s->sums.count)
            s->is_variable[x->id] = true;
        first = x->id < first ? x->id : first;
    }
    return first;
}

static void run_sweep(sweep *s, pm_value result, pm_value seed, int first)
{
    pm_builder *b = s->sums.b;
    int origin = b->origin;
    bool keep_fp32 = b->keep_fp32;
    find_varying(s, first);
    if (pm_varies(&s->sums, result))
        pm_add_gradient(&s->sums, result, pm_broadcast(b, seed, &result->shape));
    for (int id = result->id; id >= first && !pm_failed(b); id--)
        if (s->sums.by_id[id].varies)
            visit(s, b->graph.values.items[id]);
    b->origin = origin;
    b->keep_fp32 = keep_fp32;
}

void pm_differentiate(pm_builder *b, pm_value result, pm_value seed, const pm_value *variables,
                      size_t count, pm_value *gradients)
{
    if (!pm_type_is_float(result->type))
        pm_invalid(b, "the result is %s, and only floats have gradients",
                   pumice_type_name(result->type));
    sweep s = {.sums = {b, result->id + 1}};
    s.sums.by_id = PM_BUILDER_NEW(b, pm_sum, (size_t)s.sums.count);
    s.is_variable = PM_BUILDER_NEW(b, bool, (size_t)s.sums.count);
    s.origins = PM_BUILDER_NEW(b, int, b->graph.origins.count);
    if (s.sums.by_id && s.is_variable && s.origins) {
        int first = mark_variables(&s, variables, count);
        run_sweep(&s, result, seed ? seed : pm_number(b, result->type, 1), first);
    }
    for (size_t k = 0; k < count; k++) {
        pm_value x = variables[k];
        pm_value total = !pm_failed(b) && pm_varies(&s.sums, x) ? pm_total(&s.sums, x) : NULL;
        gradients[k] = total ? total : pm_full(b, x->type, &x->shape, 0);
    }
}

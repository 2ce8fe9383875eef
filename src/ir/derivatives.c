#include "ir/derivatives.h"

#include <string.h>

#include "ir/define.h"

// x * 1 is exact. The serial number, in a field that maps do not use, makes the key unique.
pm_value pm_distinguish(pm_builder *b, pm_value x)
{
    if (!pm_type_is_float(x->type) || pm_count(x) == 0)
        return x;
    pm_value sources[] = {x, pm_full(b, x->type, &x->shape, 1)};
    pm_definition draft = {.kind = PM_MAP,
                           .op = PM_OP_MUL,
                           .type = x->type,
                           .shape = x->shape,
                           .axes = ++b->distinguished,
                           .source_count = 2,
                           .sources = sources};
    return pm_intern(b, &draft);
}

pm_value pm_unshare(pm_builder *b, pm_value x)
{
    if (x->kind != PM_MAP)
        return x;
    pm_definition draft = *x;
    draft.axes = ++b->distinguished;
    return pm_intern(b, &draft);
}

const pm_given_derivative *pm_derivative_of(const pm_builder *b, pm_value value)
{
    return pm_table_get(&b->derivatives, value->key);
}

bool pm_is_singled_out(const pm_builder *b, pm_value map)
{
    return map->axes != 0 || pm_derivative_of(b, map);
}

static bool same_bytes(const void *a, const void *b, size_t bytes)
{
    return bytes == 0 || memcmp(a, b, bytes) == 0;
}

static bool is_given(const pm_builder *b, const pm_derivative *d, const pm_value *outputs)
{
    const pm_given_derivative *given = NULL;
    for (size_t k = 0; !given && k < d->output_count; k++)
        given = pm_derivative_of(b, outputs[k]);
    if (!given)
        return false;
    const pm_derivative *old = &given->derivative;
    return old->rule == d->rule && old->parameter_bytes == d->parameter_bytes &&
           old->input_count == d->input_count && old->output_count == d->output_count &&
           same_bytes(old->parameters, d->parameters, d->parameter_bytes) &&
           same_bytes(old->inputs, d->inputs, d->input_count * sizeof(pm_value)) &&
           same_bytes(given->outputs, outputs, d->output_count * sizeof(pm_value));
}

// Whether the value follows all the inputs, has no other rule, and is of a kind that the builder
// never reads past: a view of a view, or of a concatenation's part, would bypass the rule.
static bool can_carry_rule(const pm_builder *b, const pm_derivative *d, pm_value value)
{
    for (size_t k = 0; k < d->input_count; k++)
        if (value->id <= d->inputs[k]->id)
            return false;
    return !pm_is_move(value) && value->kind != PM_CONCAT && !pm_derivative_of(b, value);
}

void pm_give_derivative(pm_builder *b, const pm_derivative *derivative, pm_value *outputs)
{
    if (pm_failed(b) || is_given(b, derivative, outputs))
        return;
    pm_given_derivative *given = PM_BUILDER_NEW(b, pm_given_derivative, 1);
    if (!given)
        return;
    for (size_t k = 0; k < derivative->output_count; k++) {
        // A constant's bytes depend on nothing, and other values share them.
        if (!pm_type_is_float(outputs[k]->type) || outputs[k]->kind == PM_CONSTANT)
            continue;
        if (!can_carry_rule(b, derivative, outputs[k]))
            outputs[k] = pm_distinguish(b, outputs[k]);
        if (!pm_failed(b) && !pm_table_put(&b->derivatives, outputs[k]->key, given))
            pm_keep_status(b, pm_out_of_memory(b->err));
    }
    *given = (pm_given_derivative){.derivative = *derivative, .origin = b->origin};
    given->derivative.parameters =
        pm_builder_copy(b, derivative->parameters, derivative->parameter_bytes);
    given->derivative.inputs =
        pm_builder_copy(b, derivative->inputs, derivative->input_count * sizeof(pm_value));
    given->outputs = pm_builder_copy(b, outputs, derivative->output_count * sizeof(pm_value));
}

static void pass_on(pm_builder *b, const pm_backward *step)
{
    (void)b;
    step->input_gradients[0] = step->output_gradients[0];
}

pm_value pm_differentiate_as(pm_builder *b, pm_value x, pm_value twin)
{
    pm_give_derivative(b, &(pm_derivative){pass_on, NULL, 0, &twin, 1, 1}, &x);
    return x;
}

pm_value pm_stop_gradient(pm_builder *b, pm_value x)
{
    pm_value same = pm_distinguish(b, x);
    pm_give_derivative(b, &(pm_derivative){.output_count = 1}, &same);
    return same;
}

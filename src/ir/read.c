// Learning the elements of values while a graph is built.
#include "ir/derivatives.h"
#include "ir/evaluate.h"

static pumice_status compute(pm_builder *b, pm_value x, pm_array *result)
{
    if (x->constant)
        return pm_evaluate_from(b->arena, &x, 1, &b->known, result, b->err);
    if (b->hooks.read)
        return b->hooks.read(b, x, result);
    return pm_fail(b->err, PUMICE_UNSUPPORTED, "a size depends on data that is not known yet");
}

pm_array pm_read(pm_builder *b, pm_value x)
{
    pm_array empty = {x->type, {1, {0}}, pm_stand_in()->data};
    if (pm_failed(b))
        return empty;
    if (x->kind == PM_CONSTANT)
        return (pm_array){x->type, x->shape, x->data};
    if (pm_count(x) == 0)
        return (pm_array){x->type, x->shape, empty.data};
    const pm_array *known = pm_table_get(&b->known, x->key);
    if (known)
        return *known;

    pm_array *result = PM_BUILDER_NEW(b, pm_array, 1);
    if (!result || !pm_keep_status(b, compute(b, x, result)))
        return empty;
    if (!pm_table_put(&b->known, x->key, result))
        pm_keep_status(b, pm_out_of_memory(b->err));
    return pm_failed(b) ? empty : *result;
}

static pm_scalar read_scalar(pm_builder *b, pm_value x, pumice_type type)
{
    if (pm_count(x) != 1)
        pm_invalid(b, "expected one number, got shape %s", pm_shape_text(&x->shape).text);
    pm_array array = pm_read(b, x);
    if (pm_failed(b))
        return (pm_scalar){0};
    return pm_scalar_cast(pm_element_load(array.type, array.data, 0), array.type, type);
}

double pm_read_number(pm_builder *b, pm_value x)
{
    return read_scalar(b, x, PUMICE_FLOAT64).f;
}

int64_t pm_read_integer(pm_builder *b, pm_value x)
{
    return read_scalar(b, x, PUMICE_INT64).i;
}

pm_integers pm_read_integers(pm_builder *b, pm_value x)
{
    pm_array array = pm_read(b, x);
    int64_t count = pm_count(x);
    int64_t *items = PM_BUILDER_NEW(b, int64_t, (size_t)count);
    if (!items)
        return (pm_integers){0};
    pm_convert(items, PUMICE_INT64, array.data, array.type, count);
    return (pm_integers){items, (size_t)count};
}

static void call_now(pm_builder *b, const pm_host_call *call, pm_value *outputs)
{
    pm_array *arrays = PM_BUILDER_NEW(b, pm_array, call->input_count + call->output_count);
    for (size_t k = 0; arrays && k < call->input_count; k++)
        arrays[k] = pm_read(b, call->inputs[k]);
    if (!arrays || pm_failed(b))
        return;

    pm_arena scratch = pm_arena_make(&b->arena->allocator);
    pm_array *results = arrays + call->input_count;
    pm_keep_status(b, call->function(&scratch, call->parameters, arrays, results, b->err));
    for (size_t k = 0; k < call->output_count; k++)
        outputs[k] = pm_constant(b, results[k].type, &results[k].shape, results[k].data);
    pm_arena_release(&scratch);
}

void pm_call_host(pm_builder *b, const pm_host_call *call, pm_value *outputs)
{
    bool constant = true;
    for (size_t k = 0; k < call->input_count; k++)
        constant = constant && call->inputs[k]->constant;
    if (constant || !b->hooks.host)
        call_now(b, call, outputs);
    else if (!pm_failed(b))
        pm_keep_status(b, b->hooks.host(b, call, outputs));
    for (size_t k = 0; pm_failed(b) && k < call->output_count; k++)
        outputs[k] = pm_stand_in();
    pm_derivative none = {.inputs = call->inputs,
                          .input_count = call->input_count,
                          .output_count = call->output_count};
    pm_give_derivative(b, &none, outputs);
}

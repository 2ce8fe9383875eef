// The values that have no sources: inputs, constants and indices.
#include "ir/define.h"

enum {
    SMALL_WEIGHTS = 256, // bytes up to which the model's weights are keyed by content
};

static bool check_leaf(pm_builder *b, pumice_type type, const pm_shape *shape)
{
    if (pumice_type_bits(type) == 0)
        pm_unsupported(b, "element type %d is not supported", (int)type);
    return pm_check_shape(b, shape);
}

pm_value pm_new_input(pm_builder *b, pumice_type type, const pm_shape *shape)
{
    if (!check_leaf(b, type, shape))
        return pm_stand_in();
    pm_definition draft = {.kind = PM_INPUT, .type = type, .shape = *shape};
    return pm_intern_by(b, &draft, (pm_key){b->graph.values.count, 0}, 0);
}

pm_value pm_constant(pm_builder *b, pumice_type type, const pm_shape *shape, const void *data)
{
    if (!check_leaf(b, type, shape))
        return pm_stand_in();
    size_t bytes = pm_type_bytes(type, pm_shape_count(shape));
    pm_definition draft = {.kind = PM_CONSTANT,
                           .type = type,
                           .shape = *shape,
                           .data = bytes ? data : pm_stand_in()->data};
    return pm_intern_by(b, &draft, pm_hash((pm_key){0}, draft.data, bytes), bytes);
}

pm_value pm_weights(pm_builder *b, const pm_array *array)
{
    if (!check_leaf(b, array->type, &array->shape))
        return pm_stand_in();
    if (pm_type_bytes(array->type, pm_shape_count(&array->shape)) <= SMALL_WEIGHTS)
        return pm_constant(b, array->type, &array->shape, array->data);
    pm_definition draft = {.kind = PM_CONSTANT,
                           .type = array->type,
                           .shape = array->shape,
                           .data = array->data,
                           .lasting = true};
    return pm_intern_by(b, &draft, (pm_key){(uintptr_t)array->data, 0}, 0);
}

pm_value pm_retype_constant(pm_builder *b, pm_value constant, pumice_type type,
                            const pm_shape *shape)
{
    if (!check_leaf(b, type, shape))
        return pm_stand_in();
    if (pm_type_bytes(constant->type, pm_count(constant)) <= SMALL_WEIGHTS)
        return pm_constant(b, type, shape, constant->data);
    pm_definition draft = {.kind = PM_CONSTANT,
                           .type = type,
                           .shape = *shape,
                           .data = constant->data,
                           .lasting = constant->lasting};
    return pm_intern_by(b, &draft, constant->key, 0);
}

static pm_value stored_literal(pm_builder *b, pumice_type type, pm_scalar value)
{
    uint64_t bytes = 0;
    pm_element_store(type, &bytes, 0, value);
    return pm_constant(b, type, PM_SCALAR_SHAPE, &bytes);
}

pm_value pm_literal(pm_builder *b, pumice_type type, pm_scalar value)
{
    if (!check_leaf(b, type, PM_SCALAR_SHAPE))
        return pm_stand_in();
    if (pm_computed_type(type) == type ||
        pm_scalar_cast(value, PUMICE_FLOAT64, type).f == (float)value.f)
        return stored_literal(b, type, value);

    // An epsilon of 1e-12 or a count of 65536 would not survive as a float16.
    pm_value wide = stored_literal(b, PUMICE_FLOAT32, value);
    pm_definition draft = {
        .kind = PM_MAP, .op = PM_OP_BITCAST, .type = type, .source_count = 1, .sources = &wide};
    return pm_intern(b, &draft);
}

pm_value pm_number(pm_builder *b, pumice_type type, double value)
{
    pm_scalar number = {.f = value};
    if (pm_type_is_float(type))
        return pm_literal(b, type, number);
    return pm_integer(b, type, pm_scalar_cast(number, PUMICE_FLOAT64, PUMICE_INT64).i);
}

pm_value pm_integer(pm_builder *b, pumice_type type, int64_t value)
{
    if (pm_type_is_float(type))
        return pm_literal(b, type, (pm_scalar){.f = (double)value});
    return pm_literal(b, type, (pm_scalar){.i = type == PUMICE_BOOL ? value != 0 : value});
}

bool pm_is_literal(pm_value x, pm_scalar *value)
{
    if (x->kind == PM_VIEW && pm_count(x->sources[0]) == 1 && !pm_view_is_padded(x))
        x = x->sources[0];
    if (x->kind == PM_MAP && x->op == PM_OP_BITCAST && pm_computed_type(x->type) != x->type)
        x = x->sources[0];
    if (x->kind != PM_CONSTANT || pm_count(x) != 1)
        return false;
    *value = pm_element_load(x->type, x->data, 0);
    return true;
}

pm_value pm_splat(pm_builder *b, pumice_type type, const pm_shape *shape, pm_scalar value)
{
    return pm_broadcast(b, pm_literal(b, type, value), shape);
}

pm_value pm_full(pm_builder *b, pumice_type type, const pm_shape *shape, double value)
{
    return pm_broadcast(b, pm_number(b, type, value), shape);
}

pm_value pm_int64_vector(pm_builder *b, const int64_t *values, int64_t count)
{
    return pm_constant(b, PUMICE_INT64, PM_SHAPE(count), values);
}

// A broadcast vector, so that maps of it stay small.
pm_value pm_index(pm_builder *b, pumice_type type, const pm_shape *shape, int axis)
{
    if (axis < 0 || axis >= shape->rank)
        return pm_invalid(b, "shape %s has no axis %d", pm_shape_text(shape).text, axis);
    if (shape->dims[axis] == 1)
        return pm_full(b, type, shape, 0);
    pm_definition draft = {.kind = PM_INDEX, .type = type, .shape = *PM_SHAPE(shape->dims[axis])};
    return pm_broadcast(b, pm_align(b, pm_intern(b, &draft), shape->rank, axis), shape);
}

pm_value pm_iota(pm_builder *b, int64_t count, int rank, int axis)
{
    return pm_align(b, pm_index(b, PUMICE_INT32, PM_SHAPE(count), 0), rank, axis);
}

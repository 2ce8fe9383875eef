// The builder's core: failures, shapes, sharing equal values, and the leaves of a graph.
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/integers.h"
#include "ir/define.h"

enum {
    SMALL_WEIGHTS = 256, // bytes up to which the model's weights are keyed by content
};

static const uint64_t zero_bytes = 0;

pm_builder pm_builder_make(pm_arena *arena, pumice_error *err)
{
    pm_table empty = pm_table_in_arena(arena);
    return (pm_builder){.arena = arena,
                        .err = err,
                        .origin = -1,
                        .values = empty,
                        .views = empty,
                        .known = empty,
                        .derivatives = empty};
}

pm_value pm_stand_in(void)
{
    static const pm_definition stand_in = {.kind = PM_CONSTANT,
                                           .type = PUMICE_FLOAT32,
                                           .origin = -1,
                                           .constant = true,
                                           .data = &zero_bytes};
    return &stand_in;
}

pm_value pm_refuse(pm_builder *b, pumice_status status, const char *format, ...)
{
    if (!pm_failed(b)) {
        char cause[sizeof b->err->message];
        va_list args;
        va_start(args, format);
        (void)vsnprintf(cause, sizeof cause, format, args);
        va_end(args);
        b->status = pm_fail(b->err, status, "%s", cause);
    }
    return pm_stand_in();
}

bool pm_keep_status(pm_builder *b, pumice_status status)
{
    if (!pm_failed(b))
        b->status = status;
    return !pm_failed(b);
}

static bool allocated(pm_builder *b, bool succeeded)
{
    if (!succeeded && !pm_failed(b))
        b->status = pm_out_of_memory(b->err);
    return succeeded;
}

void *pm_builder_array(pm_builder *b, size_t count, size_t size)
{
    void *memory = pm_failed(b) ? NULL : pm_arena_array(b->arena, count, size);
    allocated(b, memory != NULL);
    return memory;
}

static void *keep_copy(pm_builder *b, const void *data, size_t bytes)
{
    void *copy = pm_arena_copy(b->arena, data, bytes);
    allocated(b, copy != NULL);
    return copy;
}

void pm_begin_origin(pm_builder *b, const char *name, const char *op_type)
{
    if (allocated(b, PM_PUSH(b->arena, &b->graph.origins, (pm_origin){name, op_type})))
        b->origin = (int)b->graph.origins.count - 1;
}

/* ---- Shapes ---- */

int64_t pm_dim(pm_value x, int axis)
{
    int at = axis < 0 ? axis + x->shape.rank : axis;
    return at >= 0 && at < x->shape.rank ? x->shape.dims[at] : 1;
}

int64_t pm_count(pm_value x)
{
    return pm_span(&x->shape, 0, x->shape.rank);
}

int64_t pm_span(const pm_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end && axis < shape->rank; axis++)
        product *= shape->dims[axis];
    return product;
}

uint32_t pm_axis_range(int first, int end)
{
    return first < end && first >= 0 ? (1U << end) - (1U << first) : 0;
}

void pm_append_dim(pm_builder *b, pm_shape *shape, int64_t size)
{
    if (shape->rank < PM_MAX_RANK)
        shape->dims[shape->rank++] = size;
    else
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "a tensor needs more than %d axes", PM_MAX_RANK);
}

bool pm_check_shape(pm_builder *b, const pm_shape *shape)
{
    bool too_long = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0)
            pm_invalid(b, "shape %s has a negative size", pm_shape_text(shape).text);
        too_long |= shape->dims[axis] > INT32_MAX;
    }
    if (too_long || pm_shape_count(shape) < 0)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "shape %s is too large", pm_shape_text(shape).text);
    return !pm_failed(b);
}

bool pm_check_axis(pm_builder *b, pm_value x, int axis)
{
    if (axis < 0 || axis >= pm_rank(x))
        pm_invalid(b, "shape %s has no axis %d", pm_shape_text(&x->shape).text, axis);
    return !pm_failed(b);
}

pm_shape pm_broadcast_shapes(pm_builder *b, const pm_shape *first, const pm_shape *second)
{
    const pm_shape *shorter = first->rank < second->rank ? first : second;
    pm_shape result = shorter == first ? *second : *first;
    int64_t *tail = result.dims + (result.rank - shorter->rank);
    for (int axis = 0; axis < shorter->rank; axis++) {
        if (tail[axis] == 1)
            tail[axis] = shorter->dims[axis];
        else if (shorter->dims[axis] != 1 && shorter->dims[axis] != tail[axis])
            pm_invalid(b, "shapes %s and %s do not broadcast", pm_shape_text(first).text,
                       pm_shape_text(second).text);
    }
    return result;
}

/* ---- Sharing ---- */

static pm_key view_key(const pm_definition *draft)
{
    int64_t words[3 + PM_MAX_RANK * (PM_MAX_RANK + 1)];
    size_t count = 0;
    words[count++] = draft->view->fill.i;
    words[count++] = draft->shape.rank;
    for (int from = 0; from < draft->sources[0]->shape.rank; from++) {
        words[count++] = draft->view->offset[from];
        for (int axis = 0; axis < draft->shape.rank; axis++)
            words[count++] = draft->view->step[from][axis];
    }
    return pm_hash((pm_key){0}, words, count * sizeof *words);
}

// `details` stands for what the draft points to, apart from its sources.
static pm_key definition_key(const pm_builder *b, const pm_definition *draft, pm_key details)
{
    enum {
        HEADER = 8,
        AT_ONCE = 4, // sources
    };
    uint64_t words[HEADER + PM_MAX_RANK + 2 * AT_ONCE] = {
        draft->kind, draft->type,       draft->op,    (uint64_t)draft->axis,
        draft->axes, draft->descending, b->keep_fp32, (uint64_t)draft->shape.rank};
    size_t count = HEADER;
    for (int axis = 0; axis < draft->shape.rank; axis++)
        words[count++] = (uint64_t)draft->shape.dims[axis];

    pm_key key = details;
    for (int k = 0; k < draft->source_count; k++) {
        if (count + 2 > PM_COUNT(words)) {
            key = pm_hash(key, words, count * sizeof *words);
            count = 0;
        }
        words[count++] = draft->sources[k]->key.low;
        words[count++] = draft->sources[k]->key.high;
    }
    return pm_hash(key, words, count * sizeof *words);
}

// A view is large, and the layers of a network repeat the same few.
static const pm_view *shared_view(pm_builder *b, const pm_view *view, pm_key key)
{
    const pm_view *shared = pm_table_get(&b->views, key);
    if (!shared && (shared = keep_copy(b, view, sizeof *view)))
        allocated(b, pm_table_put(&b->views, key, shared));
    return shared;
}

// `owned_bytes` of the draft's data are copied, if the value is new.
static pm_value intern(pm_builder *b, const pm_definition *draft, pm_key details,
                       size_t owned_bytes)
{
    pm_key key = definition_key(b, draft, details);
    pm_value existing = pm_table_get(&b->values, key);
    if (existing)
        return existing;

    pm_definition *value = keep_copy(b, draft, sizeof *draft);
    if (!value)
        return pm_stand_in();
    value->id = (int)b->graph.values.count;
    value->origin = b->origin;
    value->keep_fp32 = b->keep_fp32;
    value->key = key;
    value->constant = draft->kind != PM_INPUT;
    for (int k = 0; k < draft->source_count; k++)
        value->constant = value->constant && draft->sources[k]->constant;
    for (int axis = draft->shape.rank; axis < PM_MAX_RANK; axis++)
        value->shape.dims[axis] = 0;

    if (draft->source_count)
        value->sources =
            keep_copy(b, draft->sources, (size_t)draft->source_count * sizeof(pm_value));
    if (draft->view)
        value->view = shared_view(b, draft->view, details);
    if (draft->indexing)
        value->indexing = keep_copy(b, draft->indexing, sizeof *draft->indexing);
    if (owned_bytes)
        value->data = keep_copy(b, draft->data, owned_bytes);

    bool added =
        !pm_failed(b) && allocated(b, PM_PUSH(b->arena, &b->graph.values, (pm_value)value) &&
                                          pm_table_put(&b->values, key, value));
    return added ? value : pm_stand_in();
}

pm_value pm_intern(pm_builder *b, const pm_definition *draft)
{
    if (!pm_check_shape(b, &draft->shape))
        return pm_stand_in();
    if (pm_span(&draft->shape, 0, PM_MAX_RANK) == 0)
        return pm_constant(b, draft->type, &draft->shape, NULL);
    for (int k = 0; k < draft->source_count; k++)
        assert(pm_count(draft->sources[k]) > 0);

    pm_key details = {0};
    if (draft->view)
        details = view_key(draft);
    if (draft->indexing)
        details = pm_hash(details, draft->indexing->from,
                          (size_t)pm_rank(draft->sources[0]) * sizeof(int));
    return intern(b, draft, details, 0);
}

/* ---- Leaves ---- */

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
    return intern(b, &draft, (pm_key){b->graph.values.count, 0}, 0);
}

pm_value pm_constant(pm_builder *b, pumice_type type, const pm_shape *shape, const void *data)
{
    if (!check_leaf(b, type, shape))
        return pm_stand_in();
    size_t bytes = pm_type_bytes(type, pm_shape_count(shape));
    pm_definition draft = {
        .kind = PM_CONSTANT, .type = type, .shape = *shape, .data = bytes ? data : &zero_bytes};
    return intern(b, &draft, pm_hash((pm_key){0}, draft.data, bytes), bytes);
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
    return intern(b, &draft, (pm_key){(uintptr_t)array->data, 0}, 0);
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
    return intern(b, &draft, constant->key, 0);
}

pm_value pm_reshape_constant(pm_builder *b, pm_value constant, const pm_shape *shape)
{
    return pm_retype_constant(b, constant, constant->type, shape);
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

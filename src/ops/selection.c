// Operators whose results' sizes depend on the data. The host finds positions; the device gathers.
#include <math.h>
#include <stdlib.h>

#include "ops/operator.h"

// The coordinates of the true elements: [rank, count].
static pumice_status find_true(pm_arena *arena, const void *parameters, const pm_array *inputs,
                               pm_array *outputs, pumice_error *err)
{
    (void)parameters;
    const pm_shape *shape = &inputs[0].shape;
    const unsigned char *flags = inputs[0].data;
    int64_t total = pm_shape_count(shape), count = 0;
    for (int64_t i = 0; i < total; i++)
        count += flags[i] != 0;
    int64_t *coordinates = PM_NEW(arena, int64_t, (size_t)(count * shape->rank));
    if (!coordinates)
        return pm_out_of_memory(err);

    for (int64_t i = 0, found = 0; i < total; i++) {
        if (!flags[i])
            continue;
        int64_t rest = i;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            coordinates[axis * count + found] = rest % shape->dims[axis];
            rest /= shape->dims[axis];
        }
        found++;
    }
    outputs[0] = (pm_array){PUMICE_INT64, {2, {shape->rank, count}}, coordinates};
    return PUMICE_OK;
}

static pm_value non_zero(pm_builder *b, pm_value x)
{
    pm_value flags = pm_cast(b, x, PUMICE_BOOL), coordinates;
    pm_call_host(b, &(pm_host_call){find_true, NULL, 0, &flags, 1, 1}, &coordinates);
    return coordinates;
}

// A scalar counts as a vector, as in ONNX Runtime.
static pm_value lower_non_zero(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    return non_zero(b, pm_rank(x) == 0 ? pm_unsqueeze(b, x, 1) : x);
}

// The input and the axis to work along, which without the attribute is all of it in a row.
static pm_value along_axis(pm_builder *b, const pm_node *node, int *axis)
{
    pm_value x = pm_input(node, 0);
    if (!pm_has_attr(node, "axis"))
        x = pm_merge_axes(b, x, 0, pm_rank(x));
    *axis = pm_attr_axis(b, node, 0, pm_rank(x));
    return x;
}

static pm_value lower_compress(pm_builder *b, const pm_node *node)
{
    int axis;
    pm_value x = along_axis(b, node, &axis), condition = pm_input(node, 1);
    pm_expect_rank(b, condition, "the condition", 1, 1);
    condition = pm_slice(b, condition, 0, 0, pm_min(pm_dim(condition, 0), pm_dim(x, axis)));
    pm_value kept = pm_pick(b, non_zero(b, condition), 0, 0);
    return pm_take(b, x, pm_cast(b, kept, PUMICE_INT32), axis);
}

typedef struct matrix_row {
    const pm_array *matrix;
    int64_t position;
} matrix_row;

// NaN comes last, and equals itself.
static int compare_contents(const matrix_row *x, const matrix_row *y)
{
    const pm_array *m = x->matrix;
    int64_t length = m->shape.dims[1];
    for (int64_t k = 0; k < length; k++) {
        pm_scalar pair[] = {pm_element_load(m->type, m->data, x->position * length + k),
                            pm_element_load(m->type, m->data, y->position * length + k)};
        if (pm_type_is_float(m->type) && (isnan(pair[0].f) || isnan(pair[1].f))) {
            if (!isnan(pair[0].f) || !isnan(pair[1].f))
                return isnan(pair[0].f) ? 1 : -1;
        } else if (!pm_op_apply(PM_OP_EQUAL, m->type, PUMICE_BOOL, pair).i) {
            return pm_op_apply(PM_OP_LESS, m->type, PUMICE_BOOL, pair).i ? -1 : 1;
        }
    }
    return 0;
}

static int compare_rows(const void *first, const void *second)
{
    const matrix_row *x = first, *y = second;
    int order = compare_contents(x, y);
    return order ? order : (x->position > y->position) - (x->position < y->position);
}

// For the rows of a matrix, gives where each distinct one first is, which of those each row is, and
// how often each occurs.
static pumice_status find_distinct(pm_arena *arena, const void *parameters, const pm_array *inputs,
                                   pm_array *outputs, pumice_error *err)
{
    bool sorted = *(const bool *)parameters;
    size_t count = (size_t)inputs[0].shape.dims[0];
    matrix_row *rows = PM_NEW(arena, matrix_row, count);
    int64_t *numbers = pm_arena_array(arena, count, 4 * sizeof *numbers);
    if (!rows || !numbers)
        return pm_out_of_memory(err);
    int64_t *firsts = numbers, *inverse = firsts + count, *counts = inverse + count;
    int64_t *leaders = counts + count; // by row: the first that equals it

    for (size_t i = 0; i < count; i++)
        rows[i] = (matrix_row){inputs, (int64_t)i};
    qsort(rows, count, sizeof *rows, compare_rows);
    for (size_t i = 0; i < count; i++) {
        bool repeats = i > 0 && compare_contents(&rows[i - 1], &rows[i]) == 0;
        leaders[rows[i].position] = repeats ? leaders[rows[i - 1].position] : rows[i].position;
    }

    // In either order, a leader comes before the rows that equal it.
    int64_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t row = sorted ? rows[i].position : (int64_t)i;
        if (leaders[row] == row) {
            firsts[distinct] = row;
            inverse[row] = distinct++;
        }
        inverse[row] = inverse[leaders[row]];
        counts[inverse[row]]++;
    }
    outputs[0] = (pm_array){PUMICE_INT64, {1, {distinct}}, firsts};
    outputs[1] = (pm_array){PUMICE_INT64, {1, {(int64_t)count}}, inverse};
    outputs[2] = (pm_array){PUMICE_INT64, {1, {distinct}}, counts};
    return PUMICE_OK;
}

static pm_value lower_unique(pm_builder *b, const pm_node *node)
{
    int axis;
    pm_value x = along_axis(b, node, &axis), found[3];
    pm_value rows = pm_merge_axes(b, pm_move_axis(b, x, axis, 0), 1, pm_rank(x) - 1);
    bool sorted = pm_attr_int(b, node, "sorted", 1);
    pm_host_call call = {find_distinct, &sorted, sizeof sorted, &rows, 1, PM_COUNT(found)};
    pm_call_host(b, &call, found);
    for (size_t k = 0; k < PM_COUNT(found); k++)
        pm_set_output(node, 1 + k, found[k]);
    return pm_take(b, x, pm_cast(b, found[0], PUMICE_INT32), axis);
}

static const pm_operator operators[] = {
    {"Compress", 9, {2, 2}, lower_compress},
    {"NonZero", 9, {1, 1}, lower_non_zero},
    {"Unique", 11, {1, 1}, lower_unique},
};

PM_DEFINE_FAMILY(selection, "", operators);

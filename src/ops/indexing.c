// Operators that read or write at positions given by a tensor.
#include <inttypes.h>

#include "ops/operator.h"

typedef enum scatter_reduction {
    REPLACE,
    ADD,
    MULTIPLY,
    MAXIMUM,
    MINIMUM,
    MEAN,
} scatter_reduction;

// Where a gather reads or a scatter writes.
typedef struct positions {
    pm_value target; // the data, maybe with some axes merged
    pm_shape shape;  // of the elements read or written
    pm_value indices[PM_MAX_INDICES];
    int count;
    pm_indexing indexing;
} positions;

// Kernels clamp, but indices that the model itself holds can be checked.
static pm_value checked_indices(pm_builder *b, pm_value indices, int64_t size)
{
    enum {
        MOST_CHECKED = 1024, // so that planning stays quick
    };
    pm_value wrapped = pm_wrap_negative(b, indices, size);
    if (indices->kind != PM_CONSTANT || pm_count(indices) > MOST_CHECKED)
        return wrapped;
    for (int64_t k = 0; k < pm_count(indices) && !pm_failed(b); k++) {
        int64_t index = pm_element_load(indices->type, indices->data, k).i;
        if (index < -size || index >= size)
            pm_invalid(b, "index %" PRId64 " is out of range for %" PRId64 " elements", index,
                       size);
    }
    return wrapped;
}

// Where constant indices start, if they count up by one within the axis; otherwise -1.
static int64_t start_of_run(pm_builder *b, pm_value indices, int64_t size)
{
    enum {
        LONGEST_RUN = 1 << 16, // so that planning stays quick
    };
    int64_t count = pm_count(indices);
    bool integers = indices->type == PUMICE_INT32 || indices->type == PUMICE_INT64;
    if (!indices->constant || !integers || count < 1 || count > size || count > LONGEST_RUN)
        return -1;
    pm_integers run = pm_read_integers(b, indices);
    if (run.count == 0 || run.items[0] < 0 || run.items[0] > size - count)
        return -1;
    for (size_t k = 1; k < run.count; k++) {
        if (run.items[k] != run.items[k - 1] + 1)
            return -1;
    }
    return run.items[0];
}

// A run of indices is a slice. So a table of positions is shared by the plans for all lengths,
// where each would fold a copy of its own.
static pm_value lower_gather(pm_builder *b, const pm_node *node)
{
    pm_value data = pm_input(node, 0), indices = pm_input(node, 1);
    int axis = pm_attr_axis(b, node, 0, pm_rank(data));
    int64_t start = start_of_run(b, indices, pm_dim(data, axis));
    if (start < 0)
        return pm_take(b, data, checked_indices(b, indices, pm_dim(data, axis)), axis);

    pm_shape shape = {0};
    for (int from = 0; from < pm_rank(data); from++) {
        if (from != axis)
            pm_append_dim(b, &shape, pm_dim(data, from));
        for (int k = 0; from == axis && k < pm_rank(indices); k++)
            pm_append_dim(b, &shape, pm_dim(indices, k));
    }
    return pm_reshape(b, pm_slice(b, data, axis, start, pm_count(indices)), &shape);
}

// Each index replaces one coordinate of its own place.
static positions element_positions(pm_builder *b, const pm_node *node)
{
    pm_value data = pm_input(node, 0), indices = pm_input(node, 1);
    int rank = pm_rank(data), axis = pm_attr_axis(b, node, 0, rank);
    pm_expect_rank(b, indices, "indices", rank, rank);
    positions p = {data, indices->shape, {checked_indices(b, indices, pm_dim(data, axis))}, 1};
    for (int from = 0; from < rank; from++)
        p.indexing.from[from] = from == axis ? PM_BY_INDEX(0) : from;
    return p;
}

// The last axis of the indices holds coordinates of the data's axes after the batch.
static positions tuple_positions(pm_builder *b, const pm_node *node)
{
    pm_value data = pm_input(node, 0), indices = pm_input(node, 1);
    int last = pm_rank(indices) - 1;
    int64_t batch_dims = pm_attr_int(b, node, "batch_dims", 0), length = pm_dim(indices, -1);
    positions p = {.target = data, .shape = indices->shape};
    bool fits = batch_dims >= 0 && batch_dims <= last && batch_dims + length <= pm_rank(data);
    for (int axis = 0; fits && axis < batch_dims; axis++)
        fits = pm_dim(indices, axis) == pm_dim(data, axis);
    if (!fits) {
        pm_invalid(b, "indices of shape %s do not fit shape %s with batch_dims %" PRId64,
                   pm_shape_text(&indices->shape).text, pm_shape_text(&data->shape).text,
                   batch_dims);
        return p;
    }
    int batch = (int)batch_dims, end = batch + (int)length;
    p.shape.rank = last;
    for (int axis = end; axis < pm_rank(data); axis++)
        pm_append_dim(b, &p.shape, data->shape.dims[axis]);

    // Axes beyond what a primitive can index are merged into the last that it can. An empty tuple
    // indexes a new axis of size 1.
    p.count = (int)pm_max(1, pm_min(length, PM_MAX_INDICES));
    p.target = pm_merge_axes(b, data, batch + p.count - 1, (int)length - p.count + 1);
    p.indices[0] = pm_integer(b, PUMICE_INT32, 0);
    for (int k = 0; k < length; k++) {
        int64_t size = data->shape.dims[batch + k];
        pm_value index = checked_indices(b, pm_pick(b, indices, last, k), size);
        index = pm_align(b, index, p.shape.rank, 0);
        if (k >= p.count)
            index = pm_add(b, pm_affine(b, p.indices[p.count - 1], (double)size, 0), index);
        p.indices[pm_min(k, p.count - 1)] = index;
    }
    for (int axis = 0; axis < pm_rank(p.target); axis++) {
        int k = axis - batch;
        if (k < 0)
            p.indexing.from[axis] = axis;
        else
            p.indexing.from[axis] = k < p.count ? PM_BY_INDEX(k) : last + k - p.count;
    }
    return p;
}

// The variant says whether the indices are tuples.
static positions positions_of(pm_builder *b, const pm_node *node)
{
    return node->op->variant ? tuple_positions(b, node) : element_positions(b, node);
}

static pm_value lower_gather_at(pm_builder *b, const pm_node *node)
{
    positions p = positions_of(b, node);
    if (pm_failed(b))
        return NULL;
    return pm_gather(b, p.target, p.indices, p.count, &p.shape, &p.indexing);
}

static pm_value scatter_at(pm_builder *b, const positions *p, pm_op op, pm_value base,
                           pm_value updates)
{
    return pm_scatter(b, op, base, updates, p->indices, p->count, &p->indexing);
}

// The data's own element counts as one of those averaged.
static pm_value scatter_mean(pm_builder *b, const positions *p, pm_value updates)
{
    pumice_type type = pm_computed_type(updates->type);
    if (pumice_type_bits(type) < 32)
        type = PUMICE_INT32;
    pm_value base = pm_cast(b, p->target, type);
    pm_value sums = scatter_at(b, p, PM_OP_ADD, base, pm_cast(b, updates, type));
    pm_value ones = pm_full(b, PUMICE_INT32, &base->shape, 1);
    pm_value counts = scatter_at(b, p, PM_OP_ADD, ones, pm_full(b, PUMICE_INT32, &p->shape, 1));
    counts = pm_cast(b, counts, type);
    pm_value means = pm_div(b, sums, counts);
    if (!pm_type_is_float(type)) { // integers round down
        pm_value too_high = pm_binary(b, PM_OP_LESS, sums, pm_mul(b, means, counts));
        means = pm_sub(b, means, pm_cast(b, too_high, type));
    }
    return pm_cast(b, means, updates->type);
}

static pm_value lower_scatter_at(pm_builder *b, const pm_node *node)
{
    static const pm_op combiners[] = {[REPLACE] = PM_OP_REPLACE,
                                      [ADD] = PM_OP_ADD,
                                      [MULTIPLY] = PM_OP_MUL,
                                      [MAXIMUM] = PM_OP_MAX,
                                      [MINIMUM] = PM_OP_MIN};
    pm_value updates = pm_input(node, 2);
    int reduction = pm_attr_choice(b, node, "reduction", "none|add|mul|max|min|mean");
    positions p = positions_of(b, node);
    if (!pm_expect_shape(b, updates, "updates", &p.shape))
        return NULL;
    pm_value result = reduction == MEAN
                          ? scatter_mean(b, &p, updates)
                          : scatter_at(b, &p, combiners[reduction], p.target, updates);
    return pm_reshape(b, result, &pm_input(node, 0)->shape);
}

static const pm_operator operators[] = {
    {"Gather", 1, {2, 2}, lower_gather},
    {"GatherElements", 11, {2, 2}, lower_gather_at, false},
    {"GatherND", 11, {2, 2}, lower_gather_at, true},
    {"Scatter", 9, {3, 3}, lower_scatter_at, false},
    {"ScatterElements", 11, {3, 3}, lower_scatter_at, false},
    {"ScatterND", 11, {3, 3}, lower_scatter_at, true},
};

PM_DEFINE_FAMILY(indexing, "", operators);

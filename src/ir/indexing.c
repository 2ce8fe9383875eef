// Gathers and scatters.
#include <assert.h>

#include "base/integers.h"
#include "ir/define.h"

// Checks how `shape` indexes `target`, and broadcasts the indices into `sources`.
static bool bind_indices(pm_builder *b, pm_value target, const pm_shape *shape,
                         const pm_indexing *indexing, const pm_value *indices, int count,
                         pm_value *sources)
{
    assert(count >= 1 && count <= PM_MAX_INDICES);
    if (!pm_check_shape(b, shape))
        return false;
    bool empty = pm_shape_count(shape) == 0;
    for (int axis = 0; !empty && axis < pm_rank(target); axis++) {
        int from = indexing->from[axis];
        if (target->shape.dims[axis] < (from < 0 ? 1 : shape->dims[from]))
            pm_invalid(b, "indexing with shape %s runs past axis %d of shape %s",
                       pm_shape_text(shape).text, axis, pm_shape_text(&target->shape).text);
    }
    for (int k = 0; k < count; k++) {
        if (indices[k]->type != PUMICE_INT32 && indices[k]->type != PUMICE_INT64)
            pm_invalid(b, "indices must be int32 or int64, not %s",
                       pumice_type_name(indices[k]->type));
        sources[k] = pm_broadcast(b, indices[k], shape);
    }
    return !pm_failed(b);
}

// A gather whose indices are all literals is a view; NULL otherwise.
static pm_value gather_as_view(pm_builder *b, const pm_definition *gather)
{
    pm_value data = gather->sources[0];
    pm_view view = {0};
    for (int axis = 0; axis < pm_rank(data); axis++) {
        int from = gather->indexing->from[axis];
        pm_scalar index;
        if (from >= 0)
            view.step[axis][from] = 1;
        else if (pm_is_literal(gather->sources[1 + PM_BY_INDEX(from)], &index))
            view.offset[axis] = pm_max(0, pm_min(index.i, data->shape.dims[axis] - 1));
        else
            return NULL;
    }
    return pm_apply_view(b, data, &gather->shape, &view);
}

pm_value pm_gather(pm_builder *b, pm_value data, const pm_value *indices, int index_count,
                   const pm_shape *shape, const pm_indexing *indexing)
{
    pm_value sources[1 + PM_MAX_INDICES] = {data};
    if (!bind_indices(b, data, shape, indexing, indices, index_count, sources + 1))
        return pm_stand_in();
    pm_definition draft = {.kind = PM_GATHER,
                           .type = data->type,
                           .shape = *shape,
                           .source_count = 1 + index_count,
                           .sources = sources,
                           .indexing = indexing};
    pm_value view = gather_as_view(b, &draft);
    return view ? view : pm_intern(b, &draft);
}

pm_value pm_scatter(pm_builder *b, pm_op op, pm_value base, pm_value updates,
                    const pm_value *indices, int index_count, const pm_indexing *indexing)
{
    if (updates->type != base->type)
        return pm_invalid(b, "cannot scatter %s into %s", pumice_type_name(updates->type),
                          pumice_type_name(base->type));
    if (base->type == PUMICE_BOOL && op != PM_OP_REPLACE) {
        pm_value wide_base = pm_cast(b, base, PUMICE_INT32);
        pm_value wide_updates = pm_cast(b, updates, PUMICE_INT32);
        pm_value wide = pm_scatter(b, op, wide_base, wide_updates, indices, index_count, indexing);
        return pm_cast(b, wide, PUMICE_BOOL);
    }

    pm_value sources[2 + PM_MAX_INDICES] = {base, updates};
    if (!bind_indices(b, base, &updates->shape, indexing, indices, index_count, sources + 2))
        return pm_stand_in();
    pm_definition draft = {.kind = PM_SCATTER,
                           .op = op,
                           .type = base->type,
                           .shape = base->shape,
                           .source_count = 2 + index_count,
                           .sources = sources,
                           .indexing = indexing};
    return pm_count(updates) == 0 ? base : pm_intern(b, &draft);
}

uint32_t pm_indexed_axes(const pm_indexing *indexing, int data_rank, int rank)
{
    uint32_t axes = pm_axis_range(0, rank);
    for (int axis = 0; axis < data_rank; axis++)
        if (indexing->from[axis] >= 0)
            axes &= ~(1U << indexing->from[axis]);
    return axes;
}

uint32_t pm_cut_repeats(pm_builder *b, const pm_value *indices, int count, uint32_t axes,
                        pm_value *fewer)
{
    for (int k = 0; !pm_failed(b) && k < count; k++)
        for (int axis = 0; axes >> axis; axis++)
            axes &= ~((uint32_t)!pm_repeats_along(indices[k], axis) << axis);
    for (int k = 0; k < count; k++) {
        fewer[k] = indices[k];
        for (int axis = 0; axes >> axis; axis++)
            if (axes >> axis & 1)
                fewer[k] = pm_slice(b, fewer[k], axis, 0, 1);
    }
    return axes;
}

pm_value pm_scatter_like(pm_builder *b, pm_value scatter, pm_op op, pm_value base, pm_value updates)
{
    return pm_scatter(b, op, base, updates, scatter->sources + 2, scatter->source_count - 2,
                      scatter->indexing);
}

pm_value pm_gather_like(pm_builder *b, pm_value scatter, pm_value data)
{
    return pm_gather(b, data, scatter->sources + 2, scatter->source_count - 2,
                     &scatter->sources[1]->shape, scatter->indexing);
}

pm_value pm_take(pm_builder *b, pm_value data, pm_value indices, int axis)
{
    if (!pm_check_axis(b, data, axis))
        return pm_stand_in();
    pm_shape shape = {0};
    pm_indexing indexing = {0};
    for (int from = 0; from < pm_rank(data); from++) {
        indexing.from[from] = from == axis ? PM_BY_INDEX(0) : shape.rank;
        if (from != axis)
            pm_append_dim(b, &shape, data->shape.dims[from]);
        for (int k = 0; from == axis && k < pm_rank(indices); k++)
            pm_append_dim(b, &shape, indices->shape.dims[k]);
    }
    pm_value aligned = pm_align(b, indices, shape.rank, axis);
    return pm_gather(b, data, &aligned, 1, &shape, &indexing);
}

pm_value pm_take_along(pm_builder *b, pm_value data, pm_value indices, int axis)
{
    if (pm_rank(indices) != pm_rank(data))
        return pm_invalid(b, "indices of shape %s need the rank of shape %s",
                          pm_shape_text(&indices->shape).text, pm_shape_text(&data->shape).text);
    if (!pm_check_axis(b, data, axis))
        return pm_stand_in();
    pm_indexing indexing = {0};
    for (int from = 0; from < pm_rank(data); from++)
        indexing.from[from] = from == axis ? PM_BY_INDEX(0) : from;
    return pm_gather(b, data, &indices, 1, &indices->shape, &indexing);
}

pm_value pm_take_each(pm_builder *b, pm_value data, const pm_value *positions)
{
    int rank = pm_rank(data);
    for (int axis = 0; axis < rank && !pm_failed(b);) {
        pm_value indices[PM_MAX_INDICES];
        pm_shape shape = data->shape;
        pm_indexing indexing = {0};
        for (int from = 0; from < rank; from++)
            indexing.from[from] = from;
        int count = 0;
        for (; axis < rank && count < PM_MAX_INDICES; axis++) {
            if (!positions[axis])
                continue;
            shape.dims[axis] = pm_count(positions[axis]);
            indexing.from[axis] = PM_BY_INDEX(count);
            indices[count++] = pm_align(b, positions[axis], rank, axis);
        }
        if (count > 0)
            data = pm_gather(b, data, indices, count, &shape, &indexing);
    }
    return data;
}

// The result is int32, which holds any valid index and is fast on every device.
pm_value pm_wrap_negative(pm_builder *b, pm_value indices, int64_t size)
{
    if (pm_type_is_float(indices->type))
        return pm_invalid(b, "indices must be integers, not %s", pumice_type_name(indices->type));
    pm_value narrow = pm_cast(b, indices, PUMICE_INT32);
    pm_value negative = pm_with(b, PM_OP_LESS, narrow, 0);
    pm_value wrapped = pm_with(b, PM_OP_ADD, narrow, (double)size);
    return pm_select(b, negative, wrapped, narrow);
}

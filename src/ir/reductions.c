// Values that combine the elements along axes: reductions, contractions, scans and sorts.
#include "base/integers.h"
#include "ir/define.h"

// Sets the reduced sizes to 1, and gives the axes that were not 1 already.
static uint32_t collapse(pm_shape *shape, uint32_t axes)
{
    uint32_t longer = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axes >> axis & 1 && shape->dims[axis] != 1) {
            longer |= 1U << axis;
            shape->dims[axis] = 1;
        }
    }
    return longer;
}

// The operation that combines elements of this type.
static pm_op combiner(pm_builder *b, pm_op op, pumice_type type)
{
    if (type == PUMICE_BOOL && (op == PM_OP_MIN || op == PM_OP_MAX))
        return op == PM_OP_MIN ? PM_OP_AND : PM_OP_OR;
    bool logical = op == PM_OP_AND || op == PM_OP_OR;
    if (logical ? pm_type_is_float(type) : type == PUMICE_BOOL)
        pm_invalid(b, "%s is not defined for %s", pm_op_name(op), pumice_type_name(type));
    return op;
}

pm_value pm_reduce(pm_builder *b, pm_op op, pm_value x, uint32_t axes)
{
    pm_definition draft = {
        .kind = PM_REDUCE, .type = x->type, .shape = x->shape, .source_count = 1, .sources = &x};
    draft.op = combiner(b, op, x->type);
    draft.axes = collapse(&draft.shape, axes);
    if (draft.axes == 0)
        return x;
    if (pm_count(x) == 0)
        return pm_splat(b, x->type, &draft.shape, pm_op_identity(draft.op, x->type));
    return pm_intern(b, &draft);
}

pm_value pm_mean(pm_builder *b, pm_value x, uint32_t axes)
{
    int64_t count = 1;
    for (int axis = 0; axis < pm_rank(x); axis++)
        count *= axes >> axis & 1 ? x->shape.dims[axis] : 1;
    pm_value sum = pm_reduce(b, PM_OP_ADD, x, axes);
    return pm_div(b, sum, pm_integer(b, x->type, count));
}

pm_value pm_contract(pm_builder *b, pm_value x, pm_value y, uint32_t axes)
{
    pumice_type type = x->type, wide = type;
    if (y->type != type || type == PUMICE_BOOL)
        return pm_invalid(b, "cannot multiply %s by %s", pumice_type_name(type),
                          pumice_type_name(y->type));
    if (!pm_type_is_float(type))
        wide = pumice_type_bits(type) == 64 ? PUMICE_INT64 : PUMICE_INT32;

    pm_shape shape = pm_broadcast_shapes(b, &x->shape, &y->shape);
    pm_definition draft = {.kind = PM_CONTRACT, .type = wide, .shape = shape, .source_count = 2};
    draft.axes = collapse(&draft.shape, axes);
    if (draft.axes == 0)
        return pm_mul(b, x, y);
    if (pm_count(x) == 0 || pm_count(y) == 0)
        return pm_full(b, type, &draft.shape, 0);

    pm_value sources[2];
    sources[0] = pm_broadcast(b, pm_cast(b, x, wide), &shape);
    sources[1] = pm_broadcast(b, pm_cast(b, y, wide), &shape);
    draft.sources = sources;
    return pm_cast(b, pm_intern(b, &draft), type);
}

pm_value pm_scan(pm_builder *b, pm_op op, pm_value x, int axis)
{
    pm_definition draft = {.kind = PM_SCAN,
                           .op = combiner(b, op, x->type),
                           .type = x->type,
                           .shape = x->shape,
                           .axis = axis,
                           .source_count = 1,
                           .sources = &x};
    if (!pm_check_axis(b, x, axis))
        return pm_stand_in();
    return x->shape.dims[axis] == 1 ? x : pm_intern(b, &draft);
}

pm_value pm_sort(pm_builder *b, pm_value x, int axis, bool descending, int64_t kept)
{
    if (!pm_check_axis(b, x, axis))
        return pm_stand_in();
    pm_definition draft = {.kind = PM_SORT,
                           .type = PUMICE_INT32,
                           .shape = x->shape,
                           .axis = axis,
                           .descending = descending,
                           .source_count = 1,
                           .sources = &x};
    draft.shape.dims[axis] = pm_min(kept, x->shape.dims[axis]);
    if (x->shape.dims[axis] == 1)
        return pm_full(b, PUMICE_INT32, &draft.shape, 0);
    return pm_intern(b, &draft);
}

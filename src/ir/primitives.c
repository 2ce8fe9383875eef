#include "ir/primitives.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "ir/procedure.h"

// A result being written.
typedef struct target {
    pumice_type type;
    void *data;
    int64_t strides[PM_MAX_RANK];
} target;

bool pm_reads_through_view(pm_value value, int source)
{
    return value->kind != PM_VIEW && (value->kind != PM_GATHER || source > 0);
}

static void store_row(const target *out, const pm_row *row, int64_t offset,
                      const pm_scalar *elements)
{
    pm_row_place place = pm_place_row(row, out->strides);
    place.at += offset;
    pm_store_run(out->type, out->data, place, elements, row->length);
}

static pm_row long_rows(const pm_shape *shape)
{
    return pm_first_row(shape, pm_long_axis(shape));
}

static void copy(const target *out, int64_t offset, const pm_shape *shape,
                 const pm_row_source *source)
{
    pm_scalar elements[PM_ROW_LENGTH];
    for (pm_row row = long_rows(shape); row.length; pm_next_row(&row)) {
        pm_load_row(source, &row, elements);
        store_row(out, &row, offset, elements);
    }
}

static void compute_index(pm_value value, const target *out)
{
    pm_scalar elements[PM_ROW_LENGTH];
    for (pm_row row = pm_first_row(&value->shape, value->axis); row.length; pm_next_row(&row)) {
        for (int64_t i = 0; i < row.length; i++)
            elements[i].i = row.start[row.axis] + i;
        store_row(out, &row, 0, elements);
    }
}

static void compute_concat(pm_value value, const pm_row_source *sources, const target *out)
{
    int64_t start = 0;
    for (int k = 0; k < value->source_count; k++) {
        const pm_shape *shape = &value->sources[k]->shape;
        copy(out, start * out->strides[value->axis], shape, &sources[k]);
        start += shape->dims[value->axis];
    }
}

static void compute_map(pm_value value, const pm_row_source *sources, const target *out)
{
    pumice_type operand_type = value->sources[value->source_count - 1]->type;
    pm_scalar args[3 * PM_ROW_LENGTH];
    for (pm_row row = long_rows(&value->shape); row.length; pm_next_row(&row)) {
        for (int64_t k = 0; k < value->source_count; k++)
            pm_load_row(&sources[k], &row, args + k * PM_ROW_LENGTH);
        pm_op_apply_run(value->op, operand_type, value->type, args, PM_ROW_LENGTH, row.length,
                        args);
        store_row(out, &row, 0, args);
    }
}

// Floats are combined in double.
static pm_scalar combine(pm_op op, pumice_type type, pm_scalar total, pm_scalar next)
{
    pumice_type wide = pm_type_is_float(type) ? PUMICE_FLOAT64 : type;
    return pm_op_apply(op, wide, wide, (pm_scalar[]){total, next});
}

// Integers wrap to their width when they are stored.
static void add_products(bool is_float, const pm_scalar *x, const pm_scalar *y, int64_t count,
                         pm_scalar *totals, int64_t stride)
{
    if (is_float && stride == 0) {
        double total = totals->f;
        for (int64_t i = 0; i < count; i++)
            total += x[i].f * y[i].f;
        totals->f = total;
    } else if (is_float) {
        for (int64_t i = 0; i < count; i++)
            totals[i * stride].f += x[i].f * y[i].f;
    } else {
        for (int64_t i = 0; i < count; i++)
            totals[i * stride].i =
                (int64_t)((uint64_t)totals[i * stride].i + (uint64_t)x[i].i * (uint64_t)y[i].i);
    }
}

// A reduction or a contraction.
static void accumulate(pm_value value, const pm_row_source *sources, pm_scalar *totals)
{
    int64_t strides[PM_MAX_RANK];
    pm_shape_strides(&value->shape, strides);
    for (int axis = 0; axis < value->shape.rank; axis++)
        strides[axis] = value->axes >> axis & 1 ? 0 : strides[axis];

    pm_scalar x[PM_ROW_LENGTH], y[PM_ROW_LENGTH];
    for (pm_row row = long_rows(&value->sources[0]->shape); row.length; pm_next_row(&row)) {
        pm_row_place place = pm_place_row(&row, strides);
        pm_scalar *total = totals + place.at;
        pm_load_row(&sources[0], &row, x);
        if (value->kind == PM_CONTRACT) {
            pm_load_row(&sources[1], &row, y);
            add_products(pm_type_is_float(value->type), x, y, row.length, total, place.stride);
            continue;
        }
        for (int64_t i = 0; i < row.length; i++)
            total[i * place.stride] =
                combine(value->op, value->type, total[i * place.stride], x[i]);
    }
}

static bool compute_totals(const pumice_allocator *allocator, pm_value value,
                           const pm_row_source *sources, const target *out)
{
    int64_t count = pm_shape_count(&value->shape);
    pm_scalar *totals = pm_allocate(allocator, pm_type_bytes(PUMICE_INT64, count));
    if (!totals)
        return false;
    pm_scalar identity =
        pm_op_identity(value->kind == PM_REDUCE ? value->op : PM_OP_ADD, value->type);
    for (int64_t i = 0; i < count; i++)
        totals[i] = identity;
    accumulate(value, sources, totals);
    pm_store_run(out->type, out->data, (pm_row_place){0, 1}, totals, count);
    pm_release(allocator, totals);
    return true;
}

// Where each element of a row lies in the array that a gather or scatter indexes.
static void locate(pm_value value, const pm_row_source *indices, const pm_row *row, int64_t *at)
{
    const pm_shape *indexed = &value->sources[0]->shape;
    pm_scalar loaded[PM_ROW_LENGTH];
    memset(at, 0, (size_t)row->length * sizeof *at);
    for (int axis = 0; axis < indexed->rank; axis++) {
        int from = value->indexing->from[axis];
        int64_t size = indexed->dims[axis];
        if (from < 0)
            pm_load_row(&indices[PM_BY_INDEX(from)], row, loaded);
        for (int64_t i = 0; i < row->length; i++) {
            int64_t position = from < 0 ? loaded[i].i : row->start[from] + i * (from == row->axis);
            at[i] = at[i] * size + pm_max(0, pm_min(position, size - 1));
        }
    }
}

static void compute_gather(pm_value value, const pm_row_source *sources, const target *out)
{
    int64_t at[PM_ROW_LENGTH];
    pm_scalar elements[PM_ROW_LENGTH];
    for (pm_row row = long_rows(&value->shape); row.length; pm_next_row(&row)) {
        locate(value, sources + 1, &row, at);
        for (int64_t i = 0; i < row.length; i++)
            elements[i] = pm_element_load(sources[0].type, sources[0].data, at[i]);
        store_row(out, &row, 0, elements);
    }
}

static void compute_scatter(pm_value value, const pm_row_source *sources, const target *out)
{
    copy(out, 0, &value->shape, &sources[0]);
    const pm_shape *shape = &value->sources[1]->shape;
    int64_t at[PM_ROW_LENGTH];
    pm_scalar updates[PM_ROW_LENGTH];
    for (pm_row row = pm_first_row(shape, shape->rank ? shape->rank - 1 : 0); row.length;
         pm_next_row(&row)) {
        locate(value, sources + 2, &row, at);
        pm_load_row(&sources[1], &row, updates);
        for (int64_t i = 0; i < row.length; i++) {
            pm_scalar old = pm_element_load(out->type, out->data, at[i]);
            pm_element_store(out->type, out->data, at[i],
                             combine(value->op, value->type, old, updates[i]));
        }
    }
}

// The lines of a shape along one axis, as the starts of rows of `lines`.
static pm_shape lines_of(const pm_shape *shape, int axis)
{
    pm_shape lines = *shape;
    lines.dims[axis] = 1;
    return lines;
}

// The part of a line that starts at `position`; its length is 0 at the end.
static pm_row line_part(const pm_row *line, const pm_shape *shape, int64_t position)
{
    pm_row part = *line;
    part.shape = shape;
    part.start[part.axis] = position;
    part.length = pm_min(PM_ROW_LENGTH, shape->dims[part.axis] - position);
    return part;
}

static void compute_scan(pm_value value, const pm_row_source *source, const target *out)
{
    pm_shape lines = lines_of(&value->shape, value->axis);
    pm_scalar elements[PM_ROW_LENGTH];
    for (pm_row line = pm_first_row(&lines, value->axis); line.length; pm_next_row(&line)) {
        pm_scalar total = pm_op_identity(value->op, value->type);
        for (int64_t done = 0; done < value->shape.dims[value->axis]; done += PM_ROW_LENGTH) {
            pm_row part = line_part(&line, &value->shape, done);
            pm_load_row(source, &part, elements);
            for (int64_t i = 0; i < part.length; i++)
                elements[i] = total = combine(value->op, value->type, total, elements[i]);
            store_row(out, &part, 0, elements);
        }
    }
}

typedef struct ranked {
    uint64_t rank;
    int64_t position;
} ranked;

// A number that orders elements as a sort does.
static uint64_t rank_of(pumice_type type, pm_scalar element)
{
    const uint64_t sign = UINT64_C(1) << 63;
    if (!pm_type_is_float(type))
        return (uint64_t)element.i ^ (pm_type_is_signed(type) ? sign : 0);
    if (isnan(element.f))
        return UINT64_MAX;
    return element.f < 0 ? ~(uint64_t)element.i : (uint64_t)element.i | sign;
}

static int compare_ranked(const void *first, const void *second)
{
    const ranked *x = first, *y = second;
    if (x->rank != y->rank)
        return x->rank < y->rank ? -1 : 1;
    return (x->position > y->position) - (x->position < y->position);
}

static bool compute_sort(const pumice_allocator *allocator, pm_value value,
                         const pm_row_source *source, const target *out)
{
    const pm_shape *shape = &value->sources[0]->shape;
    int64_t size = shape->dims[value->axis];
    ranked *order = pm_allocate(allocator, pm_type_bytes(PUMICE_INT64, 2 * size));
    if (!order)
        return false;

    pm_shape lines = lines_of(shape, value->axis);
    uint64_t flip = value->descending ? UINT64_MAX : 0;
    pm_scalar elements[PM_ROW_LENGTH];
    for (pm_row line = pm_first_row(&lines, value->axis); line.length; pm_next_row(&line)) {
        for (int64_t done = 0; done < size; done += PM_ROW_LENGTH) {
            pm_row part = line_part(&line, shape, done);
            pm_load_row(source, &part, elements);
            for (int64_t i = 0; i < part.length; i++)
                order[done + i] = (ranked){rank_of(source->type, elements[i]) ^ flip, done + i};
        }
        qsort(order, (size_t)size, sizeof *order, compare_ranked);
        pm_row_place place = pm_place_row(&line, out->strides);
        for (int64_t i = 0; i < value->shape.dims[value->axis]; i++)
            ((int32_t *)out->data)[place.at + i * place.stride] = (int32_t)order[i].position;
    }
    pm_release(allocator, order);
    return true;
}

// The sources are copied, since they may be views, or unaligned.
static bool compute_procedure(const pumice_allocator *allocator, pm_value value,
                              const pm_row_source *sources, void *result)
{
    const pm_procedure_use use = pm_use_of(value);
    pm_procedure_data data = {&use, .result = result};
    void *copies[PM_MAX_PROCEDURE_SOURCES] = {0};
    bool room = true;
    for (int k = 0; room && k < pm_read_sources(value); k++) {
        pm_value source = value->sources[k];
        copies[k] = pm_allocate(allocator, pm_type_bytes(source->type, pm_count(source)));
        target dense = {source->type, copies[k]};
        pm_shape_strides(&source->shape, dense.strides);
        data.sources[k] = copies[k];
        room = copies[k] != NULL;
        if (room)
            copy(&dense, 0, &source->shape, &sources[k]);
    }
    const pm_procedure_rules *rules = pm_rules_of(use.procedure);
    for (int64_t part = 0; room && part < rules->count_parts(&use); part++)
        rules->run_part(&data, part);
    for (int k = 0; k < PM_MAX_PROCEDURE_SOURCES; k++)
        pm_release(allocator, copies[k]);
    return room;
}

bool pm_compute_primitive(const pumice_allocator *allocator, pm_value value,
                          const pm_row_source *sources, void *result)
{
    target out = {.type = pm_computed_type(value->type), .data = result};
    pm_shape_strides(&value->shape, out.strides);
    switch (value->kind) {
    case PM_INDEX:
        compute_index(value, &out);
        return true;
    case PM_VIEW: {
        pm_row_source viewed = sources[0];
        viewed.view = value->view;
        copy(&out, 0, &value->shape, &viewed);
        return true;
    }
    case PM_MAP:
        compute_map(value, sources, &out);
        return true;
    case PM_REDUCE:
    case PM_CONTRACT:
        return compute_totals(allocator, value, sources, &out);
    case PM_CONCAT:
        compute_concat(value, sources, &out);
        return true;
    case PM_GATHER:
        compute_gather(value, sources, &out);
        return true;
    case PM_SCATTER:
        compute_scatter(value, sources, &out);
        return true;
    case PM_SCAN:
        compute_scan(value, sources, &out);
        return true;
    case PM_PROCEDURE:
        return compute_procedure(allocator, value, sources, result);
    default:
        assert(value->kind == PM_SORT);
        return compute_sort(allocator, value, sources, &out);
    }
}

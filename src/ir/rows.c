#include "ir/rows.h"

#include <string.h>

#include "base/integers.h"

enum {
    LONG_ENOUGH = 32,
};

int pm_long_axis(const pm_shape *shape)
{
    int longest = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] >= pm_min(shape->dims[longest], LONG_ENOUGH))
            longest = axis;
    return longest;
}

static int64_t length_left(const pm_row *row)
{
    if (row->shape->rank == 0)
        return 1;
    return pm_min(PM_ROW_LENGTH, row->shape->dims[row->axis] - row->start[row->axis]);
}

pm_row pm_first_row(const pm_shape *shape, int axis)
{
    pm_row row = {.shape = shape, .axis = axis};
    row.length = length_left(&row);
    return row;
}

void pm_next_row(pm_row *row)
{
    for (int axis = row->shape->rank - 1; axis >= 0; axis--) {
        row->start[axis] += axis == row->axis ? PM_ROW_LENGTH : 1;
        if (row->start[axis] < row->shape->dims[axis]) {
            row->length = length_left(row);
            return;
        }
        row->start[axis] = 0;
    }
    row->length = 0;
}

pm_row_place pm_place_row(const pm_row *row, const int64_t *strides)
{
    pm_row_place place = {0, row->shape->rank ? strides[row->axis] : 0};
    for (int axis = 0; axis < row->shape->rank; axis++)
        place.at += row->start[axis] * strides[axis];
    return place;
}

// Narrows first..end-1 to where 0 <= position + i * step < size.
static void clip(int64_t position, int64_t step, int64_t size, int64_t *first, int64_t *end)
{
    if (step < 0) {
        position = size - 1 - position;
        step = -step;
    }
    if (position >= size || (position < 0 && step == 0)) {
        *end = 0;
        return;
    }
    if (position < 0)
        *first = pm_max(*first, pm_ceil_div(-position, step));
    if (position + (*end - 1) * step >= size)
        *end = pm_ceil_div(size - position, step);
}

// Folding reads whole models, so the common types have loops of their own.
#define LOAD_EACH(element_type, field)                                              \
    for (int64_t i = 0; i < count; i++) {                                           \
        element_type element;                                                       \
        size_t at = (size_t)(place.at + i * place.stride);                          \
        memcpy(&element, (const char *)data + at * sizeof element, sizeof element); \
        elements[i].field = element;                                                \
    }

#define STORE_EACH(element_type, field)                                                        \
    for (int64_t i = 0; i < count; i++) {                                                      \
        ((element_type *)data)[place.at + i * place.stride] = (element_type)elements[i].field; \
    }

static void load_run(pumice_type type, const void *data, pm_row_place place, pm_scalar *elements,
                     int64_t count)
{
    switch (type) {
    case PUMICE_FLOAT32:
        LOAD_EACH(float, f)
        break;
    case PUMICE_INT64:
        LOAD_EACH(int64_t, i)
        break;
    case PUMICE_INT32:
        LOAD_EACH(int32_t, i)
        break;
    case PUMICE_INT8:
        LOAD_EACH(int8_t, i) // NOLINT(bugprone-signed-char-misuse,cert-str34-c): a number
        break;
    case PUMICE_UINT8:
        LOAD_EACH(uint8_t, i)
        break;
    default:
        for (int64_t i = 0; i < count; i++)
            elements[i] = pm_element_load(type, data, place.at + i * place.stride);
    }
}

void pm_store_run(pumice_type type, void *data, pm_row_place place, const pm_scalar *elements,
                  int64_t count)
{
    switch (type) {
    case PUMICE_FLOAT32:
        STORE_EACH(float, f)
        break;
    case PUMICE_INT64:
        STORE_EACH(int64_t, i)
        break;
    case PUMICE_INT32:
        STORE_EACH(uint32_t, i)
        break;
    case PUMICE_BOOL:
    case PUMICE_INT8:
    case PUMICE_UINT8:
        STORE_EACH(uint8_t, i)
        break;
    default:
        for (int64_t i = 0; i < count; i++)
            pm_element_store(type, data, place.at + i * place.stride, elements[i]);
    }
}

void pm_load_row(const pm_row_source *source, const pm_row *row, pm_scalar *elements)
{
    const pm_view *view = source->view;
    int64_t position[PM_MAX_RANK], step[PM_MAX_RANK], first = 0, end = row->length;
    for (int from = 0; from < source->shape->rank; from++) {
        position[from] = view ? view->offset[from] : row->start[from];
        step[from] = view ? view->step[from][row->axis] : from == row->axis;
        for (int axis = 0; view && axis < row->shape->rank; axis++)
            position[from] += view->step[from][axis] * row->start[axis];
        clip(position[from], step[from], source->shape->dims[from], &first, &end);
    }
    if (view && end - first < row->length)
        for (int64_t i = 0; i < row->length; i++)
            elements[i] = view->fill;
    if (first >= end)
        return;

    pm_row_place place = {0, 0};
    for (int from = 0; from < source->shape->rank; from++) {
        int64_t size = source->shape->dims[from];
        place.at = place.at * size + position[from] + first * step[from];
        place.stride = place.stride * size + (end - first > 1 ? step[from] : 0);
    }
    load_run(source->type, source->data, place, elements + first, end - first);
}

// How the evaluator walks a shape: in short runs along one axis, reading through views.
#ifndef PUMICE_IR_ROWS_H
#define PUMICE_IR_ROWS_H

#include "ir/graph.h"

enum {
    PM_ROW_LENGTH = 256,
};

// An array, seen through `view` unless that is NULL.
typedef struct pm_row_source {
    pumice_type type;
    const void *data;
    const pm_shape *shape; // the array's own
    const pm_view *view;
} pm_row_source;

// Up to PM_ROW_LENGTH elements of `shape`, from `start` along `axis`.
typedef struct pm_row {
    const pm_shape *shape;
    int axis; // 0 for a scalar
    int64_t start[PM_MAX_RANK];
    int64_t length; // 0 after the last row
} pm_row;

// An axis along which rows are long.
int pm_long_axis(const pm_shape *shape);

//     for (pm_row row = pm_first_row(shape, axis); row.length; pm_next_row(&row))
// Along the last axis, that is row-major order.
pm_row pm_first_row(const pm_shape *shape, int axis);
void pm_next_row(pm_row *row);

// Where a row lies in an array with these strides.
typedef struct pm_row_place {
    int64_t at, stride;
} pm_row_place;
pm_row_place pm_place_row(const pm_row *row, const int64_t *strides);

void pm_load_row(const pm_row_source *source, const pm_row *row, pm_scalar *elements);
void pm_store_run(pumice_type type, void *data, pm_row_place place, const pm_scalar *elements,
                  int64_t count);

#endif

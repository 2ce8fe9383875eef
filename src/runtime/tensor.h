// Tensors: the caller's, and the cells that hold a run's values between its programs.
#ifndef PUMICE_RUNTIME_TENSOR_H
#define PUMICE_RUNTIME_TENSOR_H

#include "passes/backend.h"

struct pumice_tensor {
    pumice_type type;
    pm_shape shape;
    size_t bytes;
    bool on_device;
    // Where the elements are: in the memory below, or borrowed from another tensor. One that is on
    // the device may have a copy on the host too.
    pm_port port;

    pm_port memory;
    size_t host_capacity, resident_capacity;
    bool callers_memory;   // `memory.host` is not ours
    bool fixed_host;       // it cannot grow
    bool callers_resident; // `memory.resident` stands for the caller's buffer, and cannot grow
    bool stays_put;        // a caller's tensor never moves between the host and the device
    bool claimed;          // as an output of the run in progress

    pumice_allocator allocator;
    pm_backend *gpu;       // of the resident that it has or borrows
    pumice_device *device; // kept alive by a caller's tensor
};

// Gives the tensor this type and shape, and room for the elements, which are then undefined. It
// goes on `gpu`, or for NULL on the host, unless it stays put.
pumice_status pm_tensor_reserve(pumice_tensor *tensor, pumice_type type, const pm_shape *shape,
                                pm_backend *gpu, pumice_error *err);

// Frees the memory that it owns.
void pm_tensor_release(pumice_tensor *tensor);

// Each copies all the elements, wherever they are.
pumice_status pm_tensor_read(const pumice_tensor *tensor, void *data, pumice_error *err);
pumice_status pm_tensor_write(pumice_tensor *tensor, const void *data, pumice_error *err);

// Both reserve, on the host if they may choose.
pumice_status pm_tensor_assign(pumice_tensor *tensor, const pm_array *array, pumice_error *err);
pumice_status pm_tensor_copy(pumice_tensor *to, const pumice_tensor *from, pumice_error *err);

// Adds `row` along the first axis of a host tensor, whose other sizes must be the row's.
pumice_status pm_tensor_append(pumice_tensor *tensor, const pumice_tensor *row, pumice_error *err);

// Makes `to` stand for the elements of `from`, while those stay where they are.
void pm_tensor_borrow(pumice_tensor *to, const pumice_tensor *from);

// Makes sure that `port.host` has the elements.
pumice_status pm_tensor_fetch(pumice_tensor *tensor, pumice_error *err);

// Of a tensor that is on the host, or has been fetched.
pm_array pm_tensor_array(const pumice_tensor *tensor);

/* ---- Cells ---- */

// A list of tensors that keep their memory from one run to the next. Zero is the empty list.
//
// Operands are spelled in cells. A tensor is one cell. The others start with a marker, which has no
// type: an absent operand's is a scalar, and a sequence's has the shape [n] and precedes n tensors.
typedef PM_LIST(pumice_tensor *) pm_cells;

// Adds cells, made in `arena`, until there are at least `count`.
pumice_status pm_cells_grow(pm_cells *cells, size_t count, pm_arena *arena, pumice_error *err);

// Frees their memory, and leaves them empty. The cells themselves go with their arena.
void pm_cells_release(pm_cells *cells);

// How many cells spell the operand that starts with this one.
size_t pm_operand_cells(const pumice_tensor *first);

#endif

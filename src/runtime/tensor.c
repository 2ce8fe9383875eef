#include "runtime/tensor.h"

#include <string.h>

#include "runtime/arguments.h"

/* ---- Memory ---- */

// A tensor that grows once is likely to go on, as a key-value cache does.
static size_t grown_capacity(size_t capacity, size_t needed)
{
    size_t roomy = capacity + capacity / 2;
    return roomy > needed ? roomy : needed;
}

// Keeps the first `kept` bytes.
static pumice_status grow_host(pumice_tensor *tensor, size_t bytes, size_t kept, pumice_error *err)
{
    if (tensor->memory.host && bytes <= tensor->host_capacity)
        return PUMICE_OK;
    if (tensor->fixed_host)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "an output needs %zu bytes, but its tensor was given %zu", bytes,
                       tensor->host_capacity);

    size_t capacity = grown_capacity(tensor->host_capacity, bytes);
    void *fresh = pm_allocate(&tensor->allocator, capacity);
    if (!fresh)
        return pm_out_of_memory(err);
    if (kept && tensor->memory.host)
        memcpy(fresh, tensor->memory.host, kept);
    pm_release(&tensor->allocator, tensor->memory.host);
    tensor->memory.host = fresh;
    tensor->host_capacity = capacity;
    return PUMICE_OK;
}

static pumice_status grow_resident(pumice_tensor *tensor, size_t bytes, pumice_error *err)
{
    if (bytes <= tensor->resident_capacity)
        return PUMICE_OK;
    if (tensor->callers_resident)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "a tensor needs %zu bytes, but its range of a buffer has %zu", bytes,
                       tensor->resident_capacity);
    const pm_backend_calls *calls = tensor->gpu->calls;
    size_t capacity = grown_capacity(tensor->resident_capacity, bytes);
    pm_resident *fresh;
    PM_TRY(calls->create_resident(tensor->gpu, capacity, &fresh, err));
    if (tensor->memory.resident)
        calls->free_resident(tensor->memory.resident);
    tensor->memory.resident = fresh;
    tensor->resident_capacity = capacity;
    return PUMICE_OK;
}

void pm_tensor_release(pumice_tensor *tensor)
{
    if (tensor->memory.pinned)
        tensor->gpu->calls->free_resident(tensor->memory.pinned);
    else if (!tensor->callers_memory)
        pm_release(&tensor->allocator, tensor->memory.host);
    if (tensor->memory.resident)
        tensor->gpu->calls->free_resident(tensor->memory.resident);
}

pumice_status pm_tensor_reserve(pumice_tensor *tensor, pumice_type type, const pm_shape *shape,
                                pm_backend *gpu, pumice_error *err)
{
    size_t bytes;
    PM_TRY(pm_count_bytes(type, shape, &bytes, err));
    if (!tensor->stays_put) {
        tensor->on_device = gpu != NULL;
        if (gpu)
            tensor->gpu = gpu;
    }
    if (tensor->on_device) {
        PM_TRY(grow_resident(tensor, bytes, err));
        tensor->port = (pm_port){.resident = tensor->memory.resident};
    } else {
        PM_TRY(grow_host(tensor, bytes, 0, err));
        tensor->port = (pm_port){.host = tensor->memory.host, .pinned = tensor->memory.pinned};
    }
    tensor->type = type;
    tensor->shape = *shape;
    tensor->bytes = bytes;
    return PUMICE_OK;
}

/* ---- Moving elements ---- */

pumice_status pm_tensor_read(const pumice_tensor *tensor, void *data, pumice_error *err)
{
    if (tensor->bytes == 0)
        return PUMICE_OK;
    if (!tensor->port.host)
        return tensor->gpu->calls->read_resident(tensor->port.resident, data, tensor->bytes, err);
    memmove(data, tensor->port.host, tensor->bytes);
    return PUMICE_OK;
}

pumice_status pm_tensor_write(pumice_tensor *tensor, const void *data, pumice_error *err)
{
    if (tensor->bytes == 0)
        return PUMICE_OK;
    if (tensor->on_device)
        return tensor->gpu->calls->write_resident(tensor->port.resident, data, tensor->bytes, err);
    memmove(tensor->port.host, data, tensor->bytes);
    return PUMICE_OK;
}

pumice_status pm_tensor_assign(pumice_tensor *tensor, const pm_array *array, pumice_error *err)
{
    PM_TRY(pm_tensor_reserve(tensor, array->type, &array->shape, NULL, err));
    return pm_tensor_write(tensor, array->data, err);
}

pumice_status pm_tensor_copy(pumice_tensor *to, const pumice_tensor *from, pumice_error *err)
{
    PM_TRY(pm_tensor_reserve(to, from->type, &from->shape, NULL, err));
    if (!to->on_device)
        return pm_tensor_read(from, to->port.host, err);
    if (from->port.host)
        return pm_tensor_write(to, from->port.host, err);

    PM_TRY(grow_host(to, from->bytes, 0, err));
    PM_TRY(pm_tensor_read(from, to->memory.host, err));
    return pm_tensor_write(to, to->memory.host, err);
}

pumice_status pm_tensor_append(pumice_tensor *tensor, const pumice_tensor *row, pumice_error *err)
{
    pm_shape shape = tensor->shape;
    shape.dims[0]++;
    size_t bytes;
    PM_TRY(pm_count_bytes(tensor->type, &shape, &bytes, err));
    if (bytes != tensor->bytes + row->bytes)
        return pm_fail(err, PUMICE_UNSUPPORTED, "rows of %s must fill whole bytes",
                       pumice_type_name(row->type));

    PM_TRY(grow_host(tensor, bytes, tensor->bytes, err));
    tensor->port.host = tensor->memory.host;
    PM_TRY(pm_tensor_read(row, (char *)tensor->port.host + tensor->bytes, err));
    tensor->shape = shape;
    tensor->bytes = bytes;
    return PUMICE_OK;
}

void pm_tensor_borrow(pumice_tensor *to, const pumice_tensor *from)
{
    to->type = from->type;
    to->shape = from->shape;
    to->bytes = from->bytes;
    to->on_device = from->on_device;
    to->port = from->port;
    if (from->on_device)
        to->gpu = from->gpu;
}

pumice_status pm_tensor_fetch(pumice_tensor *tensor, pumice_error *err)
{
    if (tensor->port.host)
        return PUMICE_OK;
    PM_TRY(grow_host(tensor, tensor->bytes, 0, err));
    PM_TRY(pm_tensor_read(tensor, tensor->memory.host, err));
    tensor->port.host = tensor->memory.host;
    return PUMICE_OK;
}

pm_array pm_tensor_array(const pumice_tensor *tensor)
{
    return (pm_array){tensor->type, tensor->shape, tensor->port.host};
}

/* ---- Cells ---- */

pumice_status pm_cells_grow(pm_cells *cells, size_t count, pm_arena *arena, pumice_error *err)
{
    while (cells->count < count) {
        pumice_tensor *cell = PM_NEW(arena, pumice_tensor, 1);
        if (!cell || !PM_PUSH(arena, cells, cell))
            return pm_out_of_memory(err);
        cell->allocator = arena->allocator;
    }
    return PUMICE_OK;
}

void pm_cells_release(pm_cells *cells)
{
    for (size_t i = 0; i < cells->count; i++) {
        pumice_tensor *cell = cells->items[i];
        pm_tensor_release(cell);
        *cell = (pumice_tensor){.allocator = cell->allocator};
    }
}

size_t pm_operand_cells(const pumice_tensor *first)
{
    bool sequence = first->type == PUMICE_UNDEFINED && first->shape.rank == 1;
    return 1 + (sequence ? (size_t)first->shape.dims[0] : 0);
}

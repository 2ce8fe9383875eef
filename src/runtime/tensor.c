#include "runtime/tensor.h"

#include <stdio.h>
#include <string.h>

#include "base/element.h"
#include "formats/formats.h"
#include "runtime/arguments.h"
#include "runtime/device.h"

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

static void release_memory(pumice_tensor *tensor)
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

static pumice_status read_elements(const pumice_tensor *tensor, void *data, pumice_error *err)
{
    if (tensor->bytes == 0)
        return PUMICE_OK;
    if (!tensor->port.host)
        return tensor->gpu->calls->read_resident(tensor->port.resident, data, tensor->bytes, err);
    memmove(data, tensor->port.host, tensor->bytes);
    return PUMICE_OK;
}

static pumice_status write_elements(pumice_tensor *tensor, const void *data, pumice_error *err)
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
    return write_elements(tensor, array->data, err);
}

pumice_status pm_tensor_copy(pumice_tensor *to, const pumice_tensor *from, pumice_error *err)
{
    PM_TRY(pm_tensor_reserve(to, from->type, &from->shape, NULL, err));
    if (!to->on_device)
        return read_elements(from, to->port.host, err);
    if (from->port.host)
        return write_elements(to, from->port.host, err);

    PM_TRY(grow_host(to, from->bytes, 0, err));
    PM_TRY(read_elements(from, to->memory.host, err));
    return write_elements(to, to->memory.host, err);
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
    PM_TRY(read_elements(row, (char *)tensor->port.host + tensor->bytes, err));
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
    PM_TRY(read_elements(tensor, tensor->memory.host, err));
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
        release_memory(cell);
        *cell = (pumice_tensor){.allocator = cell->allocator};
    }
}

size_t pm_operand_cells(const pumice_tensor *first)
{
    bool sequence = first->type == PUMICE_UNDEFINED && first->shape.rank == 1;
    return 1 + (sequence ? (size_t)first->shape.dims[0] : 0);
}

/* ---- The caller's tensors ---- */

static pumice_status check_options(pumice_type type, const pumice_tensor_options *options,
                                   pumice_error *err)
{
    size_t bits = pumice_type_bits(type);
    if (options->data && options->device)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "a tensor is either in the caller's memory or on a device, not both");
    if (bits > 8 && (uintptr_t)options->data % (bits / 8) != 0)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%s data must be aligned to %zu bytes",
                       pumice_type_name(type), bits / 8);
    if (options->flags & ~(uint64_t)PUMICE_TENSOR_PINNED)
        return pm_fail(err, PUMICE_UNSUPPORTED,
                       "a flag is set that is newer than pumice " PM_VERSION);
    if (options->flags && !options->device)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "a pinned tensor needs a device");
    return pm_check_allocator(options->allocator, err);
}

static pumice_status clear_resident(pumice_tensor *tensor, pumice_error *err)
{
    void *zeros = pm_allocate(&tensor->allocator, tensor->bytes);
    if (!zeros)
        return pm_out_of_memory(err);
    pumice_status status = write_elements(tensor, memset(zeros, 0, tensor->bytes), err);
    pm_release(&tensor->allocator, zeros);
    return status;
}

// For the CPU, any host memory will do.
static pumice_status pin(pumice_tensor *tensor, size_t bytes, pumice_error *err)
{
    PM_TRY(pm_device_gpu(tensor->device, &tensor->gpu, err));
    if (!tensor->gpu)
        return grow_host(tensor, bytes, 0, err);
    return tensor->gpu->calls->create_pinned(tensor->gpu, bytes, &tensor->memory, err);
}

static pumice_status give_memory(pumice_tensor *tensor, pumice_type type, const pm_shape *shape,
                                 const pumice_tensor_options *options, pumice_error *err)
{
    void *data = options->data;
    if (data || options->flags & PUMICE_TENSOR_PINNED) {
        size_t bytes;
        PM_TRY(pm_count_bytes(type, shape, &bytes, err));
        tensor->callers_memory = data != NULL;
        tensor->memory.host = data;
        if (!data)
            PM_TRY(pin(tensor, bytes, err));
        tensor->host_capacity = bytes;
        tensor->fixed_host = true;
    } else if (tensor->device) {
        PM_TRY(pm_device_gpu(tensor->device, &tensor->gpu, err));
        tensor->on_device = tensor->gpu != NULL;
    }
    PM_TRY(pm_tensor_reserve(tensor, type, shape, NULL, err));
    if (tensor->on_device)
        return clear_resident(tensor, err);
    if (!data)
        memset(tensor->port.host, 0, tensor->bytes);
    return PUMICE_OK;
}

pumice_status pumice_tensor_create(pumice_type type, const int64_t *shape, size_t rank,
                                   const pumice_tensor_options *options, pumice_tensor **out,
                                   pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    pumice_tensor_options own;
    pm_shape own_shape;
    PM_TRY(pm_read_options(&own, sizeof own, options, error));
    PM_TRY(pm_read_shape(type, shape, rank, &own_shape, error));
    PM_TRY(check_options(type, &own, error));

    pumice_allocator allocator = own.device && !own.allocator
                                     ? own.device->allocator
                                     : pm_allocator_or_default(own.allocator);
    pumice_tensor *tensor = pm_allocate(&allocator, sizeof *tensor);
    if (!tensor)
        return pm_out_of_memory(error);
    *tensor = (pumice_tensor){
        .stays_put = true,
        .allocator = allocator,
        .device = own.device ? pm_device_retain(own.device) : NULL,
    };
    pumice_status status = give_memory(tensor, type, &own_shape, &own, error);
    if (status == PUMICE_OK)
        *out = tensor;
    else
        pumice_tensor_free(tensor);
    return status;
}

void pumice_tensor_free(pumice_tensor *tensor)
{
    if (!tensor)
        return;
    pumice_device *device = tensor->device;
    pumice_allocator allocator = tensor->allocator;
    release_memory(tensor);
    pm_release(&allocator, tensor);
    pumice_device_free(device);
}

pumice_type pumice_tensor_type(const pumice_tensor *tensor)
{
    return tensor->type;
}

size_t pumice_tensor_rank(const pumice_tensor *tensor)
{
    return (size_t)tensor->shape.rank;
}

const int64_t *pumice_tensor_shape(const pumice_tensor *tensor)
{
    return tensor->shape.dims;
}

size_t pumice_tensor_bytes(const pumice_tensor *tensor)
{
    return tensor->bytes;
}

void *pumice_tensor_data(const pumice_tensor *tensor)
{
    return tensor->port.host;
}

static pumice_status check_transfer(const pumice_tensor *tensor, const void *data, size_t bytes,
                                    pumice_error *err)
{
    if (bytes != tensor->bytes)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the tensor has %zu bytes, not %zu",
                       tensor->bytes, bytes);
    PM_REQUIRE(err, data || bytes == 0, "data");
    return PUMICE_OK;
}

pumice_status pumice_tensor_read(const pumice_tensor *tensor, void *data, size_t bytes,
                                 pumice_error *error)
{
    PM_REQUIRE(error, tensor, "tensor");
    PM_TRY(check_transfer(tensor, data, bytes, error));
    return read_elements(tensor, data, error);
}

pumice_status pumice_tensor_write(pumice_tensor *tensor, const void *data, size_t bytes,
                                  pumice_error *error)
{
    PM_REQUIRE(error, tensor, "tensor");
    PM_TRY(check_transfer(tensor, data, bytes, error));
    return write_elements(tensor, data, error);
}

pumice_status pumice_tensor_decode(const void *data, size_t bytes, char *name, size_t name_capacity,
                                   pumice_tensor **out, pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    PM_REQUIRE(error, data || bytes == 0, "data");

    pm_arena arena = pm_arena_make(NULL);
    pm_array array;
    const char *stored_name;
    pumice_status status = pm_read_tensor_proto(&arena, data, bytes, &array, &stored_name, error);
    if (status == PUMICE_OK)
        status = pumice_tensor_create(array.type, array.shape.dims, (size_t)array.shape.rank, NULL,
                                      out, error);
    if (status == PUMICE_OK && *out) {
        status = write_elements(*out, array.data, error);
        if (name)
            (void)snprintf(name, name_capacity, "%s", stored_name);
    }
    pm_arena_release(&arena);
    return status;
}

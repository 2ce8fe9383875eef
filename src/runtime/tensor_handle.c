// The tensors that the caller makes.
#include <stdio.h>
#include <string.h>

#include "formats/formats.h"
#include "runtime/arguments.h"
#include "runtime/device.h"
#include "runtime/tensor.h"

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
    pumice_status status = pm_tensor_write(tensor, memset(zeros, 0, tensor->bytes), err);
    pm_release(&tensor->allocator, zeros);
    return status;
}

// For the CPU, any host memory will do.
static pumice_status pin(pumice_tensor *tensor, size_t bytes, pumice_error *err)
{
    PM_TRY(pm_device_gpu(tensor->device, &tensor->gpu, err));
    if (tensor->gpu)
        return tensor->gpu->calls->create_pinned(tensor->gpu, bytes, &tensor->memory, err);
    tensor->memory.host = pm_allocate(&tensor->allocator, bytes);
    return tensor->memory.host ? PUMICE_OK : pm_out_of_memory(err);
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

static pumice_status create(pumice_type type, const pm_shape *shape,
                            const pumice_tensor_options *options, pumice_tensor **out,
                            pumice_error *err)
{
    pumice_allocator allocator = options->device && !options->allocator
                                     ? options->device->allocator
                                     : pm_allocator_or_default(options->allocator);
    pumice_tensor *tensor = pm_allocate(&allocator, sizeof *tensor);
    if (!tensor)
        return pm_out_of_memory(err);
    *tensor = (pumice_tensor){
        .stays_put = true,
        .allocator = allocator,
        .device = options->device ? pm_device_retain(options->device) : NULL,
    };
    pumice_status status = give_memory(tensor, type, shape, options, err);
    if (status == PUMICE_OK)
        *out = tensor;
    else
        pumice_tensor_free(tensor);
    return status;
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

    if (!own.device)
        return create(type, &own_shape, &own, out, error);
    uint64_t refusals = own.device->budget.refusals;
    pumice_status status = create(type, &own_shape, &own, out, error);
    return pm_blame_budget(&own.device->budget, refusals, status, error);
}

void pumice_tensor_free(pumice_tensor *tensor)
{
    if (!tensor)
        return;
    pumice_device *device = tensor->device;
    pumice_allocator allocator = tensor->allocator;
    pm_tensor_release(tensor);
    pm_release(&allocator, tensor);
    pumice_device_free(device);
}

pumice_type pumice_tensor_type(const pumice_tensor *tensor)
{
    return tensor ? tensor->type : PUMICE_UNDEFINED;
}

size_t pumice_tensor_rank(const pumice_tensor *tensor)
{
    return tensor ? (size_t)tensor->shape.rank : 0;
}

const int64_t *pumice_tensor_shape(const pumice_tensor *tensor)
{
    return tensor ? tensor->shape.dims : NULL;
}

size_t pumice_tensor_bytes(const pumice_tensor *tensor)
{
    return tensor ? tensor->bytes : 0;
}

void *pumice_tensor_data(const pumice_tensor *tensor)
{
    return tensor ? tensor->port.host : NULL;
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
    return pm_tensor_read(tensor, data, error);
}

pumice_status pumice_tensor_write(pumice_tensor *tensor, const void *data, size_t bytes,
                                  pumice_error *error)
{
    PM_REQUIRE(error, tensor, "tensor");
    PM_TRY(check_transfer(tensor, data, bytes, error));
    return pm_tensor_write(tensor, data, error);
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
        status = pm_tensor_write(*out, array.data, error);
        if (name)
            (void)snprintf(name, name_capacity, "%s", stored_name);
    }
    pm_arena_release(&arena);
    return status;
}

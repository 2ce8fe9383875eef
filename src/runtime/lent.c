// The calls of pumice/vulkan.h.
#include "runtime/arguments.h"
#include "runtime/device.h"
#include "runtime/tensor.h"

#ifdef PM_HAVE_VULKAN
#include "vulkan/lent.h"

pumice_status pumice_vulkan_device_open(const pumice_device_options *options,
                                        const pumice_vulkan_options *vulkan, pumice_device **out,
                                        pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    pumice_vulkan_options own;
    PM_TRY(pm_read_options(&own, sizeof own, vulkan, error));
    PM_REQUIRE(error, own.instance, "instance");
    PM_REQUIRE(error, own.physical_device, "physical_device");
    PM_REQUIRE(error, own.device, "device");
    PM_REQUIRE(error, own.queue, "queue");
    if (!own.lock_queue != !own.unlock_queue)
        return pm_fail(error, PUMICE_INVALID_ARGUMENT, "lock_queue and unlock_queue go together");
    if (!own.api_version)
        own.api_version = VK_API_VERSION_1_1;
    if (own.api_version < VK_API_VERSION_1_1)
        return pm_fail(error, PUMICE_UNSUPPORTED, "the instance must be for Vulkan 1.1 or later");
    return pm_device_open(options, NULL, &own, out, error);
}

static pumice_status lend(pumice_tensor *tensor, pumice_type type, const pm_shape *shape,
                          const VkDescriptorBufferInfo *range, pumice_error *err)
{
    if (!tensor->on_device)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the device is not the application's own");
    PM_TRY(pm_vk_resident_borrow(tensor->gpu, range, &tensor->memory.resident, err));
    tensor->resident_capacity = range->range < SIZE_MAX ? (size_t)range->range : SIZE_MAX;
    tensor->callers_resident = true;
    return pm_tensor_reserve(tensor, type, shape, NULL, err);
}

pumice_status pumice_vulkan_tensor_create(pumice_device *device, pumice_type type,
                                          const int64_t *shape, size_t rank,
                                          const VkDescriptorBufferInfo *range, pumice_tensor **out,
                                          pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    PM_REQUIRE(error, device, "device");
    PM_REQUIRE(error, range, "range");
    pm_shape own_shape;
    PM_TRY(pm_read_shape(type, shape, rank, &own_shape, error));
    pumice_tensor_options on_device = PUMICE_TENSOR_OPTIONS(.device = device);
    pumice_tensor *tensor; // with no elements, it takes no memory
    PM_TRY(pumice_tensor_create(type, &(int64_t){0}, 1, &on_device, &tensor, error));
    pumice_status status = lend(tensor, type, &own_shape, range, error);
    if (status == PUMICE_OK)
        *out = tensor;
    else
        pumice_tensor_free(tensor);
    return status;
}

#endif

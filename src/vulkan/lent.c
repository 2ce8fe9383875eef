#include "vulkan/lent.h"

#include <inttypes.h>

#include "base/integers.h"
#include "vulkan/device/resident.h"

pumice_status pm_vk_resident_borrow(pm_backend *backend, const VkDescriptorBufferInfo *range,
                                    pm_resident **out, pumice_error *err)
{
    pm_vk_device *device = (pm_vk_device *)backend;
    if (!device->lent)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the device is not the application's own");
    VkDeviceSize needed = device->physical->properties.limits.minStorageBufferOffsetAlignment;
    uint64_t alignment = (uint64_t)pm_max((int64_t)needed, 16);
    if (!range->buffer || range->offset % alignment != 0 || range->range % 16 != 0)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "a range needs a buffer, an offset that is a multiple of %" PRIu64
                       " and a size that is a multiple of 16",
                       alignment);

    struct {
        pm_resident resident;
        pm_vk_slice slice; // has no block
    } *both = pm_allocate(&device->allocator, sizeof *both);
    if (!both)
        return pm_out_of_memory(err);
    both->slice =
        (pm_vk_slice){.buffer = range->buffer, .offset = range->offset, .size = range->range};
    both->resident = (pm_resident){.device = device,
                                   .slice = &both->slice,
                                   .serial = atomic_fetch_add(&device->residents_created, 1) + 1};
    *out = &both->resident;
    return PUMICE_OK;
}

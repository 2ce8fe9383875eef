#include "vulkan/device/image.h"

#include "vulkan/device/commands.h"

static const VkImageSubresourceRange whole = {
    .aspectMask = VK_IMAGE_ASPECT_COLOR_BIT,
    .levelCount = 1,
    .layerCount = 1,
};

static pumice_status create(pm_vk_image *image, pm_vk_device *device, pumice_error *err)
{
    // Vulkan demands that both formats can be sampled and stored.
    const pm_vk_loader *vk = device->vk;
    VkImageCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
        .imageType = VK_IMAGE_TYPE_2D,
        .format = image->type == PUMICE_FLOAT16 ? VK_FORMAT_R16G16B16A16_SFLOAT
                                                : VK_FORMAT_R32G32B32A32_SFLOAT,
        .extent = {image->extent.width, image->extent.height, 1},
        .mipLevels = 1,
        .arrayLayers = 1,
        .samples = VK_SAMPLE_COUNT_1_BIT,
        .tiling = VK_IMAGE_TILING_OPTIMAL,
        .usage = VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_STORAGE_BIT |
                 VK_IMAGE_USAGE_TRANSFER_DST_BIT,
    };
    PM_TRY(PM_VK_CREATE(vk, err, CreateImage, &image->handle, device->handle, &info));

    VkMemoryRequirements needs;
    vk->GetImageMemoryRequirements(device->handle, image->handle, &needs);
    PM_TRY(pm_vk_allocate_for_image(device, &needs, &image->slice, err));
    PM_TRY(PM_VK_CALL(vk, err, BindImageMemory, device->handle, image->handle, image->slice->memory,
                      image->slice->offset));

    VkImageViewCreateInfo view = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
        .image = image->handle,
        .viewType = VK_IMAGE_VIEW_TYPE_2D,
        .format = info.format,
        .subresourceRange = whole,
    };
    return PM_VK_CREATE(vk, err, CreateImageView, &image->place.view, device->handle, &view);
}

pumice_status pm_vk_image_init(pm_vk_image *image, pm_vk_device *device, pumice_type type,
                               pm_vk_image_extent extent, pumice_error *err)
{
    *image = (pm_vk_image){.type = type, .extent = extent};
    pumice_status status = create(image, device, err);
    if (status != PUMICE_OK)
        pm_vk_image_destroy(image, device);
    return status;
}

void pm_vk_image_destroy(pm_vk_image *image, pm_vk_device *device)
{
    if (image->handle) {
        device->vk->DestroyImageView(device->handle, image->place.view, NULL);
        device->vk->DestroyImage(device->handle, image->handle, NULL);
        pm_vk_free(device, image->slice);
    }
    *image = (pm_vk_image){0};
}

void pm_vk_image_reset(const pm_vk_device *device, VkCommandBuffer buffer, const pm_vk_image *image)
{
    VkImageMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        .dstAccessMask =
            VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT,
        .oldLayout = VK_IMAGE_LAYOUT_UNDEFINED,
        .newLayout = VK_IMAGE_LAYOUT_GENERAL,
        .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .image = image->handle,
        .subresourceRange = whole,
    };
    device->vk->CmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,
                                   PM_VK_COPIES | PM_VK_KERNELS, 0, 0, NULL, 0, NULL, 1, &barrier);
}

void pm_vk_image_fill(const pm_vk_device *device, VkCommandBuffer buffer, const pm_vk_image *image,
                      float value)
{
    VkClearColorValue colour = {.float32 = {value, value, value, value}};
    device->vk->CmdClearColorImage(buffer, image->handle, VK_IMAGE_LAYOUT_GENERAL, &colour, 1,
                                   &whole);
}

void pm_vk_image_upload(const pm_vk_device *device, VkCommandBuffer buffer,
                        const pm_vk_image *image, pm_vk_place texels)
{
    VkBufferImageCopy region = {
        .bufferOffset = texels.range.offset,
        .imageSubresource = {.aspectMask = VK_IMAGE_ASPECT_COLOR_BIT, .layerCount = 1},
        .imageExtent = {image->extent.width, image->extent.height, 1},
    };
    device->vk->CmdCopyBufferToImage(buffer, texels.range.buffer, image->handle,
                                     VK_IMAGE_LAYOUT_GENERAL, 1, &region);
}

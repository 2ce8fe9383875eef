#include "vulkan/execution/workspace.h"

#include "base/integers.h"

enum {
    DOUBLED_BYTES = 256 << 10, // an area up to this size doubles when it grows
};

pumice_status pm_vk_workspace_create(pm_vk_device *device, pm_workspace **out, pumice_error *err)
{
    pm_workspace *workspace = pm_allocate(&device->allocator, sizeof *workspace);
    if (!workspace)
        return pm_out_of_memory(err);
    *workspace = (pm_workspace){
        .device = device,
        .arena = pm_arena_make(&device->allocator),
        .recipes = pm_vk_recipes_make(device),
    };
    pumice_status status = pm_mutex_init(&workspace->lock, err);
    if (status != PUMICE_OK) {
        pm_release(&device->allocator, workspace);
        return status;
    }
    status = pm_vk_commands_init(&workspace->commands, device, err);
    if (status == PUMICE_OK)
        *out = workspace;
    else
        pm_vk_workspace_free(workspace);
    return status;
}

void pm_vk_free_areas(pm_workspace *workspace)
{
    for (int kind = 0; kind < PM_VK_MEMORY_KIND_COUNT; kind++) {
        pm_vk_areas *areas = &workspace->areas[kind];
        for (; areas->count > 0; areas->count--)
            pm_vk_free(workspace->device, areas->items[areas->count - 1]);
    }
}

void pm_vk_workspace_free(pm_workspace *workspace)
{
    if (!workspace)
        return;
    pm_vk_device *device = workspace->device;
    pm_vk_free_areas(workspace);
    pm_vk_constants_close(workspace->constants);
    pm_vk_recipes_free(&workspace->recipes);
    pm_mutex_destroy(&workspace->lock);
    pm_vk_commands_destroy(&workspace->commands);
    pm_arena_release(&workspace->arena);
    pm_release(&device->allocator, workspace);
}

pumice_status pm_vk_area(pm_workspace *workspace, pm_vk_memory_kind kind, size_t index,
                         uint64_t bytes, const pm_vk_slice **out, pumice_error *err)
{
    pm_vk_device *device = workspace->device;
    pm_vk_areas *areas = &workspace->areas[kind];
    while (areas->count <= index)
        if (!PM_PUSH(&workspace->arena, areas, NULL))
            return pm_out_of_memory(err);

    pm_vk_slice **area = &areas->items[index];
    if (*area && (*area)->size < bytes) {
        // Some room to spare, so that a shape which keeps growing seldom moves it.
        int64_t size = (int64_t)(*area)->size;
        int64_t ample = pm_min(size + pm_max(size / 8, pm_min(size, DOUBLED_BYTES)),
                               (int64_t)device->physical->features.max_allocation);
        bytes = (uint64_t)pm_max((int64_t)bytes, ample);
        pm_vk_free(device, *area);
        *area = NULL;
        workspace->moves++;
    }
    if (!*area)
        PM_TRY(pm_vk_allocate(device, kind, bytes, area, err));
    *out = *area;
    return PUMICE_OK;
}

void pm_vk_begin_images(pm_workspace *workspace)
{
    for (pm_vk_pooled_image *pooled = workspace->images; pooled; pooled = pooled->next)
        pooled->last_stage = -1;
}

static uint64_t texels(pm_vk_image_extent extent)
{
    return (uint64_t)extent.width * extent.height;
}

static pm_vk_pooled_image *smallest_free_image(pm_workspace *workspace, const pm_buffer *temporary,
                                               pm_vk_image_extent extent)
{
    pm_vk_pooled_image *best = NULL;
    for (pm_vk_pooled_image *pooled = workspace->images; pooled; pooled = pooled->next) {
        const pm_vk_image *image = &pooled->image;
        if (pooled->last_stage < temporary->first_stage && image->type == temporary->storage &&
            image->extent.width >= extent.width && image->extent.height >= extent.height &&
            (!best || texels(image->extent) < texels(best->image.extent)))
            best = pooled;
    }
    return best;
}

pumice_status pm_vk_take_image(pm_workspace *workspace, const pm_buffer *temporary,
                               pm_vk_image_extent extent, pm_vk_pooled_image **out,
                               pumice_error *err)
{
    pm_vk_device *device = workspace->device;
    pm_vk_pooled_image *pooled = smallest_free_image(workspace, temporary, extent);
    if (!pooled) {
        pooled = pm_allocate(&device->allocator, sizeof *pooled);
        if (!pooled)
            return pm_out_of_memory(err);
        *pooled = (pm_vk_pooled_image){.next = workspace->images, .needs_reset = true};
        pumice_status status =
            pm_vk_image_init(&pooled->image, device, temporary->storage, extent, err);
        if (status != PUMICE_OK) {
            pm_release(&device->allocator, pooled);
            return status;
        }
        workspace->images = pooled;
    }
    pooled->users++;
    pooled->last_stage = temporary->last_stage;
    *out = pooled;
    return PUMICE_OK;
}

void pm_vk_release_image(pm_workspace *workspace, pm_vk_pooled_image *pooled)
{
    if (!pooled || --pooled->users > 0)
        return;
    pm_vk_pooled_image **link = &workspace->images;
    while (*link != pooled)
        link = &(*link)->next;
    *link = pooled->next;
    pm_vk_image_destroy(&pooled->image, workspace->device);
    pm_release(&workspace->device->allocator, pooled);
}

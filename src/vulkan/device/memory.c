#include "vulkan/device/memory.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/integers.h"

enum {
    SMALLEST_SHARED_BLOCK = 2 << 20,
    LARGEST_SHARED_BLOCK = 128 << 20,
};

typedef struct request {
    pm_vk_memory_kind kind;
    bool image; // images have blocks of their own, so bufferImageGranularity never applies
    VkMemoryRequirements needs;
} request;

typedef struct pm_vk_block {
    struct pm_vk_block *next;
    pm_vk_memory_kind kind;
    uint32_t type;
    bool coherent;
    VkDeviceMemory memory;
    VkBuffer buffer;
    VkDeviceSize size, used;
    char *mapped;
    pm_vk_slice *slices;
} pm_vk_block;

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    COHERENT = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

// What a memory type must have, and what each other property is worth.
static const struct {
    VkMemoryPropertyFlags required;
    int local, visible, coherent, cached;
} wishes[PM_VK_MEMORY_KIND_COUNT] = {
    [PM_VK_ON_DEVICE] = {LOCAL, .visible = -1, .cached = -1},
    [PM_VK_HOST_CACHED] = {VISIBLE, .cached = 4, .coherent = 2, .local = -1},
    [PM_VK_HOST_COMBINED] = {VISIBLE, .local = -4, .cached = -2, .coherent = 1},
    [PM_VK_DEVICE_MAPPED] = {VISIBLE, .local = 4, .coherent = 2, .cached = -1},
};

// The best of the `allowed` types, or -1.
static int best_type(const VkPhysicalDeviceMemoryProperties *memory, pm_vk_memory_kind kind,
                     uint32_t allowed)
{
    int best = -1, best_score = 0;
    for (uint32_t type = 0; type < memory->memoryTypeCount; type++) {
        VkMemoryPropertyFlags flags = memory->memoryTypes[type].propertyFlags;
        bool special = flags & ~(VkMemoryPropertyFlags)(LOCAL | VISIBLE | COHERENT | CACHED);
        if (!(allowed >> type & 1) || !(flags & wishes[kind].required) || special)
            continue;
        int score = (flags & LOCAL ? wishes[kind].local : 0) +
                    (flags & VISIBLE ? wishes[kind].visible : 0) +
                    (flags & COHERENT ? wishes[kind].coherent : 0) +
                    (flags & CACHED ? wishes[kind].cached : 0);
        if (best < 0 || score > best_score) {
            best = (int)type;
            best_score = score;
        }
    }
    return best;
}

// A heap can be small or full, so this goes on to the next best type until one has room.
static pumice_status allocate_memory(pm_vk_device *device, pm_vk_block *block,
                                     VkMemoryRequirements needs, pumice_error *err)
{
    const VkPhysicalDeviceMemoryProperties *memory = &device->physical->memory;
    VkMemoryAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size,
    };
    for (int type; (type = best_type(memory, block->kind, needs.memoryTypeBits)) >= 0;) {
        needs.memoryTypeBits &= ~(1u << type);
        if (memory->memoryHeaps[memory->memoryTypes[type].heapIndex].size < needs.size)
            continue;
        block->type = info.memoryTypeIndex = (uint32_t)type;
        block->coherent =
            (memory->memoryTypes[type].propertyFlags & COHERENT) && !device->options.testing.clamp;
        pumice_status status =
            PM_VK_CREATE(device->vk, err, AllocateMemory, &block->memory, device->handle, &info);
        if (status != PUMICE_OUT_OF_MEMORY)
            return status;
    }
    return pm_fail(err, PUMICE_OUT_OF_MEMORY,
                   "%s has no room for %" PRIu64 " more bytes, beside the %" PRIu64 " in use",
                   device->backend.info.name, (uint64_t)needs.size,
                   (uint64_t)atomic_load(&device->allocated_bytes));
}

static pumice_status back_block(pm_vk_device *device, pm_vk_block *block, const request *wanted,
                                pumice_error *err)
{
    const pm_vk_loader *vk = device->vk;
    VkMemoryRequirements needs = wanted->needs;
    needs.size = block->size;
    if (wanted->image)
        return allocate_memory(device, block, needs, err);

    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = block->size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
    };
    PM_TRY(PM_VK_CREATE(vk, err, CreateBuffer, &block->buffer, device->handle, &info));
    vk->GetBufferMemoryRequirements(device->handle, block->buffer, &needs);
    PM_TRY(allocate_memory(device, block, needs, err));
    PM_TRY(PM_VK_CALL(vk, err, BindBufferMemory, device->handle, block->buffer, block->memory, 0));
    if (block->kind == PM_VK_ON_DEVICE)
        return PUMICE_OK;

    void *mapped = NULL;
    PM_TRY(PM_VK_CALL(vk, err, MapMemory, device->handle, block->memory, 0, VK_WHOLE_SIZE, 0,
                      &mapped));
    block->mapped = mapped;
    return PUMICE_OK;
}

static void destroy_block(pm_vk_device *device, pm_vk_block *block)
{
    device->vk->DestroyBuffer(device->handle, block->buffer, NULL);
    device->vk->FreeMemory(device->handle, block->memory, NULL);
    pm_release(&device->allocator, block);
}

// Shared blocks grow with the total, which keeps both the waste and the number of blocks small.
static VkDeviceSize block_size(pm_vk_device *device, VkDeviceSize bytes)
{
    int64_t share = (int64_t)pm_vk_align(atomic_load(&device->allocated_bytes) / 32);
    VkDeviceSize shared =
        (VkDeviceSize)pm_min(pm_max(share, SMALLEST_SHARED_BLOCK), LARGEST_SHARED_BLOCK);
    return bytes > shared / 2 ? bytes : shared;
}

static pumice_status add_block(pm_vk_device *device, const request *wanted, pumice_error *err)
{
    uint64_t limit = device->options.max_bytes ? device->options.max_bytes : UINT64_MAX;
    uint64_t held = atomic_load(&device->allocated_bytes), room = limit - held;
    if (wanted->needs.size > room)
        return pm_fail(err, PUMICE_OUT_OF_MEMORY,
                       "%" PRIu64 " more bytes, beside the %" PRIu64
                       " in use, would pass max_gpu_bytes",
                       (uint64_t)wanted->needs.size, held);
    VkDeviceSize ample = block_size(device, wanted->needs.size);

    pm_vk_block *block = pm_allocate(&device->allocator, sizeof *block);
    if (!block)
        return pm_out_of_memory(err);
    *block = (pm_vk_block){
        .next = device->blocks,
        .kind = wanted->kind,
        .size = ample <= room ? ample : wanted->needs.size,
    };
    pumice_status status = back_block(device, block, wanted, err);
    if (status != PUMICE_OK) {
        destroy_block(device, block);
        return status;
    }
    device->blocks = block;
    atomic_fetch_add(&device->allocations, 1);
    atomic_fetch_add(&device->allocated_bytes, block->size);
    return PUMICE_OK;
}

// Puts `slice` in the block's first gap that is large enough.
static bool cut(pm_vk_block *block, const request *wanted, pm_vk_slice *slice)
{
    const VkMemoryRequirements *needs = &wanted->needs;
    if (block->kind != wanted->kind || !block->buffer != wanted->image ||
        !(needs->memoryTypeBits >> block->type & 1) || block->size - block->used < needs->size)
        return false;

    pm_vk_slice *previous = NULL, *next = block->slices;
    VkDeviceSize offset = 0;
    while (next && offset + needs->size > next->offset) {
        offset = (next->offset + next->size + needs->alignment - 1) & ~(needs->alignment - 1);
        previous = next;
        next = next->next;
    }
    if (offset + needs->size > block->size)
        return false;

    *slice = (pm_vk_slice){
        .memory = block->memory,
        .buffer = block->buffer,
        .offset = offset,
        .size = needs->size,
        .mapped = block->mapped ? block->mapped + offset : NULL,
        .block = block,
        .previous = previous,
        .next = next,
    };
    *(previous ? &previous->next : &block->slices) = slice;
    if (next)
        next->previous = slice;
    block->used += slice->size;
    return true;
}

static pumice_status find_room(pm_vk_device *device, const request *wanted, pm_vk_slice *slice,
                               pumice_error *err)
{
    for (pm_vk_block *block = device->blocks; block; block = block->next)
        if (cut(block, wanted, slice))
            return PUMICE_OK;
    PM_TRY(add_block(device, wanted, err));
    bool fits = cut(device->blocks, wanted, slice);
    assert(fits);
    (void)fits;
    return PUMICE_OK;
}

static pumice_status allocate(pm_vk_device *device, const request *wanted, pm_vk_slice **out,
                              pumice_error *err)
{
    pm_vk_slice *slice = pm_allocate(&device->allocator, sizeof *slice);
    if (!slice)
        return pm_out_of_memory(err);
    pm_mutex_lock(&device->locks[PM_VK_LOCK_MEMORY]);
    pumice_status status = find_room(device, wanted, slice, err);
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_MEMORY]);
    if (status != PUMICE_OK) {
        pm_release(&device->allocator, slice);
        return status;
    }

    if (slice->mapped && device->options.testing.poison) {
        memset(slice->mapped, 0xFF, slice->size);
        status = pm_vk_flush(device, slice, slice->size, err);
    }
    if (status == PUMICE_OK)
        *out = slice;
    else
        pm_vk_free(device, slice);
    return status;
}

pumice_status pm_vk_allocate(pm_vk_device *device, pm_vk_memory_kind kind, uint64_t bytes,
                             pm_vk_slice **out, pumice_error *err)
{
    if (bytes > device->physical->features.max_allocation)
        return pm_fail(err, PUMICE_LIMIT_EXCEEDED,
                       "%" PRIu64 " bytes are needed at once, but %s allows %" PRIu64, bytes,
                       device->backend.info.name, device->physical->features.max_allocation);
    request wanted = {kind, .needs = {pm_vk_align(bytes ? bytes : 1), PM_VK_ALIGNMENT, UINT32_MAX}};
    return allocate(device, &wanted, out, err);
}

pumice_status pm_vk_allocate_for_image(pm_vk_device *device, const VkMemoryRequirements *needs,
                                       pm_vk_slice **out, pumice_error *err)
{
    return allocate(device, &(request){PM_VK_ON_DEVICE, true, *needs}, out, err);
}

void pm_vk_free(pm_vk_device *device, pm_vk_slice *slice)
{
    if (!slice)
        return;
    pm_mutex_lock(&device->locks[PM_VK_LOCK_MEMORY]);
    pm_vk_block *block = slice->block;
    *(slice->previous ? &slice->previous->next : &block->slices) = slice->next;
    if (slice->next)
        slice->next->previous = slice->previous;
    block->used -= slice->size;

    if (!block->slices) {
        pm_vk_block **link = &device->blocks;
        while (*link != block)
            link = &(*link)->next;
        *link = block->next;
        atomic_fetch_sub(&device->allocated_bytes, block->size);
        destroy_block(device, block);
    }
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_MEMORY]);
    pm_release(&device->allocator, slice);
}

pm_vk_place pm_vk_place_in(const pm_vk_slice *slice, uint64_t offset, uint64_t bytes)
{
    VkDeviceSize range = (VkDeviceSize)pm_round_up(pm_max((int64_t)bytes, 1), 16);
    assert(offset + range <= slice->size);
    return (pm_vk_place){.range = {slice->buffer, slice->offset + offset, range}};
}

static VkMappedMemoryRange mapped_range(const pm_vk_slice *slice, uint64_t bytes)
{
    return (VkMappedMemoryRange){
        .sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
        .memory = slice->memory,
        .offset = slice->offset,
        .size = pm_vk_align(bytes),
    };
}

pumice_status pm_vk_flush(const pm_vk_device *device, const pm_vk_slice *slice, uint64_t bytes,
                          pumice_error *err)
{
    if (slice->block->coherent)
        return PUMICE_OK;
    VkMappedMemoryRange range = mapped_range(slice, bytes);
    return PM_VK_CALL(device->vk, err, FlushMappedMemoryRanges, device->handle, 1, &range);
}

pumice_status pm_vk_invalidate(const pm_vk_device *device, const pm_vk_slice *slice, uint64_t bytes,
                               pumice_error *err)
{
    if (slice->block->coherent)
        return PUMICE_OK;
    VkMappedMemoryRange range = mapped_range(slice, bytes);
    return PM_VK_CALL(device->vk, err, InvalidateMappedMemoryRanges, device->handle, 1, &range);
}

#include "support/vulkan_driver.h"

#include <stdlib.h>

#include "support/testing.h"

mock_driver mock;
static pm_vk_loader real;

static bool fails(const char *name)
{
    if (mock.only && strcmp(mock.only, name) != 0)
        return false;
    long number = ++mock.calls;
    bool failing = number >= mock.fail_from && number <= mock.fail_to;
    mock.failures += failing;
    return failing;
}

/* ---- Memory ---- */

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    COHERENT = VISIBLE | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VISIBLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

static const VkMemoryType memory_types[MOCK_MEMORY_TYPES] = {
    {0, 1}, {LOCAL, 0}, {COHERENT, 1}, {CACHED, 1}, {LOCAL | COHERENT, 0},
};

// The real types that stand behind those that the host can map, and behind the others.
static uint32_t real_mappable, real_local;

typedef struct allocation {
    VkDeviceMemory memory;
    uint32_t type;
    size_t bytes;
    char *device_view, *host_view;
} allocation;

static allocation allocations[64];

static allocation *find_allocation(VkDeviceMemory memory)
{
    for (size_t i = 0; i < PM_COUNT(allocations); i++)
        if (allocations[i].memory == memory)
            return &allocations[i];
    abort();
}

static VKAPI_ATTR void VKAPI_CALL
GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties)
{
    real.GetPhysicalDeviceProperties(device, properties);
    if (mock.discrete)
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    if (mock.software)
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU;
    if (mock.vendor)
        properties->vendorID = mock.vendor;
}

static VKAPI_ATTR void VKAPI_CALL
GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties *memory)
{
    real.GetPhysicalDeviceMemoryProperties(device, memory);
    if (!mock.discrete)
        return;
    for (uint32_t type = memory->memoryTypeCount; type-- > 0;) {
        VkMemoryPropertyFlags flags = memory->memoryTypes[type].propertyFlags;
        real_mappable = (flags & COHERENT) == COHERENT ? type : real_mappable;
        real_local = flags & LOCAL ? type : real_local;
    }
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = MOCK_MEMORY_TYPES,
        .memoryHeapCount = 2,
        .memoryHeaps = {{1 << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {1 << 30, 0}},
    };
    memcpy(memory->memoryTypes, memory_types, sizeof memory_types);
}

static VKAPI_ATTR void VKAPI_CALL GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                                              VkMemoryRequirements *needs)
{
    real.GetBufferMemoryRequirements(device, buffer, needs);
    if (mock.discrete)
        needs->memoryTypeBits = (1 << MOCK_MEMORY_TYPES) - 1;
}

static VKAPI_ATTR void VKAPI_CALL GetImageMemoryRequirements(VkDevice device, VkImage image,
                                                             VkMemoryRequirements *needs)
{
    real.GetImageMemoryRequirements(device, image, needs);
    if (mock.discrete)
        needs->memoryTypeBits = 1 << 0 | 1 << 1;
}

static VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo *info,
                                const VkAllocationCallbacks *callbacks, VkDeviceMemory *memory)
{
    if (!mock.discrete)
        return real.AllocateMemory(device, info, callbacks, memory);
    if (mock.full_types >> info->memoryTypeIndex & 1)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkMemoryAllocateInfo changed = *info;
    changed.memoryTypeIndex =
        memory_types[info->memoryTypeIndex].propertyFlags & VISIBLE ? real_mappable : real_local;
    VkResult result = real.AllocateMemory(device, &changed, callbacks, memory);
    if (result == VK_SUCCESS)
        *find_allocation(VK_NULL_HANDLE) =
            (allocation){*memory, info->memoryTypeIndex, info->allocationSize};
    mock.allocations_of[info->memoryTypeIndex]++;
    return result;
}

static void free_memory(VkDevice device, VkDeviceMemory memory,
                        const VkAllocationCallbacks *callbacks)
{
    if (mock.discrete && memory) {
        free(find_allocation(memory)->host_view);
        *find_allocation(memory) = (allocation){0};
    }
    real.FreeMemory(device, memory, callbacks);
}

static VkResult map_memory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                           VkDeviceSize size, VkMemoryMapFlags flags, void **data)
{
    allocation *a = mock.discrete ? find_allocation(memory) : NULL;
    if (a && !(memory_types[a->type].propertyFlags & VISIBLE))
        return VK_ERROR_MEMORY_MAP_FAILED;
    VkResult result = real.MapMemory(device, memory, offset, size, flags, data);
    if (result == VK_SUCCESS && a && memory_types[a->type].propertyFlags == CACHED) {
        a->device_view = *data;
        *data = a->host_view = calloc(a->bytes, 1);
    }
    return result;
}

static VkResult flush(VkDevice device, uint32_t count, const VkMappedMemoryRange *ranges)
{
    for (const VkMappedMemoryRange *r = ranges; mock.discrete && r < ranges + count; r++) {
        const allocation *a = find_allocation(r->memory);
        if (a->host_view)
            memcpy(a->device_view + r->offset, a->host_view + r->offset, r->size);
    }
    return real.FlushMappedMemoryRanges(device, count, ranges);
}

static VkResult invalidate(VkDevice device, uint32_t count, const VkMappedMemoryRange *ranges)
{
    for (const VkMappedMemoryRange *r = ranges; mock.discrete && r < ranges + count; r++) {
        const allocation *a = find_allocation(r->memory);
        if (a->host_view)
            memcpy(a->host_view + r->offset, a->device_view + r->offset, r->size);
    }
    return real.InvalidateMappedMemoryRanges(device, count, ranges);
}

/* ---- Calls that can fail ---- */

static VkResult begin(VkCommandBuffer buffer, const VkCommandBufferBeginInfo *info)
{
    mock.recordings++;
    return real.BeginCommandBuffer(buffer, info);
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    mock.submissions++;
    return real.QueueSubmit(queue, count, infos, fence);
}

// X(name, the function behind it, parameters, arguments)
#define FALLIBLE(X)                                                                              \
    X(AllocateCommandBuffers, real.AllocateCommandBuffers,                                       \
      (VkDevice a, const VkCommandBufferAllocateInfo *b, VkCommandBuffer *c), (a, b, c))         \
    X(AllocateDescriptorSets, real.AllocateDescriptorSets,                                       \
      (VkDevice a, const VkDescriptorSetAllocateInfo *b, VkDescriptorSet *c), (a, b, c))         \
    X(BeginCommandBuffer, begin, (VkCommandBuffer a, const VkCommandBufferBeginInfo *b), (a, b)) \
    X(BindBufferMemory, real.BindBufferMemory,                                                   \
      (VkDevice a, VkBuffer b, VkDeviceMemory c, VkDeviceSize d), (a, b, c, d))                  \
    X(BindImageMemory, real.BindImageMemory,                                                     \
      (VkDevice a, VkImage b, VkDeviceMemory c, VkDeviceSize d), (a, b, c, d))                   \
    X(EnumerateDeviceExtensionProperties, real.EnumerateDeviceExtensionProperties,               \
      (VkPhysicalDevice a, const char *b, uint32_t *c, VkExtensionProperties *d), (a, b, c, d))  \
    X(EnumerateInstanceExtensionProperties, real.EnumerateInstanceExtensionProperties,           \
      (const char *a, uint32_t *b, VkExtensionProperties *c), (a, b, c))                         \
    X(EnumerateInstanceVersion, real.EnumerateInstanceVersion, (uint32_t * a), (a))              \
    X(EnumeratePhysicalDevices, real.EnumeratePhysicalDevices,                                   \
      (VkInstance a, uint32_t * b, VkPhysicalDevice * c), (a, b, c))                             \
    X(FlushMappedMemoryRanges, flush, (VkDevice a, uint32_t b, const VkMappedMemoryRange *c),    \
      (a, b, c))                                                                                 \
    X(GetFenceStatus, real.GetFenceStatus, (VkDevice a, VkFence b), (a, b))                      \
    X(GetPipelineCacheData, real.GetPipelineCacheData,                                           \
      (VkDevice a, VkPipelineCache b, size_t * c, void *d), (a, b, c, d))                        \
    X(GetQueryPoolResults, real.GetQueryPoolResults,                                             \
      (VkDevice a, VkQueryPool b, uint32_t c, uint32_t d, size_t e, void *f, VkDeviceSize g,     \
       VkQueryResultFlags h),                                                                    \
      (a, b, c, d, e, f, g, h))                                                                  \
    X(InvalidateMappedMemoryRanges, invalidate,                                                  \
      (VkDevice a, uint32_t b, const VkMappedMemoryRange *c), (a, b, c))                         \
    X(MapMemory, map_memory,                                                                     \
      (VkDevice a, VkDeviceMemory b, VkDeviceSize c, VkDeviceSize d, VkMemoryMapFlags e,         \
       void **f),                                                                                \
      (a, b, c, d, e, f))                                                                        \
    X(QueueSubmit, submit, (VkQueue a, uint32_t b, const VkSubmitInfo *c, VkFence d),            \
      (a, b, c, d))                                                                              \
    X(ResetFences, real.ResetFences, (VkDevice a, uint32_t b, const VkFence *c), (a, b, c))      \
    X(WaitForFences, real.WaitForFences,                                                         \
      (VkDevice a, uint32_t b, const VkFence *c, VkBool32 d, uint64_t e), (a, b, c, d, e))

// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types and lists
#define DEFINE_FALLIBLE(name, behind, parameters, arguments)        \
    static VKAPI_ATTR VkResult VKAPI_CALL name parameters           \
    {                                                               \
        return fails("vk" #name) ? mock.failure : behind arguments; \
    }
FALLIBLE(DEFINE_FALLIBLE)

// A failed recording has ended all the same.
static VKAPI_ATTR VkResult VKAPI_CALL EndCommandBuffer(VkCommandBuffer buffer)
{
    VkResult result = real.EndCommandBuffer(buffer);
    return fails("vkEndCommandBuffer") ? mock.failure : result;
}

/* ---- Objects ---- */

static VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *callbacks, VkShaderModule *module)
{
    VkShaderModuleCreateInfo changed = *info;
    if (mock.spirv) {
        changed.pCode = mock.spirv;
        changed.codeSize = mock.spirv_bytes;
    }
    return real.CreateShaderModule(device, &changed, callbacks, module);
}

// A failure leaves rubbish in the handle, as Vulkan allows.
#define DEFINE_CREATE(name, behind, parameters, arguments)                     \
    static VKAPI_ATTR VkResult VKAPI_CALL name parameters                      \
    {                                                                          \
        memset(out, 0x5A, sizeof *out);                                        \
        VkResult result = fails("vk" #name) ? mock.failure : behind arguments; \
        mock.live_objects += result == VK_SUCCESS;                             \
        return result;                                                         \
    }

#define DEFINE_DESTROY(name, behind, parameters, arguments) \
    static VKAPI_ATTR void VKAPI_CALL name parameters       \
    {                                                       \
        mock.live_objects -= object != VK_NULL_HANDLE;      \
        behind arguments;                                   \
    }

#define CALLBACKS const VkAllocationCallbacks *callbacks
#define PLAIN_OBJECTS(X, Y)   \
    X(Y, Buffer)              \
    X(Y, CommandPool)         \
    X(Y, DescriptorPool)      \
    X(Y, DescriptorSetLayout) \
    X(Y, Fence)               \
    X(Y, Image)               \
    X(Y, ImageView) X(Y, PipelineCache) X(Y, PipelineLayout) X(Y, QueryPool) X(Y, Sampler)

#define PLAIN_CREATE(X, type)                                                \
    X(Create##type, real.Create##type,                                       \
      (VkDevice a, const Vk##type##CreateInfo *b, CALLBACKS, Vk##type *out), \
      (a, b, callbacks, out))
#define PLAIN_DESTROY(X, type)                                                     \
    X(Destroy##type, real.Destroy##type, (VkDevice a, Vk##type object, CALLBACKS), \
      (a, object, callbacks))

#define CREATES(X)                                                                                 \
    PLAIN_OBJECTS(PLAIN_CREATE, X)                                                                 \
    X(CreateShaderModule, create_module,                                                           \
      (VkDevice a, const VkShaderModuleCreateInfo *b, CALLBACKS, VkShaderModule *out),             \
      (a, b, callbacks, out))                                                                      \
    X(CreateInstance, real.CreateInstance,                                                         \
      (const VkInstanceCreateInfo *a, CALLBACKS, VkInstance *out), (a, callbacks, out))            \
    X(CreateDevice, real.CreateDevice,                                                             \
      (VkPhysicalDevice a, const VkDeviceCreateInfo *b, CALLBACKS, VkDevice *out),                 \
      (a, b, callbacks, out))                                                                      \
    X(AllocateMemory, allocate_memory,                                                             \
      (VkDevice a, const VkMemoryAllocateInfo *b, CALLBACKS, VkDeviceMemory *out),                 \
      (a, b, callbacks, out))                                                                      \
    X(CreateComputePipelines, real.CreateComputePipelines,                                         \
      (VkDevice a, VkPipelineCache b, uint32_t c, const VkComputePipelineCreateInfo *d, CALLBACKS, \
       VkPipeline *out),                                                                           \
      (a, b, c, d, callbacks, out))

#define DESTROYS(X)                                                                               \
    PLAIN_OBJECTS(PLAIN_DESTROY, X)                                                               \
    PLAIN_DESTROY(X, Pipeline)                                                                    \
    PLAIN_DESTROY(X, ShaderModule)                                                                \
    X(DestroyInstance, real.DestroyInstance, (VkInstance object, CALLBACKS), (object, callbacks)) \
    X(DestroyDevice, real.DestroyDevice, (VkDevice object, CALLBACKS), (object, callbacks))       \
    X(FreeMemory, free_memory, (VkDevice a, VkDeviceMemory object, CALLBACKS),                    \
      (a, object, callbacks))

CREATES(DEFINE_CREATE)
DESTROYS(DEFINE_DESTROY)

/* ---- Commands ---- */

#define COUNTED(X)                                                                             \
    X(CmdCopyBuffer, copies,                                                                   \
      (VkCommandBuffer a, VkBuffer b, VkBuffer c, uint32_t d, const VkBufferCopy *e),          \
      (a, b, c, d, e))                                                                         \
    X(CmdDispatch, dispatches, (VkCommandBuffer a, uint32_t b, uint32_t c, uint32_t d),        \
      (a, b, c, d))                                                                            \
    X(CmdPipelineBarrier, barriers,                                                            \
      (VkCommandBuffer a, VkPipelineStageFlags b, VkPipelineStageFlags c, VkDependencyFlags d, \
       uint32_t e, const VkMemoryBarrier *f, uint32_t g, const VkBufferMemoryBarrier *h,       \
       uint32_t i, const VkImageMemoryBarrier *j),                                             \
      (a, b, c, d, e, f, g, h, i, j))

#define DEFINE_COUNTED(name, counter, parameters, arguments) \
    static VKAPI_ATTR void VKAPI_CALL name parameters        \
    {                                                        \
        mock.counter++;                                      \
        real.name arguments;                                 \
    }
COUNTED(DEFINE_COUNTED)
// NOLINTEND(bugprone-macro-parentheses)

#define REPLACE(function, ...)                      \
    if (strcmp(name, "vk" #function) == 0) {        \
        real.function = (PFN_vk##function)original; \
        return (pm_function)(function);             \
    }

pm_function mock_intercept(const char *name, pm_function original)
{
    FALLIBLE(REPLACE)
    CREATES(REPLACE)
    DESTROYS(REPLACE)
    COUNTED(REPLACE)
    REPLACE(EndCommandBuffer, )
    REPLACE(GetPhysicalDeviceProperties, )
    REPLACE(GetPhysicalDeviceMemoryProperties, )
    REPLACE(GetBufferMemoryRequirements, )
    REPLACE(GetImageMemoryRequirements, )
    return original;
}

#include "vulkan/device/pipeline.h"

#include <string.h>

#include "vulkan/driver/limits.h"

enum {
    MOST_KEPT = 2048, // past this many, a pipeline goes as soon as nobody uses it
};

static const char *const record_kind = "pipeline";

// What a pipeline is made from. On disk: the size of the SPIR-V in 8 bytes, then both parts.
typedef struct binary {
    pm_vk_bytes spirv;
    pm_vk_bytes driver; // a VkPipelineCache that holds this pipeline alone; may be empty
} binary;

static VkDescriptorType descriptor_type(pm_vk_binding_kind kind)
{
    switch (kind) {
    case PM_VK_SAMPLED_IMAGE:
        return VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
    case PM_VK_STORAGE_IMAGE:
        return VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
    default:
        return VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    }
}

static void describe(pm_vk_pipeline *pipeline, const pm_vk_shader *shader)
{
    for (int i = 0; i < shader->binding_count; i++)
        pipeline->types[pipeline->descriptor_count++] = descriptor_type(shader->bindings[i].kind);
    if (shader->parameter_count)
        pipeline->types[pipeline->descriptor_count++] = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;

    const bool flags[] = {shader->full_subgroups, shader->matrices};
    pm_key key = pm_hash(pm_string_key(shader->source), flags, sizeof flags);
    pipeline->key =
        pm_hash(key, pipeline->types, pipeline->descriptor_count * sizeof pipeline->types[0]);
}

static void destroy(pm_vk_device *device, pm_vk_pipeline *pipeline)
{
    device->vk->DestroyPipeline(device->handle, pipeline->handle, NULL);
    device->vk->DestroyPipelineLayout(device->handle, pipeline->layout, NULL);
    device->vk->DestroyDescriptorSetLayout(device->handle, pipeline->set_layout, NULL);
    pm_mutex_destroy(&pipeline->building);
    pm_release(&device->allocator, pipeline);
}

static pumice_status add(pm_vk_device *device, const pm_vk_pipeline *wanted, pm_vk_pipeline **out,
                         pumice_error *err)
{
    size_t source_bytes = wanted->source ? strlen(wanted->source) + 1 : 0;
    pm_vk_pipeline *pipeline = pm_allocate(&device->allocator, sizeof *pipeline + source_bytes);
    if (!pipeline)
        return pm_out_of_memory(err);
    *pipeline = *wanted;
    if (wanted->source)
        pipeline->source = memcpy(pipeline + 1, wanted->source, source_bytes);
    pumice_status status = pm_mutex_init(&pipeline->building, err);
    if (status != PUMICE_OK) {
        pm_release(&device->allocator, pipeline);
        return status;
    }
    if (!pm_table_put(&device->pipelines, pipeline->key, pipeline)) {
        destroy(device, pipeline);
        return pm_out_of_memory(err);
    }
    *out = pipeline;
    return PUMICE_OK;
}

pumice_status pm_vk_pipeline_find(pm_vk_device *device, const pm_vk_shader *shader, bool trial,
                                  pm_vk_pipeline **out, bool *fresh, pumice_error *err)
{
    pm_vk_pipeline wanted = {
        .source = trial ? NULL : shader->source, .divisible = shader->divisible, .trial = trial};
    describe(&wanted, shader);

    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    *out = pm_table_get(&device->pipelines, wanted.key);
    *fresh = !*out;
    pumice_status status = *fresh ? add(device, &wanted, out, err) : PUMICE_OK;
    if (*out)
        (*out)->users++;
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
    return status;
}

void pm_vk_pipeline_hold(pm_vk_pipeline *pipeline)
{
    pipeline->users++;
}

void pm_vk_pipeline_release(pm_vk_device *device, pm_vk_pipeline *pipeline)
{
    if (!pipeline)
        return;
    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    bool unwanted =
        --pipeline->users == 0 && (pipeline->trial || device->pipelines.count > MOST_KEPT ||
                                   (!pipeline->handle && pipeline->rejection.status == PUMICE_OK));
    if (unwanted)
        pm_table_remove(&device->pipelines, pipeline->key);
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
    if (unwanted)
        destroy(device, pipeline);
}

void pm_vk_pipelines_free(pm_vk_device *device)
{
    size_t cursor = 0;
    for (const pm_table_entry *entry; (entry = pm_table_next(&device->pipelines, &cursor));)
        destroy(device, entry->value);
    pm_table_release(&device->pipelines);
}

static pumice_status create_layouts(pm_vk_device *device, pm_vk_pipeline *pipeline,
                                    pumice_error *err)
{
    VkDescriptorSetLayoutBinding bindings[PM_VK_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i < pipeline->descriptor_count; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){
            .binding = i,
            .descriptorType = pipeline->types[i],
            .descriptorCount = 1,
            .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
        };
    VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = pipeline->descriptor_count,
        .pBindings = bindings,
    };
    if (!pipeline->set_layout)
        PM_TRY(PM_VK_CREATE(device->vk, err, CreateDescriptorSetLayout, &pipeline->set_layout,
                            device->handle, &set));

    const VkPushConstantRange first_group = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(uint32_t)};
    VkPipelineLayoutCreateInfo layout = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &pipeline->set_layout,
        .pushConstantRangeCount = pipeline->divisible,
        .pPushConstantRanges = &first_group,
    };
    if (pipeline->layout)
        return PUMICE_OK;
    return PM_VK_CREATE(device->vk, err, CreatePipelineLayout, &pipeline->layout, device->handle,
                        &layout);
}

static pumice_status create_pipeline(pm_vk_device *device, pm_vk_pipeline *pipeline,
                                     const pm_vk_shader *shader, pm_vk_bytes spirv,
                                     VkPipelineCache cache, pumice_error *err)
{
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = device->caps.subgroup_size,
    };
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
        .stage.stage = VK_SHADER_STAGE_COMPUTE_BIT,
        .stage.pName = "main",
        .layout = pipeline->layout,
    };
    // NVIDIA checks the bounds of every access unless it is told not to.
    VkPipelineRobustnessCreateInfoEXT unchecked = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT,
        .storageBuffers = VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT,
        .uniformBuffers = VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT,
    };
    if (device->physical->features.robustness.pipelineRobustness)
        info.pNext = &unchecked;
    if (shader->full_subgroups) {
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
        info.stage.pNext = device->physical->features.subgroup_size_varies ? &subgroup : NULL;
    }
    VkShaderModuleCreateInfo module = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = spirv.size,
        .pCode = spirv.data,
    };
    const pm_vk_loader *vk = device->vk;
    pumice_status status =
        PM_VK_CREATE(vk, err, CreateShaderModule, &info.stage.module, device->handle, &module);
    if (status == PUMICE_OK)
        status = PM_VK_CREATE(vk, err, CreateComputePipelines, &pipeline->handle, device->handle,
                              cache, 1, &info);
    vk->DestroyShaderModule(device->handle, info.stage.module, NULL);
    return status == PUMICE_DEVICE_ERROR ? PUMICE_UNSUPPORTED : status;
}

static bool load_binary(const pm_vk_device *device, pm_arena *arena, pm_key key, binary *out)
{
    size_t bytes = 0;
    const char *record = pm_vk_cache_read(&device->cache, arena, record_kind, key, &bytes);
    uint64_t spirv_bytes;
    if (!record || bytes < sizeof spirv_bytes)
        return false;
    memcpy(&spirv_bytes, record, sizeof spirv_bytes);
    record += sizeof spirv_bytes;
    bytes -= sizeof spirv_bytes;
    if (spirv_bytes == 0 || spirv_bytes > bytes || spirv_bytes % sizeof(uint32_t) != 0)
        return false;
    *out = (binary){{record, spirv_bytes}, {record + spirv_bytes, bytes - spirv_bytes}};
    return true;
}

static void save_binary(const pm_vk_device *device, pm_arena *arena, pm_key key, pm_vk_bytes spirv,
                        VkPipelineCache cache)
{
    const pm_vk_loader *vk = device->vk;
    size_t driver_bytes = 0;
    if (!cache ||
        vk->GetPipelineCacheData(device->handle, cache, &driver_bytes, NULL) != VK_SUCCESS)
        return;
    uint64_t spirv_bytes = spirv.size;
    size_t start = sizeof spirv_bytes + spirv.size;
    char *record = PM_NEW(arena, char, start + driver_bytes);
    if (!record || vk->GetPipelineCacheData(device->handle, cache, &driver_bytes, record + start) !=
                       VK_SUCCESS)
        return;
    memcpy(record, &spirv_bytes, sizeof spirv_bytes);
    memcpy(record + sizeof spirv_bytes, spirv.data, spirv.size);
    pm_vk_cache_write(&device->cache, arena, record_kind, key, record, start + driver_bytes);
}

// Null if the driver will not have it, and then we do without.
static VkPipelineCache open_driver_cache(const pm_vk_device *device, pm_vk_bytes contents)
{
    VkPipelineCacheCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
        .initialDataSize = contents.size,
        .pInitialData = contents.data,
    };
    VkPipelineCache cache;
    (void)PM_VK_CREATE(device->vk, NULL, CreatePipelineCache, &cache, device->handle, &info);
    return cache;
}

static bool build_from_disk(pm_vk_device *device, pm_arena *scratch, pm_vk_pipeline *pipeline,
                            const pm_vk_shader *shader)
{
    binary stored;
    if (!load_binary(device, scratch, pipeline->key, &stored))
        return false;
    VkPipelineCache cache = open_driver_cache(device, stored.driver);
    pumice_status status = create_pipeline(device, pipeline, shader, stored.spirv, cache, NULL);
    device->vk->DestroyPipelineCache(device->handle, cache, NULL);
    return status == PUMICE_OK;
}

static pumice_status build_from_source(pm_vk_device *device, pm_arena *scratch,
                                       pm_vk_pipeline *pipeline, const pm_vk_shader *shader,
                                       pumice_error *err)
{
    pm_vk_bytes spirv;
    pumice_status status = pm_vk_compile_glsl(&device->compiler, scratch, shader, &spirv, err);
    if (status == PUMICE_UNSUPPORTED && device->strict)
        return PUMICE_DEVICE_ERROR;
    PM_TRY(status);
    if (device->options.testing.clamp)
        PM_TRY(pm_vk_check_limits(&device->caps, scratch, shader, spirv, err));
    atomic_fetch_add(&device->shaders_compiled, 1);

    bool keep = device->cache.folder && !pipeline->trial;
    VkPipelineCache cache = keep ? open_driver_cache(device, (pm_vk_bytes){0}) : VK_NULL_HANDLE;
    status = create_pipeline(device, pipeline, shader, spirv, cache, err);
    if (status == PUMICE_OK)
        save_binary(device, scratch, pipeline->key, spirv, cache);
    device->vk->DestroyPipelineCache(device->handle, cache, NULL);
    return status;
}

static pumice_status build(pm_vk_device *device, pm_vk_pipeline *pipeline,
                           const pm_vk_shader *shader, pumice_error *err)
{
    PM_TRY(pm_vk_check_alive(device, err));
    PM_TRY(create_layouts(device, pipeline, err));
    pm_arena scratch = pm_arena_make(&device->allocator);
    pumice_status status = build_from_disk(device, &scratch, pipeline, shader)
                               ? PUMICE_OK
                               : build_from_source(device, &scratch, pipeline, shader, err);
    pm_arena_release(&scratch);
    if (status == PUMICE_OK)
        atomic_fetch_add(&device->pipelines_created, 1);
    return status;
}

pumice_status pm_vk_pipeline_build(pm_vk_device *device, pm_vk_pipeline *pipeline,
                                   const pm_vk_shader *shader, pumice_error *err)
{
    pm_mutex_lock(&pipeline->building);
    pumice_error failure = pipeline->rejection;
    if (!pipeline->handle && failure.status == PUMICE_OK)
        failure.status = build(device, pipeline, shader, &failure);
    if (failure.status == PUMICE_UNSUPPORTED)
        pipeline->rejection = failure;
    pm_mutex_unlock(&pipeline->building);

    if (failure.status == PUMICE_OK)
        return PUMICE_OK;
    return pm_fail(err, failure.status, "shader \"%s\": %s", shader->name, failure.message);
}

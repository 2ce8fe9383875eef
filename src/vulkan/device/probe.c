#include "vulkan/device/probe.h"

#include <string.h>

#include "vulkan/device/commands.h"
#include "vulkan/device/dispatch.h"
#include "vulkan/kernel_sources.h"

enum {
    LANES = 32,
    ORDER_BYTES = 3 * sizeof(uint32_t), // one lane's answer
    ANSWER_BYTES = LANES * ORDER_BYTES,
};

typedef struct probe {
    pm_vk_device *device;
    pm_arena scratch;
    pm_vk_commands commands;
    pm_vk_pipeline *pipeline;
    pm_vk_dispatch dispatch;
    VkDescriptorPool descriptors;
    pm_vk_slice *answer;
} probe;

static void record_probe(void *context, VkCommandBuffer buffer)
{
    const probe *p = context;
    pm_vk_record_dispatch(p->device, buffer, &p->dispatch, 0);
    pm_vk_barrier(p->device, buffer, PM_VK_KERNELS, PM_VK_HOST);
}

static pumice_status run_probe(probe *p, uint32_t *orders, pumice_error *err)
{
    pm_vk_device *device = p->device;
    const pm_vk_shader shader = {
        .source = pm_glsl_probe_quads,
        .name = "probe",
        .groups = {1, 1, 1},
        .full_subgroups = true,
        .matrices = true,
        .binding_count = 1,
        .bindings = {{PM_VK_STORAGE_BUFFER, .written = true}},
    };
    bool fresh;
    PM_TRY(pm_vk_pipeline_find(device, &shader, true, &p->pipeline, &fresh, err));
    pumice_status built = pm_vk_pipeline_build(device, p->pipeline, &shader, err);
    if (built != PUMICE_OK)
        return built == PUMICE_UNSUPPORTED ? PUMICE_OK : built;

    PM_TRY(pm_vk_allocate(device, PM_VK_HOST_CACHED, ANSWER_BYTES, &p->answer, err));
    memset(p->answer->mapped, 0, ANSWER_BYTES);
    PM_TRY(pm_vk_flush(device, p->answer, ANSWER_BYTES, err));
    p->dispatch = pm_vk_dispatch_make(device, p->pipeline, shader.groups, 0);
    PM_TRY(pm_vk_give_sets(device, &p->dispatch, 1, &p->descriptors, err));
    const pm_vk_place place = pm_vk_place_in(p->answer, 0, ANSWER_BYTES), *places[] = {&place};
    pm_vk_write_set(device, &p->dispatch, places);
    PM_TRY(pm_vk_commands_init(&p->commands, device, err));
    PM_TRY(pm_vk_execute(&p->commands, record_probe, p, err));
    PM_TRY(pm_vk_invalidate(device, p->answer, ANSWER_BYTES, err));

    const char *answers = p->answer->mapped;
    if (memcmp(answers, answers + ORDER_BYTES, ANSWER_BYTES - ORDER_BYTES) == 0) // the lanes agree
        memcpy(orders, answers, ORDER_BYTES);
    return PUMICE_OK;
}

static pumice_status find_quads(probe *p, uint32_t *orders, pumice_error *err)
{
    const pm_vk_cache *cache = &p->device->cache;
    pm_key key = pm_string_key(pm_glsl_probe_quads);
    size_t bytes = 0;
    const uint8_t *known = pm_vk_cache_read(cache, &p->scratch, "probe", key, &bytes);
    if (known && bytes == ORDER_BYTES) {
        memcpy(orders, known, bytes);
        return PUMICE_OK;
    }
    PM_TRY(run_probe(p, orders, err));
    pm_vk_cache_write(cache, &p->scratch, "probe", key, orders, ORDER_BYTES);
    return PUMICE_OK;
}

pumice_status pm_vk_probe(pm_vk_device *device, pumice_error *err)
{
    pm_vk_capabilities *caps = &device->caps;
    if (device->options.matrices != PM_VK_MATRICES_ALL || caps->subgroup_size != LANES ||
        caps->matrix_m != 16 || caps->matrix_n != 16 || caps->matrix_k != 16)
        return PUMICE_OK;

    probe p = {device, pm_arena_make(&device->allocator)};
    pumice_status status = find_quads(&p, caps->quad_orders, err);
    caps->matrix_quads = caps->quad_orders[0] && caps->quad_orders[1] && caps->quad_orders[2];

    pm_vk_commands_destroy(&p.commands);
    device->vk->DestroyDescriptorPool(device->handle, p.descriptors, NULL);
    pm_vk_free(device, p.answer);
    pm_vk_pipeline_release(device, p.pipeline);
    pm_arena_release(&p.scratch);
    return status;
}

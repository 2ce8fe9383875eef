#include "vulkan/device/stopwatch.h"

enum {
    MOST_LAPS = 255, // in one submission
    WARMING_COPIES = 16,
};

// How long clocks are taken to stay up.
static const double cooling_seconds = 0.25;

typedef struct warming {
    const pm_vk_device *device;
    pm_vk_place halves[2];
} warming;

static void record_warming(void *context, VkCommandBuffer buffer)
{
    const warming *w = context;
    for (int i = 0; i < WARMING_COPIES; i++) {
        pm_vk_copy(w->device, buffer, w->halves[i % 2], w->halves[1 - i % 2]);
        pm_vk_barrier(w->device, buffer, PM_VK_COPIES, PM_VK_COPIES);
    }
}

static pumice_status warm_up(pm_vk_commands *commands, pumice_error *err)
{
    pm_vk_device *device = commands->device;
    double seconds = 0.5;
    uint64_t bytes = 8 << 20;
    if (device->backend.info.kind == PUMICE_DEVICE_SOFTWARE_GPU || device->options.testing.clamp) {
        seconds = 0.0; // such times say nothing of a GPU anyway
        bytes = PM_VK_ALIGNMENT;
    } else if (device->backend.info.kind == PUMICE_DEVICE_DISCRETE_GPU) {
        seconds = 2.0;
        bytes = 64 << 20;
    }

    pm_vk_slice *slice;
    PM_TRY(pm_vk_allocate(device, PM_VK_ON_DEVICE, 2 * bytes, &slice, err));
    warming w = {device, {pm_vk_place_in(slice, 0, bytes), pm_vk_place_in(slice, bytes, bytes)}};
    double end = pm_vk_seconds() + seconds;
    pumice_status status = pm_vk_execute(commands, record_warming, &w, err);
    while (status == PUMICE_OK && pm_vk_seconds() < end)
        status = pm_vk_submit(commands, &commands->once, 1, err);
    pm_vk_free(device, slice);
    return status;
}

pumice_status pm_vk_stopwatch_start(pm_vk_stopwatch *watch, pm_vk_commands *commands,
                                    pumice_error *err)
{
    pm_vk_device *device = commands->device;
    *watch = (pm_vk_stopwatch){commands};
    VkQueryPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
        .queryType = VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = MOST_LAPS + 1,
    };
    if (device->physical->timestamp_bits)
        PM_TRY(
            PM_VK_CREATE(device->vk, err, CreateQueryPool, &watch->queries, device->handle, &info));

    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    bool warm = pm_vk_seconds() < device->warm_until;
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
    return warm ? PUMICE_OK : warm_up(commands, err);
}

void pm_vk_stopwatch_stop(pm_vk_stopwatch *watch)
{
    pm_vk_device *device = watch->commands->device;
    device->vk->DestroyQueryPool(device->handle, watch->queries, NULL);
    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    device->warm_until = pm_vk_seconds() + cooling_seconds;
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
}

// The laps of one submission.
typedef struct heat {
    const pm_vk_stopwatch *watch;
    const pm_vk_laps *laps;
    size_t first;
    uint32_t count;
} heat;

static void record_heat(void *context, VkCommandBuffer buffer)
{
    const heat *h = context;
    const pm_vk_loader *vk = h->watch->commands->device->vk;
    VkQueryPool queries = h->watch->queries;
    if (queries) {
        vk->CmdResetQueryPool(buffer, queries, 0, h->count + 1);
        vk->CmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 0);
    }
    for (uint32_t i = 0; i < h->count; i++) {
        h->laps->record(h->laps->context, h->first + i, buffer);
        if (queries)
            vk->CmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, i + 1);
    }
}

static uint32_t laps_that_fit(const heat *h)
{
    const pm_vk_laps *laps = h->laps;
    double room = h->watch->commands->device->submission_work - laps->work(laps->context, h->first);
    uint32_t count = 1;
    for (; h->watch->queries && count < MOST_LAPS && h->first + count < laps->count; count++) {
        room -= laps->work(laps->context, h->first + count);
        if (room < 0)
            break;
    }
    return count;
}

static pumice_status time_heat(heat *h, double *microseconds, pumice_error *err)
{
    pm_vk_commands *commands = h->watch->commands;
    const pm_vk_device *device = commands->device;
    PM_TRY(pm_vk_record(device, commands->once, record_heat, h, err));
    double start = pm_vk_seconds();
    PM_TRY(pm_vk_submit(commands, &commands->once, 1, err));
    if (!h->watch->queries) {
        microseconds[0] = (pm_vk_seconds() - start) * 1e6;
        return PUMICE_OK;
    }

    uint64_t stamps[MOST_LAPS + 1];
    PM_TRY(PM_VK_CALL(device->vk, err, GetQueryPoolResults, device->handle, h->watch->queries, 0,
                      h->count + 1, sizeof stamps, stamps, sizeof stamps[0],
                      VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
    uint64_t valid = UINT64_MAX >> (64 - device->physical->timestamp_bits); // the counter wraps
    double tick = device->physical->properties.limits.timestampPeriod * 1e-3;
    for (uint32_t i = 0; i < h->count; i++)
        microseconds[i] = (double)((stamps[i + 1] - stamps[i]) & valid) * tick;
    return PUMICE_OK;
}

pumice_status pm_vk_time_laps(pm_vk_stopwatch *watch, const pm_vk_laps *laps, double *microseconds,
                              pumice_error *err)
{
    for (heat h = {watch, laps}; h.first < laps->count; h.first += h.count) {
        h.count = laps_that_fit(&h);
        PM_TRY(time_heat(&h, microseconds + h.first, err));
    }
    return PUMICE_OK;
}

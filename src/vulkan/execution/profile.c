// Times each kernel of an executable, in the order and with the cache contents of a run.
#include <math.h>

#include "vulkan/device/stopwatch.h"
#include "vulkan/execution/executable.h"

// The shortest time of several passes counts. There are fewer when they take long.
enum {
    FEWEST_PASSES = 2,
    MOST_PASSES = 20,
};
static const double patience_seconds = 0.1;

static void record_piece(void *context, size_t lap, VkCommandBuffer buffer)
{
    const pm_executable *e = context;
    pm_vk_piece piece = e->pieces.items[lap];
    pm_vk_record_dispatch(e->workspace->device, buffer, &e->dispatches[piece.kernel], piece.part);
    pm_vk_barrier(e->workspace->device, buffer, PM_VK_KERNELS, PM_VK_KERNELS);
}

static double piece_work(void *context, size_t lap)
{
    const pm_executable *e = context;
    return e->dispatches[e->pieces.items[lap].kernel].work;
}

static pumice_status time_passes(pm_executable *e, pm_vk_stopwatch *watch, double *times,
                                 pm_kernel_report *reports, pumice_error *err)
{
    for (int k = 0; k < e->program->kernel_count; k++) {
        reports[k] = *e->launches[k].report;
        reports[k].microseconds = INFINITY;
    }
    pm_vk_laps laps = {e->pieces.count, record_piece, piece_work, e};
    double deadline = pm_vk_seconds() + patience_seconds;
    for (int pass = 0; pass < FEWEST_PASSES || (pass < MOST_PASSES && pm_vk_seconds() < deadline);
         pass++) {
        PM_TRY(pm_vk_time_laps(watch, &laps, times, err));
        const double *time = times;
        for (int k = 0; k < e->program->kernel_count; k++) {
            double total = 0;
            for (uint32_t part = 0; part < e->dispatches[k].parts; part++)
                total += *time++;
            reports[k].microseconds = fmin(reports[k].microseconds, total);
        }
    }
    return PUMICE_OK;
}

pumice_status pm_vk_profile(pm_executable *executable, pm_kernel_report *reports, pumice_error *err)
{
    if (executable->pieces.count == 0)
        return PUMICE_OK;
    const pumice_allocator *allocator = &executable->workspace->device->allocator;
    double *times = pm_allocate(allocator, executable->pieces.count * sizeof *times);
    if (!times)
        return pm_out_of_memory(err);

    pm_vk_stopwatch watch;
    pumice_status status = pm_vk_stopwatch_start(&watch, &executable->workspace->commands, err);
    if (status == PUMICE_OK)
        status = time_passes(executable, &watch, times, reports, err);
    pm_vk_stopwatch_stop(&watch);
    pm_release(allocator, times);
    return status;
}

#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

#include "base/platform.h"
#include "base/text.h"
#include "cpu/backend.h"
#include "runtime/arguments.h"

#ifdef PM_HAVE_VULKAN
#include "vulkan/backend.h"
#endif

typedef void device_visitor(void *user, const pumice_device_info *info);

struct pm_shader_listener {
    const pm_program *program;
    pm_dump dump;
};

/* ---- The GPU ---- */

#ifdef PM_HAVE_VULKAN

static void forward_shader(void *user, const pm_vk_dump *shader)
{
    pumice_device *device = user;
    pm_dump dump = {0};
    pm_mutex_lock(&device->lock);
    for (size_t i = 0; i < device->listeners.count; i++) {
        if (device->listeners.items[i].program == shader->program)
            dump = device->listeners.items[i].dump;
    }
    pm_mutex_unlock(&device->lock);
    if (dump.write && shader->source)
        dump.write(dump.user, PUMICE_STAGE_GLSL, shader->source);
}

static pumice_status open_vulkan(pumice_device *device, pumice_error *err)
{
    const pumice_test_modes *modes = &device->modes;
    int best = device->choice == PM_CHOOSE_AUTO ? PM_VK_BEST_GPU : PM_VK_BEST;
    pm_vk_options options = {
        .index = device->vulkan_index < 0 ? best : device->vulkan_index,
        .allocator = &device->allocator,
        .cache_directory = device->cache_directory,
        .pool = device->pool,
        .logger = device->logger,
        .lent = device->lent,
        .max_bytes = device->max_gpu_bytes,
        .matrices = modes->matrices == PUMICE_MATRICES_OFF   ? PM_VK_MATRICES_OFF
                    : modes->matrices == PUMICE_MATRICES_KHR ? PM_VK_MATRICES_KHR
                                                             : PM_VK_MATRICES_ALL,
        .dump = forward_shader,
        .dump_user = device,
        .testing = {.clamp = modes->guaranteed_limits,
                    .validate = modes->validation,
                    .drop_barrier = modes->dropped_barrier},
    };
    return pm_vk_open(&options, &device->gpu, err);
}

static pumice_status list_vulkan(device_visitor *visit, void *user, pumice_error *err)
{
    return pm_vk_list(NULL, visit, user, err);
}

#else

static pumice_status open_vulkan(pumice_device *device, pumice_error *err)
{
    (void)device;
    return pm_fail(err, PUMICE_DEVICE_ERROR, "this build of pumice has no Vulkan back end");
}

static pumice_status list_vulkan(device_visitor *visit, void *user, pumice_error *err)
{
    (void)visit, (void)user, (void)err;
    return PUMICE_OK;
}

#endif

static void log_opening(const pumice_device *device, const pumice_device_info *info)
{
    pm_log(&device->logger, PUMICE_LOG_INFO, "opened %s: %s%s%s, with %s matrix kernels", info->id,
           info->name, *info->driver ? ", " : "", info->driver, info->matrix_tier);
}

static pumice_status seek_gpu(pumice_device *device, pumice_error *err)
{
    pumice_error failure;
    pumice_status status = open_vulkan(device, &failure);
    if (status == PUMICE_OK)
        log_opening(device, &device->gpu->info);
    else if (device->choice == PM_CHOOSE_AUTO && status != PUMICE_OUT_OF_MEMORY)
        pm_log(&device->logger, PUMICE_LOG_WARNING, "using the CPU: %s", failure.message);
    else
        return pm_fail(err, status, "%s", failure.message);
    return PUMICE_OK;
}

pumice_status pm_device_gpu(pumice_device *device, pm_backend **gpu, pumice_error *err)
{
    pumice_status status = PUMICE_OK;
    pm_mutex_lock(&device->lock);
    if (device->choice != PM_CHOOSE_CPU && !device->sought_gpu) {
        status = seek_gpu(device, err);
        device->sought_gpu = status == PUMICE_OK;
    }
    *gpu = device->gpu;
    pm_mutex_unlock(&device->lock);
    return status;
}

pumice_status pm_device_listen(pumice_device *device, const pm_program *program,
                               const pm_dump *dump, pumice_error *err)
{
    pm_mutex_lock(&device->lock);
    bool added =
        PM_PUSH(&device->arena, &device->listeners, (struct pm_shader_listener){program, *dump});
    pm_mutex_unlock(&device->lock);
    return added ? PUMICE_OK : pm_out_of_memory(err);
}

void pm_device_stop_listening(pumice_device *device, const pm_program *program)
{
    pm_mutex_lock(&device->lock);
    for (size_t i = device->listeners.count; i-- > 0;) {
        if (device->listeners.items[i].program == program)
            device->listeners.items[i] = device->listeners.items[--device->listeners.count];
    }
    pm_mutex_unlock(&device->lock);
}

/* ---- Opening and closing ---- */

static pumice_status parse_id(pumice_device *device, const char *id, pumice_error *err)
{
    static const char numbered[] = "vulkan:";
    device->vulkan_index = -1;
    if (!id || strcmp(id, "auto") == 0) {
        device->choice = PM_CHOOSE_AUTO;
        return PUMICE_OK;
    }
    device->choice = strcmp(id, "cpu") == 0 ? PM_CHOOSE_CPU : PM_CHOOSE_VULKAN;
    if (device->choice == PM_CHOOSE_CPU || strcmp(id, "vulkan") == 0)
        return PUMICE_OK;

    if (strncmp(id, numbered, strlen(numbered)) == 0) {
        const char *number = id + strlen(numbered);
        size_t digits = strspn(number, "0123456789");
        if (digits >= 1 && digits <= 9 && number[digits] == '\0') {
            device->vulkan_index = (int)strtol(number, NULL, 10);
            return PUMICE_OK;
        }
    }
    return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                   "unknown device \"%s\": use auto, cpu, vulkan or vulkan:N", id);
}

static pumice_status find_cache(pumice_device *device, const char *given, pumice_error *err)
{
    const char *folder = given ? given : pm_user_cache_folder(&device->arena);
    if (!folder)
        return PUMICE_OK;
    device->cache_directory =
        pm_arena_printf(&device->arena, "%s%s", folder, given ? "" : "/pumice");
    return device->cache_directory ? PUMICE_OK : pm_out_of_memory(err);
}

static pumice_status start(pumice_device *device, const pumice_device_options *options,
                           pumice_error *err)
{
    PM_TRY(parse_id(device, device->lent ? "vulkan" : options->id, err));
    if (device->modes.reference)
        device->choice = PM_CHOOSE_CPU;

    PM_TRY(pm_pool_create(&device->allocator, options->threads, &device->pool, err));
    pm_cpu_options cpu = {.allocator = &device->allocator, .pool = device->pool};
    PM_TRY(pm_cpu_open(&cpu, &device->cpu, err));
    log_opening(device, &device->cpu->info);
    if (device->choice == PM_CHOOSE_CPU)
        return PUMICE_OK;

    PM_TRY(find_cache(device, options->cache_directory, err));
    pm_backend *gpu;
    return device->choice == PM_CHOOSE_VULKAN ? pm_device_gpu(device, &gpu, err) : PUMICE_OK;
}

pumice_status pm_device_open(const pumice_device_options *options, const pumice_test_modes *modes,
                             const struct pumice_vulkan_options *lent, pumice_device **out,
                             pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    pumice_device_options own;
    PM_TRY(pm_read_options(&own, sizeof own, options, error));
    PM_TRY(pm_check_allocator(own.allocator, error));

    pumice_allocator allocator = pm_allocator_or_default(own.allocator);
    pumice_device *device = pm_allocate(&allocator, sizeof *device);
    if (!device)
        return pm_out_of_memory(error);
    *device = (pumice_device){
        .references = 1,
        .budget = {allocator, &device->logger,
                   own.max_host_bytes ? own.max_host_bytes : UINT64_MAX},
        .allocator = pm_budget_allocator(&device->budget),
        .logger = {own.log, own.log_user},
        .lent = lent,
        .max_gpu_bytes = own.max_gpu_bytes,
        .modes = modes ? *modes : (pumice_test_modes){0},
    };
    device->arena = pm_arena_make(&device->allocator);

    pumice_status status = pm_mutex_init(&device->lock, error);
    if (status != PUMICE_OK) {
        pm_release(&allocator, device);
        return status;
    }
    status = pm_blame_budget(&device->budget, 0, start(device, &own, error), error);
    device->lent = NULL;
    if (status == PUMICE_OK)
        *out = device;
    else
        pumice_device_free(device);
    return status;
}

pumice_status pumice_device_open_in_modes(const pumice_device_options *options,
                                          const pumice_test_modes *modes, pumice_device **out,
                                          pumice_error *error)
{
    return pm_device_open(options, modes, NULL, out, error);
}

pumice_status pumice_device_open(const pumice_device_options *options, pumice_device **out,
                                 pumice_error *error)
{
    return pm_device_open(options, NULL, NULL, out, error);
}

pumice_device *pm_device_retain(pumice_device *device)
{
    device->references++;
    return device;
}

pumice_status pm_device_or_default(pumice_device **device, pumice_error *err)
{
    if (!*device)
        return pumice_device_open(NULL, device, err);
    pm_device_retain(*device);
    return PUMICE_OK;
}

void pumice_device_free(pumice_device *device)
{
    if (!device || --device->references > 0)
        return;
    if (device->gpu)
        device->gpu->calls->close(device->gpu);
    if (device->cpu)
        device->cpu->calls->close(device->cpu);
    pm_pool_free(device->pool);
    pm_mutex_destroy(&device->lock);
    pm_arena_release(&device->arena);
    pumice_allocator allocator = device->budget.source;
    pm_release(&allocator, device);
}

/* ---- Describing ---- */

const char *pumice_version(void)
{
    return PM_VERSION;
}

pumice_status pumice_device_list(device_visitor *visit, void *user, pumice_error *error)
{
    PM_REQUIRE(error, visit, "visit");
    pm_backend *cpu;
    PM_TRY(pm_cpu_open(NULL, &cpu, error));
    visit(user, &cpu->info);
    cpu->calls->close(cpu);
    return list_vulkan(visit, user, error);
}

pumice_counters pumice_device_counters(pumice_device *device)
{
    if (!device)
        return (pumice_counters){0};
    pm_mutex_lock(&device->lock);
    pm_backend *backend = device->gpu ? device->gpu : device->cpu;
    pm_mutex_unlock(&device->lock);

    pm_backend_counters counted = backend->calls->counters(backend);
    return (pumice_counters){
        .shaders_compiled = counted.shaders_compiled,
        .pipelines_created = counted.pipelines_created,
        .kernels_tuned = counted.kernels_tuned,
        .validation_errors = counted.validation_errors,
        .device_allocations = counted.device_allocations,
        .device_bytes = counted.device_bytes,
        .host_allocations = device->budget.allocations,
        .host_bytes = device->budget.bytes,
        .plans_made = device->plans_made,
        .planning_nanoseconds = device->planning_nanoseconds,
    };
}

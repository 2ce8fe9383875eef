// The back end's calls. Each one that reaches the driver is kept apart from the process's exit, and
// fails if validation has objected.
#include "vulkan/backend.h"

#include "base/exit.h"
#include "vulkan/device/probe.h"
#include "vulkan/device/resident.h"
#include "vulkan/execution/executable.h"
#include "vulkan/shaders/target.h"
#include "vulkan/tuning/results.h"

static pumice_status enter(pumice_error *err)
{
    return pm_exit_enter() ? PUMICE_OK : pm_vk_exiting(err);
}

// An objection explains more than the failure that may follow from it.
static pumice_status leave(pm_vk_device *device, pumice_status status, pumice_error *err)
{
    pumice_status objection = device ? pm_vk_validation_status(&device->instance, err) : PUMICE_OK;
    pm_exit_leave();
    return objection != PUMICE_OK ? objection : status;
}

static void close_device(pm_backend *backend)
{
    pm_vk_device *device = (pm_vk_device *)backend;
    if (!device || !pm_exit_enter())
        return;
    pm_vk_transfers_free(device);
    pm_vk_pipelines_free(device);
    pm_vk_forget_all(device);
    pm_vk_device_free(device);
    pm_exit_unwatch();
    pm_exit_leave();
}

static pm_target target(const pm_backend *backend, pumice_precision precision)
{
    return pm_vk_target(&((const pm_vk_device *)backend)->caps, precision);
}

static const char *refusal(const pm_backend *backend, const pm_program *program,
                           const pm_kernel *kernel)
{
    return pm_vk_refusal(&((const pm_vk_device *)backend)->caps, program, kernel);
}

static pm_backend_counters counters(pm_backend *backend)
{
    pm_vk_device *device = (pm_vk_device *)backend;
    return (pm_backend_counters){
        .shaders_compiled = atomic_load(&device->shaders_compiled),
        .pipelines_created = atomic_load(&device->pipelines_created),
        .kernels_tuned = atomic_load(&device->kernels_tuned),
        .validation_errors = atomic_load(&device->instance.validation_errors),
        .device_allocations = atomic_load(&device->allocations),
        .device_bytes = atomic_load(&device->allocated_bytes),
    };
}

static pumice_status create_workspace(pm_backend *backend, pm_workspace **out, pumice_error *err)
{
    *out = NULL;
    PM_TRY(enter(err));
    return leave(NULL, pm_vk_workspace_create((pm_vk_device *)backend, out, err), err);
}

static void free_workspace(pm_workspace *workspace)
{
    if (!pm_exit_enter())
        return;
    pm_vk_workspace_free(workspace);
    pm_exit_leave();
}

static void free_executable(pm_executable *executable)
{
    if (!pm_exit_enter())
        return;
    pm_vk_executable_free(executable);
    pm_exit_leave();
}

static pumice_status compile(pm_workspace *workspace, pm_program *program,
                             const pm_compile_options *options, pm_executable **out,
                             pumice_error *err)
{
    *out = NULL;
    PM_TRY(enter(err));
    pumice_status status =
        leave(workspace->device, pm_vk_compile(workspace, program, options, out, err), err);
    if (status != PUMICE_OK) {
        free_executable(*out);
        *out = NULL;
    }
    return status;
}

static pumice_status run(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                         pm_kernel_report *reports, pumice_error *err)
{
    PM_TRY(enter(err));
    pumice_status status = pm_vk_run(executable, inputs, outputs, err);
    if (status == PUMICE_OK && reports)
        status = pm_vk_profile(executable, reports, err);
    return leave(executable->workspace->device, status, err);
}

static pumice_status create_resident(pm_backend *backend, size_t bytes, pm_resident **out,
                                     pumice_error *err)
{
    *out = NULL;
    PM_TRY(enter(err));
    pm_vk_device *device = (pm_vk_device *)backend;
    return leave(NULL, pm_vk_resident_create(device, PM_VK_ON_DEVICE, bytes, out, err), err);
}

static pumice_status create_pinned(pm_backend *backend, size_t bytes, pm_port *out,
                                   pumice_error *err)
{
    PM_TRY(enter(err));
    pm_vk_device *device = (pm_vk_device *)backend;
    pm_resident *pinned;
    PM_TRY(leave(NULL, pm_vk_resident_create(device, PM_VK_HOST_CACHED, bytes, &pinned, err), err));
    *out = (pm_port){.host = pinned->slice->mapped, .pinned = pinned};
    return PUMICE_OK;
}

static void free_resident(pm_resident *resident)
{
    if (!resident || !pm_exit_enter())
        return;
    if (!resident->slice->block)
        resident->slice = NULL; // it is the application's
    pm_vk_resident_free(resident);
    pm_exit_leave();
}

static pumice_status read_resident(pm_resident *resident, void *data, size_t bytes,
                                   pumice_error *err)
{
    PM_TRY(enter(err));
    return leave(resident->device, pm_vk_resident_read(resident, data, bytes, err), err);
}

static pumice_status write_resident(pm_resident *resident, const void *data, size_t bytes,
                                    pumice_error *err)
{
    PM_TRY(enter(err));
    pumice_status status =
        pm_vk_resident_write(resident, PUMICE_UINT8, data, PUMICE_UINT8, (int64_t)bytes, err);
    return leave(resident->device, status, err);
}

static const pm_backend_calls calls = {
    .close = close_device,
    .target = target,
    .refusal = refusal,
    .counters = counters,
    .create_workspace = create_workspace,
    .free_workspace = free_workspace,
    .compile = compile,
    .free_executable = free_executable,
    .run = run,
    .create_resident = create_resident,
    .free_resident = free_resident,
    .read_resident = read_resident,
    .write_resident = write_resident,
    .create_pinned = create_pinned,
};

pumice_status pm_vk_open(const pm_vk_options *options, pm_backend **out, pumice_error *err)
{
    *out = NULL;
    pm_vk_device *device;
    PM_TRY(enter(err));
    pumice_status status = pm_vk_device_create(options, &device, err);
    if (status != PUMICE_OK)
        return leave(NULL, status, err);
    pm_exit_watch();
    device->backend.calls = &calls;
    status = leave(device, pm_vk_probe(device, err), err);
    if (status == PUMICE_OK)
        *out = &device->backend;
    else
        close_device(&device->backend);
    return status;
}

pumice_status pm_vk_list(const pumice_allocator *allocator,
                         void (*visit)(void *user, const pumice_device_info *info), void *user,
                         pumice_error *err)
{
    PM_TRY(enter(err));
    pm_arena arena = pm_arena_make(allocator);
    pm_vk_options options = {0};
    pm_vk_instance instance = {0};
    pm_vk_physicals list = {0};
    pumice_error failure;

    pumice_status status = pm_vk_instance_open(&instance, &arena, &options, &failure);
    if (status == PUMICE_OK) {
        status = pm_vk_list_physical(&arena, &instance, &options, &list, &failure);
        pm_vk_instance_close(&instance);
    }
    pm_exit_leave();
    for (uint32_t i = 0; status == PUMICE_OK && i < list.count; i++)
        visit(user, &list.items[i].info);
    pm_arena_release(&arena);

    // Every other failure means that Vulkan is absent or broken here, so that it has no devices.
    return status == PUMICE_OUT_OF_MEMORY ? pm_fail(err, status, "%s", failure.message) : PUMICE_OK;
}

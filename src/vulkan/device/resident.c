#include "vulkan/device/resident.h"

#include <string.h>

#include "base/integers.h"
#include "vulkan/device/commands.h"

enum {
    STAGING_BYTES = 4 << 20,
};

typedef struct pm_vk_transfers {
    pm_vk_commands commands;
    pm_vk_slice *staging; // allocated at the first read or write
} pm_vk_transfers;

// A job for the transfers, and the piece of it that is under way.
typedef struct transfer {
    pm_resident *resident;
    char *read_into;
    const char *write_from;
    pumice_type from_type, to_type;
    int64_t count;
    pm_vk_place to, from;
} transfer;

void pm_vk_transfers_free(pm_vk_device *device)
{
    if (!device->transfers)
        return;
    pm_vk_commands_destroy(&device->transfers->commands);
    pm_vk_free(device, device->transfers->staging);
    pm_release(&device->allocator, device->transfers);
    device->transfers = NULL;
}

static pumice_status start_transfers(pm_vk_device *device, pumice_error *err)
{
    device->transfers = pm_allocate(&device->allocator, sizeof *device->transfers);
    if (!device->transfers)
        return pm_out_of_memory(err);
    device->transfers->staging = NULL;
    pumice_status status = pm_vk_commands_init(&device->transfers->commands, device, err);
    if (status != PUMICE_OK)
        pm_vk_transfers_free(device);
    return status;
}

typedef pumice_status transfer_function(pm_vk_transfers *transfers, transfer *job,
                                        pumice_error *err);

static pumice_status perform(transfer_function *function, transfer *job, pumice_error *err)
{
    pm_vk_device *device = job->resident->device;
    pm_mutex_lock(&device->locks[PM_VK_LOCK_TRANSFERS]);
    pumice_status status = device->transfers ? PUMICE_OK : start_transfers(device, err);
    if (status == PUMICE_OK)
        status = function(device->transfers, job, err);
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TRANSFERS]);
    return status;
}

static pumice_status have_staging(pm_vk_transfers *transfers, pumice_error *err)
{
    if (transfers->staging)
        return PUMICE_OK;
    return pm_vk_allocate(transfers->commands.device, PM_VK_HOST_CACHED, STAGING_BYTES,
                          &transfers->staging, err);
}

static void record_poison(void *context, VkCommandBuffer buffer)
{
    const pm_resident *resident = ((const transfer *)context)->resident;
    const pm_vk_slice *slice = resident->slice;
    pm_vk_fill(resident->device, buffer, pm_vk_place_in(slice, 0, slice->size), UINT32_MAX);
}

static void record_piece(void *context, VkCommandBuffer buffer)
{
    const transfer *job = context;
    pm_vk_copy(job->resident->device, buffer, job->to, job->from);
    if (job->read_into)
        pm_vk_barrier(job->resident->device, buffer, PM_VK_COPIES, PM_VK_HOST);
}

static pumice_status poison(pm_vk_transfers *transfers, transfer *job, pumice_error *err)
{
    return pm_vk_execute(&transfers->commands, record_poison, job, err);
}

static pumice_status read_pieces(pm_vk_transfers *transfers, transfer *job, pumice_error *err)
{
    PM_TRY(have_staging(transfers, err));
    for (int64_t done = 0; done < job->count; done += STAGING_BYTES) {
        size_t bytes = (size_t)pm_min(job->count - done, STAGING_BYTES);
        job->from = pm_vk_place_in(job->resident->slice, (uint64_t)done, bytes);
        job->to = pm_vk_place_in(transfers->staging, 0, bytes);
        PM_TRY(pm_vk_execute(&transfers->commands, record_piece, job, err));
        PM_TRY(pm_vk_invalidate(job->resident->device, transfers->staging, bytes, err));
        memcpy(job->read_into + done, transfers->staging->mapped, bytes);
    }
    return PUMICE_OK;
}

static pumice_status write_pieces(pm_vk_transfers *transfers, transfer *job, pumice_error *err)
{
    PM_TRY(have_staging(transfers, err));
    int64_t piece = (int64_t)STAGING_BYTES * 8 / (int64_t)pumice_type_bits(job->to_type);
    for (int64_t done = 0; done < job->count; done += piece) {
        int64_t count = pm_min(job->count - done, piece);
        size_t bytes = pm_type_bytes(job->to_type, count);
        pm_convert(transfers->staging->mapped, job->to_type,
                   job->write_from + pm_type_bytes(job->from_type, done), job->from_type, count);
        PM_TRY(pm_vk_flush(job->resident->device, transfers->staging, bytes, err));
        job->from = pm_vk_place_in(transfers->staging, 0, bytes);
        job->to = pm_vk_place_in(job->resident->slice, pm_type_bytes(job->to_type, done), bytes);
        job->from.range.range = job->to.range.range = bytes; // what follows them stays as it is
        PM_TRY(pm_vk_execute(&transfers->commands, record_piece, job, err));
    }
    return PUMICE_OK;
}

pumice_status pm_vk_resident_create(pm_vk_device *device, pm_vk_memory_kind kind, size_t bytes,
                                    pm_resident **out, pumice_error *err)
{
    pm_resident *resident = pm_allocate(&device->allocator, sizeof *resident);
    if (!resident)
        return pm_out_of_memory(err);
    *resident =
        (pm_resident){device, .serial = atomic_fetch_add(&device->residents_created, 1) + 1};

    pumice_status status = pm_vk_allocate(device, kind, bytes, &resident->slice, err);
    if (status == PUMICE_OK && kind == PM_VK_ON_DEVICE && device->options.testing.poison)
        status = perform(poison, &(transfer){resident}, err);
    if (status == PUMICE_OK)
        *out = resident;
    else
        pm_vk_resident_free(resident);
    return status;
}

void pm_vk_resident_free(pm_resident *resident)
{
    if (!resident)
        return;
    pm_vk_free(resident->device, resident->slice);
    pm_release(&resident->device->allocator, resident);
}

pumice_status pm_vk_resident_read(pm_resident *resident, void *data, size_t bytes,
                                  pumice_error *err)
{
    transfer job = {resident, .read_into = data, .count = (int64_t)bytes};
    return perform(read_pieces, &job, err);
}

pumice_status pm_vk_resident_write(pm_resident *resident, pumice_type to, const void *data,
                                   pumice_type from, int64_t count, pumice_error *err)
{
    transfer job = {resident, .write_from = data, .from_type = from, .to_type = to, .count = count};
    return perform(write_pieces, &job, err);
}

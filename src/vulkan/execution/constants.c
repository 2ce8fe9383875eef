#include "vulkan/execution/constants.h"

enum {
    SLAB_BYTES = 64 << 20, // unless one constant is larger; this also bounds the staging memory
    // A plan for new shapes often has a few constants of its own, such as a mask. Up to this size
    // the host writes them where they are read, which spares a submission.
    MAPPED_SLAB_BYTES = 64 << 10,
};

typedef struct pm_vk_slab {
    pm_vk_constants *owner;
    struct pm_vk_slab *next;
    pm_arena arena;
    pm_vk_constant *constants;
    pm_vk_slice *slice; // holds those that are buffers
    uint64_t bytes;
    size_t holds;
} pm_vk_slab;

// A constant on its way to the device.
typedef struct parcel {
    const pm_vk_constant_need *need;
    uint64_t bytes, staged_at, stored_at;
} parcel;

// One call of pm_vk_load_constants, and the slab that it is filling.
typedef struct upload {
    pm_vk_constants *constants;
    pm_vk_commands *commands;
    pm_vk_device *device;
    const pm_vk_context *context;
    pm_vk_workers *workers;
    pm_vk_tasks meanwhile;
    pm_vk_slice *staging;

    pm_vk_slab *slab;
    parcel *parcels;
    size_t parcel_count;
    uint64_t buffer_bytes;
    char *packed; // where the parcels are written
} upload;

static pumice_status add_store(pm_vk_device *device, const void *model, pumice_error *err)
{
    pm_vk_constants *made = pm_allocate(&device->allocator, sizeof *made);
    if (!made)
        return pm_out_of_memory(err);
    *made = (pm_vk_constants){device, model, device->stores,
                              .by_key = pm_table_make(&device->allocator)};
    pumice_status status = pm_mutex_init(&made->lock, err);
    if (status == PUMICE_OK)
        device->stores = made;
    else
        pm_release(&device->allocator, made);
    return status;
}

pumice_status pm_vk_constants_open(pm_vk_device *device, const void *model, pm_vk_constants **out,
                                   pumice_error *err)
{
    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    pm_vk_constants *found = model ? device->stores : NULL;
    while (found && found->model != model)
        found = found->next;
    pumice_status status = found ? PUMICE_OK : add_store(device, model, err);
    if (status == PUMICE_OK) {
        *out = found ? found : device->stores;
        (*out)->users++;
    }
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
    return status;
}

static void free_slab(pm_vk_constants *constants, pm_vk_slab *slab)
{
    pm_vk_device *device = constants->device;
    for (pm_vk_constant *constant = slab->constants; constant; constant = constant->next) {
        pm_table_remove(&constants->by_key, constant->key);
        pm_vk_image_destroy(&constant->image, device);
    }
    pm_vk_free(device, slab->slice);
    pm_arena_release(&slab->arena);
    pm_release(&device->allocator, slab);
}

void pm_vk_trim_constants(pm_vk_constants *constants)
{
    for (pm_vk_slab **link = &constants->slabs, *slab; constants->unheld_slabs && (slab = *link);) {
        if (slab->holds) {
            link = &slab->next;
        } else {
            *link = slab->next;
            constants->unheld_slabs--;
            free_slab(constants, slab);
        }
    }
}

void pm_vk_constants_close(pm_vk_constants *constants)
{
    if (!constants)
        return;
    pm_mutex_lock(&constants->lock);
    pm_vk_trim_constants(constants);
    pm_mutex_unlock(&constants->lock);

    pm_vk_device *device = constants->device;
    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    if (--constants->users == 0) {
        pm_vk_constants **link = &device->stores;
        while (*link != constants)
            link = &(*link)->next;
        *link = constants->next;
        pm_table_release(&constants->by_key);
        pm_mutex_destroy(&constants->lock);
        pm_release(&device->allocator, constants);
    }
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
}

void pm_vk_hold_constant(pm_vk_constant *constant)
{
    pm_vk_slab *slab = constant->slab;
    slab->owner->unheld_slabs -= slab->holds++ == 0;
}

void pm_vk_release_constant(pm_vk_constant *constant)
{
    pm_vk_slab *slab = constant->slab;
    slab->owner->unheld_slabs += --slab->holds == 0;
}

static bool is_image(const pm_vk_constant_need *need)
{
    return need->binding.kind != PM_VK_STORAGE_BUFFER;
}

static pm_key key_of(const pm_vk_context *context, const pm_vk_constant_need *need)
{
    pm_key key = pm_vk_constant_key(context, need->kernel, &need->binding);
    if (!is_image(need))
        return key;
    return pm_hash(key, &context->images[need->binding.buffer], sizeof(pm_vk_image_extent));
}

static pumice_status pack_parcel(void *context, size_t index, pm_vk_worker *worker)
{
    const upload *u = context;
    const parcel *p = &u->parcels[index];
    pm_arena scratch = pm_arena_make(&u->device->allocator);
    pumice_status status =
        pm_vk_constant_fill(&scratch, u->context, p->need->kernel, &p->need->binding,
                            u->packed + p->staged_at, &worker->error);
    pm_arena_release(&scratch);
    return status;
}

static void record_copies(void *context, VkCommandBuffer buffer)
{
    const upload *u = context;
    for (size_t at = 0; at < u->parcel_count; at++) {
        const parcel *p = &u->parcels[at];
        const pm_vk_constant *constant = p->need->constant;
        pm_vk_place staged = pm_vk_place_in(u->staging, p->staged_at, p->bytes);
        if (is_image(p->need)) {
            pm_vk_image_reset(u->device, buffer, &constant->image);
            pm_vk_image_upload(u->device, buffer, &constant->image, staged);
        } else {
            pm_vk_copy(u->device, buffer, constant->place, staged);
        }
    }
}

static pumice_status place_parcels(upload *u, pm_vk_memory_kind kind, pumice_error *err)
{
    if (u->buffer_bytes)
        PM_TRY(pm_vk_allocate(u->device, kind, u->buffer_bytes, &u->slab->slice, err));
    for (size_t at = 0; at < u->parcel_count; at++) {
        const parcel *p = &u->parcels[at];
        pm_vk_constant *constant = p->need->constant;
        int buffer = p->need->binding.buffer;
        if (is_image(p->need)) {
            PM_TRY(pm_vk_image_init(&constant->image, u->device,
                                    u->context->program->buffers[buffer].storage,
                                    u->context->images[buffer], err));
            constant->place = constant->image.place;
        } else {
            constant->place = pm_vk_place_in(u->slab->slice, p->stored_at, p->bytes);
        }
    }
    return PUMICE_OK;
}

static pumice_status pack_parcels(upload *u, const pm_vk_slice *into, pumice_error *err)
{
    u->packed = into->mapped;
    PM_TRY(pm_vk_run_tasks(u->workers, u->meanwhile, (pm_vk_tasks){pack_parcel, u, u->parcel_count},
                           err));
    return pm_vk_flush(u->device, into, u->slab->bytes, err);
}

static pumice_status pack_and_copy(upload *u, pumice_error *err)
{
    if (!u->staging || u->staging->size < u->slab->bytes) {
        pm_vk_free(u->device, u->staging);
        u->staging = NULL;
        PM_TRY(pm_vk_allocate(u->device, PM_VK_HOST_CACHED, u->slab->bytes, &u->staging, err));
    }
    PM_TRY(pack_parcels(u, u->staging, err));
    return pm_vk_execute(u->commands, record_copies, u, err);
}

static pumice_status send_slab(upload *u, pumice_error *err)
{
    pm_vk_slab *slab = u->slab;
    bool mapped = !u->context->specialise && slab->bytes == u->buffer_bytes &&
                  slab->bytes <= MAPPED_SLAB_BYTES;
    PM_TRY(place_parcels(u, mapped ? PM_VK_DEVICE_MAPPED : PM_VK_ON_DEVICE, err));
    PM_TRY(mapped ? pack_parcels(u, slab->slice, err) : pack_and_copy(u, err));

    slab->next = u->constants->slabs;
    u->constants->slabs = slab;
    u->constants->unheld_slabs++;
    u->slab = NULL;
    u->meanwhile.count = u->parcel_count = u->buffer_bytes = 0;
    return PUMICE_OK;
}

static pumice_status add_parcel(upload *u, pm_vk_constant_need *need, pm_key key, pumice_error *err)
{
    uint64_t bytes = pm_vk_constant_bytes(u->context, need->kernel, &need->binding);
    if (u->slab && u->slab->bytes + bytes > SLAB_BYTES)
        PM_TRY(send_slab(u, err));
    if (!u->slab) {
        u->slab = pm_allocate(&u->device->allocator, sizeof *u->slab);
        if (!u->slab)
            return pm_out_of_memory(err);
        *u->slab = (pm_vk_slab){u->constants, .arena = pm_arena_make(&u->device->allocator)};
    }

    pm_vk_slab *slab = u->slab;
    need->constant = PM_NEW(&slab->arena, pm_vk_constant, 1);
    if (!need->constant || !pm_table_put(&u->constants->by_key, key, need->constant))
        return pm_out_of_memory(err);
    *need->constant = (pm_vk_constant){.key = key, .slab = slab, .next = slab->constants};
    slab->constants = need->constant;

    u->parcels[u->parcel_count++] = (parcel){need, bytes, slab->bytes, u->buffer_bytes};
    slab->bytes += pm_vk_align(bytes);
    u->buffer_bytes += is_image(need) ? 0 : pm_vk_align(bytes);
    return PUMICE_OK;
}

static pumice_status load(upload *u, pm_vk_constant_need *needs, size_t count, pumice_error *err)
{
    for (size_t at = 0; at < count; at++) {
        pm_vk_constant_need *need = &needs[at];
        pm_key key = key_of(u->context, need);
        need->constant = pm_table_get(&u->constants->by_key, key);
        if (!need->constant)
            PM_TRY(add_parcel(u, need, key, err));
    }
    if (u->slab)
        return send_slab(u, err);
    return pm_vk_run_tasks(u->workers, u->meanwhile, (pm_vk_tasks){0}, err);
}

pumice_status pm_vk_load_constants(pm_vk_constants *constants, pm_vk_commands *commands,
                                   const pm_vk_context *context, pm_vk_constant_need *needs,
                                   size_t count, pm_vk_workers *workers, pm_vk_tasks meanwhile,
                                   pumice_error *err)
{
    pm_vk_device *device = constants->device;
    pm_arena scratch = pm_arena_make(&device->allocator);
    upload u = {constants, commands, device, context, workers, meanwhile};
    u.parcels = PM_NEW(&scratch, parcel, count);
    pumice_status status = u.parcels ? load(&u, needs, count, err) : pm_out_of_memory(err);
    if (u.slab)
        free_slab(constants, u.slab);
    pm_vk_free(device, u.staging);
    pm_arena_release(&scratch);
    return status;
}

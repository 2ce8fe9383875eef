#include "cpu/workspace.h"

#include <stdalign.h>

#include "base/error.h"
#include "base/platform.h"
#include "passes/constants.h"

enum {
    // From this many bytes, as for embeddings, sparing a copy matters more than alignment.
    LARGE_TABLE = 1 << 20,
};

typedef struct pm_cpu_constant {
    pm_key key;
    size_t holders;
    alignas(64) char data[];
} pm_cpu_constant;

static pumice_status make_constant(pm_cpu_workspace *workspace, pm_key key, size_t bytes,
                                   pm_constant_maker *make, const void *context,
                                   pm_cpu_constant **out, pumice_error *err)
{
    pm_cpu_constant *made = NULL;
    if (bytes < SIZE_MAX / 2)
        made = pm_allocate(&workspace->allocator, sizeof(*made) + bytes);
    if (!made)
        return pm_out_of_memory(err);
    pm_prefer_huge_pages(made->data, bytes);
    made->key = key;
    made->holders = 0;

    pm_arena scratch = pm_arena_make(&workspace->allocator);
    pumice_status status = make(context, &scratch, made->data, err);
    pm_arena_release(&scratch);
    if (status == PUMICE_OK && !pm_table_put(&workspace->constants->by_key, key, made))
        status = pm_out_of_memory(err);
    if (status == PUMICE_OK)
        *out = made;
    else
        pm_release(&workspace->allocator, made);
    return status;
}

pumice_status pm_hold_constant(pm_holdings *holdings, pm_key key, size_t bytes,
                               pm_constant_maker *make, const void *context, void **memory,
                               pumice_error *err)
{
    // Room comes first, so that a new constant is sure to have a holder.
    if (!pm_arena_reserve(holdings->arena, &holdings->held.items, holdings->held.count,
                          &holdings->held.capacity, sizeof(holdings->held.items[0])))
        return pm_out_of_memory(err);
    pm_cpu_workspace *workspace = holdings->workspace;
    pm_mutex_lock(&workspace->constants->lock);
    pm_cpu_constant *constant = pm_table_get(&workspace->constants->by_key, key);
    pumice_status status =
        constant ? PUMICE_OK : make_constant(workspace, key, bytes, make, context, &constant, err);
    if (constant)
        constant->holders++;
    pm_mutex_unlock(&workspace->constants->lock);
    if (!constant)
        return status;
    holdings->held.items[holdings->held.count++] = constant;
    *memory = constant->data;
    return PUMICE_OK;
}

static pumice_status fill_buffer(const void *buffer, pm_arena *scratch, void *memory,
                                 pumice_error *err)
{
    return pm_constant_fill(scratch, buffer, memory, err);
}

void *pm_buffer_in_place(const pm_buffer *buffer)
{
    pm_value value = buffer->value;
    bool same = value->kind == PM_CONSTANT && value->type == buffer->storage && !buffer->packing;
    return same ? (void *)value->data : NULL;
}

void pm_release_source(const pm_holdings *holdings, const pm_buffer *buffer)
{
    const pm_compile_options *options = holdings->options;
    pm_value value = buffer->value;
    while (value->source_count > 0)
        value = value->sources[0];
    if (value->kind == PM_CONSTANT && value->lasting && options->release_weights)
        options->release_weights(options->model, value->data,
                                 pm_type_bytes(value->type, pm_shape_count(&value->shape)));
}

pumice_status pm_hold_buffer(pm_holdings *holdings, const pm_buffer *buffer, void **memory,
                             pumice_error *err)
{
    size_t bytes = pm_type_bytes(buffer->storage, buffer->count);
    *memory = buffer->value->lasting && bytes >= LARGE_TABLE ? pm_buffer_in_place(buffer) : NULL;
    if (*memory)
        return PUMICE_OK;
    return pm_hold_constant(holdings, buffer->key, bytes, fill_buffer, buffer, memory, err);
}

void pm_holdings_release(pm_holdings *holdings)
{
    pm_cpu_workspace *workspace = holdings->workspace;
    for (size_t i = 0; i < holdings->held.count; i++) {
        pm_cpu_constant *constant = holdings->held.items[i];
        pm_mutex_lock(&workspace->constants->lock);
        if (--constant->holders == 0) {
            pm_table_remove(&workspace->constants->by_key, constant->key);
            pm_release(&workspace->allocator, constant);
        }
        pm_mutex_unlock(&workspace->constants->lock);
    }
    holdings->held.count = 0;
}

pumice_status pm_workspace_reserve(pm_cpu_workspace *workspace, size_t bytes, pumice_error *err)
{
    if (workspace->memory && bytes <= workspace->memory_bytes)
        return PUMICE_OK;
    // Huge pages spare the address translations of strided reads, and fill caches evenly.
    size_t page = bytes >= PM_HUGE_PAGE / 2 ? PM_HUGE_PAGE : 1;
    bytes = (bytes + page - 1) / page * page;
    char *allocation = pm_allocate(&workspace->allocator, bytes + page);
    if (!allocation)
        return pm_out_of_memory(err);
    pm_release(&workspace->allocator, workspace->allocation);
    workspace->allocation = allocation;
    workspace->memory = allocation + -(uintptr_t)allocation % page;
    workspace->memory_bytes = bytes;
    pm_prefer_huge_pages(workspace->memory, bytes);
    return PUMICE_OK;
}

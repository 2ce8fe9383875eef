// One run of an executable: inputs in, one submission, outputs out.
#include <string.h>

#include "base/integers.h"
#include "vulkan/device/resident.h"
#include "vulkan/execution/submissions.h"

enum {
    COPY_PIECE = 64 << 10,
};

typedef struct copy {
    char *to;
    const char *from;
    size_t bytes;
} copy;

static void copy_piece(void *context, size_t index, size_t worker)
{
    (void)worker;
    const copy *c = context;
    size_t at = index * COPY_PIECE;
    memcpy(c->to + at, c->from + at, (size_t)pm_min((int64_t)(c->bytes - at), COPY_PIECE));
}

static void copy_bytes(const pm_vk_device *device, void *to, const void *from, size_t bytes,
                       bool parallel)
{
    if (to == from) // a pinned tensor is its own staging memory
        return;
    if (!parallel)
        memcpy(to, from, bytes);
    else
        pm_parallel_for(device->options.pool, (size_t)pm_ceil_div((int64_t)bytes, COPY_PIECE),
                        copy_piece, &(copy){to, from, bytes});
}

static pumice_status take_output(const pm_executable *e, int p, const pm_port *output,
                                 pumice_error *err)
{
    const pm_vk_device *device = e->workspace->device;
    const pm_vk_port *port = &e->ports[p];
    const pm_buffer *buffer = &e->program->buffers[p];
    const char *stored = port->staging->mapped;
    PM_TRY(pm_vk_invalidate(device, port->staging, port->bytes, err));
    if (output->resident)
        return pm_vk_resident_write(output->resident, buffer->type, stored, buffer->storage,
                                    buffer->count, err);
    if (buffer->storage == buffer->type)
        copy_bytes(device, output->host, stored, port->bytes, port->bytes >= PM_VK_PARALLEL_BYTES);
    else
        pm_convert(output->host, buffer->type, stored, buffer->storage, buffer->count);
    return PUMICE_OK;
}

pumice_status pm_vk_run(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                        pumice_error *err)
{
    pm_executable *e = executable;
    const pm_program *program = e->program;
    pm_vk_device *device = e->workspace->device;
    PM_TRY(pm_vk_check_alive(device, err));
    if (e->submission_count == 0)
        return PUMICE_OK;
    PM_TRY(pm_vk_bind(e, inputs, outputs, err));
    pm_vk_note_run(e);

    for (int p = 0; p < program->input_count; p++) {
        const pm_vk_port *port = &e->ports[p];
        if (port->staging) {
            copy_bytes(device, port->staging->mapped, inputs[p].host, port->bytes,
                       e->route.parallel);
            PM_TRY(pm_vk_flush(device, port->staging, port->bytes, err));
        }
    }
    // Or what the host once wrote to a pinned output could leave its cache later, over the result.
    for (int i = 0; i < program->output_count; i++) {
        const pm_vk_port *port = &e->ports[program->input_count + i];
        if (port->staging && port->resident)
            PM_TRY(pm_vk_flush(device, port->staging, port->bytes, err));
    }
    PM_TRY(pm_vk_record_and_submit(e, err));
    for (int i = 0; i < program->output_count; i++)
        if (e->ports[program->input_count + i].staging)
            PM_TRY(take_output(e, program->input_count + i, &outputs[i], err));
    return PUMICE_OK;
}

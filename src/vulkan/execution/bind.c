// Gives an executable's ports and temporaries their memory, and records its submissions.
#include <math.h>

#include "vulkan/device/resident.h"
#include "vulkan/execution/submissions.h"

enum {
    // Across a bus, a kernel writes an output this small sooner than a copy after it would.
    SMALL_OUTPUT_BYTES = 32 << 10,
    // A map may read each element of an input this often across a bus. Padding adds some reads.
    MOST_READS_IN_PLACE = 3,
};

static int port_count(const pm_program *program)
{
    return program->input_count + program->output_count;
}

static bool is_input(const pm_program *program, int port)
{
    return port < program->input_count;
}

// Counts the elements that kernels read from each port; infinity unless they all are maps.
static void count_reads(const pm_program *program, double *reads)
{
    for (int k = 0; k < program->kernel_count; k++) {
        const pm_kernel *kernel = &program->kernels[k];
        if (kernel->kind == PM_KERNEL_SCATTER && kernel->store.buffer < port_count(program))
            reads[kernel->store.buffer] = INFINITY;
        const pm_access *loads[PM_MAX_LOADS];
        for (int i = pm_list_loads(kernel, loads); i-- > 0;)
            if (loads[i]->buffer < port_count(program))
                reads[loads[i]->buffer] += kernel->kind == PM_KERNEL_MAP
                                               ? (double)pm_role_size(kernel, PM_LOOP_OUTER)
                                               : INFINITY;
    }
}

pumice_status pm_vk_plan_ports(pm_executable *executable, pumice_error *err)
{
    pm_executable *e = executable;
    const pm_program *program = e->program;
    double *reads = PM_NEW(&e->arena, double, port_count(program));
    if (!reads)
        return pm_out_of_memory(err);
    count_reads(program, reads);

    for (int p = 0; p < port_count(program); p++) {
        const pm_buffer *buffer = &program->buffers[p];
        pm_vk_port *port = &e->ports[p];
        if (is_input(program, p) && reads[p] == 0)
            continue;
        port->bytes = pm_type_bytes(buffer->storage, buffer->count);
        port->light =
            reads[p] <= (is_input(program, p) ? MOST_READS_IN_PLACE * (double)buffer->count : 0);
        *(is_input(program, p) ? &e->input_bytes : &e->output_bytes) += port->bytes;
    }
    return PUMICE_OK;
}

static pm_vk_memory_kind staging_kind(const pm_executable *e, int p)
{
    if (!is_input(e->program, p))
        return PM_VK_HOST_CACHED;
    bool tiny =
        e->ports[p].bytes <= PM_VK_TINY_INPUT_BYTES && !e->workspace->device->options.testing.clamp;
    return tiny ? PM_VK_DEVICE_MAPPED : e->route.memory;
}

static bool needs_copy(const pm_executable *e, int p, pm_vk_memory_kind staging)
{
    const pm_vk_port *port = &e->ports[p];
    if (!is_input(e->program, p))
        return !port->light || (port->bytes > SMALL_OUTPUT_BYTES && !e->workspace->device->unified);
    return staging != PM_VK_DEVICE_MAPPED && (!port->light || e->route.always_copy);
}

// The resident or pinned memory that a run can use as it is, or NULL. One that is narrower than its
// buffer's storage goes through the host.
static const pm_resident *usable_resident(const pm_executable *e, int p, const pm_port *inputs,
                                          const pm_port *outputs)
{
    const pm_program *program = e->program;
    if (!e->ports[p].bytes || program->buffers[p].storage != program->buffers[p].type)
        return NULL;
    const pm_port *given = is_input(program, p) ? &inputs[p] : &outputs[p - program->input_count];
    bool ours = given->pinned && given->pinned->device == e->workspace->device;
    return ours ? given->pinned : given->resident;
}

static pumice_status place_port(pm_executable *e, int p, const pm_resident *resident,
                                pumice_error *err)
{
    pm_vk_port *port = &e->ports[p];
    port->resident = resident ? resident->serial : 0;
    port->staging = NULL;
    port->copied = false;
    if (!port->bytes)
        return PUMICE_OK;

    const pm_vk_slice *slice = resident ? resident->slice : NULL;
    pm_vk_memory_kind kind = resident ? PM_VK_HOST_CACHED : staging_kind(e, p);
    if (!slice)
        PM_TRY(pm_vk_area(e->workspace, kind, (size_t)p, port->bytes, &slice, err));
    port->staging = slice->mapped ? slice : NULL;
    port->copied = port->staging && needs_copy(e, p, kind);
    if (port->copied)
        PM_TRY(pm_vk_area(e->workspace, PM_VK_ON_DEVICE, (size_t)e->plan.chunk_count + (size_t)p,
                          port->bytes, &slice, err));
    if (slice->size < port->bytes)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "a tensor on the device is smaller than the %zu bytes that the run needs",
                       port->bytes);
    e->places[p] = pm_vk_place_in(slice, 0, port->bytes);
    return PUMICE_OK;
}

static pumice_status place_temporaries(pm_executable *e, pumice_error *err)
{
    const pm_program *program = e->program;
    for (int k = 0; k < program->kernel_count; k++) {
        int b = program->kernels[k].store.buffer;
        const pm_buffer *buffer = &program->buffers[b];
        const pm_vk_home *home = &e->homes[b];
        if (home->image) {
            e->places[b] = home->image->image.place;
        } else if (buffer->kind == PM_BUFFER_TEMPORARY) {
            const pm_vk_slice *chunk;
            PM_TRY(pm_vk_area(e->workspace, PM_VK_ON_DEVICE, (size_t)home->chunk,
                              e->plan.chunk_bytes[home->chunk], &chunk, err));
            e->places[b] =
                pm_vk_place_in(chunk, home->offset, pm_type_bytes(buffer->storage, buffer->count));
        }
    }
    return PUMICE_OK;
}

pumice_status pm_vk_reserve_memory(pm_executable *executable, pumice_error *err)
{
    PM_TRY(pm_vk_equip(executable, err));
    PM_TRY(place_temporaries(executable, err));
    if (executable->input_bytes + executable->output_bytes > PM_VK_EAGER_PORT_BYTES)
        return PUMICE_OK;
    for (int p = 0; p < port_count(executable->program); p++)
        PM_TRY(place_port(executable, p, NULL, err));
    return PUMICE_OK;
}

typedef struct recording {
    const pm_executable *executable;
    const pm_vk_device *device;
    uint32_t submission;
    int barriers; // between stages, so far
} recording;

static void record_poison(const recording *r, VkCommandBuffer buffer)
{
    const pm_executable *e = r->executable;
    for (int b = e->program->input_count; b < e->program->buffer_count; b++) {
        if (e->homes[b].image)
            pm_vk_image_fill(r->device, buffer, &e->homes[b].image->image, NAN);
        else if (e->places[b].range.buffer)
            pm_vk_fill(r->device, buffer, e->places[b], UINT32_MAX);
        else
            continue;
        // Temporaries overlap, so even these follow each other.
        pm_vk_barrier(r->device, buffer, PM_VK_COPIES, PM_VK_COPIES | PM_VK_KERNELS);
    }
}

static void record_inputs(const recording *r, VkCommandBuffer buffer)
{
    const pm_executable *e = r->executable;
    bool any = false;
    for (int p = 0; p < e->program->input_count; p++) {
        if (e->ports[p].copied) {
            pm_vk_copy(r->device, buffer, e->places[p],
                       pm_vk_place_in(e->ports[p].staging, 0, e->ports[p].bytes));
            any = true;
        }
    }
    if (any)
        pm_vk_barrier(r->device, buffer, PM_VK_COPIES, PM_VK_KERNELS);
}

static void record_outputs(const recording *r, VkCommandBuffer buffer)
{
    const pm_executable *e = r->executable;
    VkPipelineStageFlags writers = 0;
    for (int p = e->program->input_count; p < port_count(e->program); p++) {
        if (e->ports[p].copied) {
            if (!(writers & PM_VK_COPIES))
                pm_vk_barrier(r->device, buffer, PM_VK_KERNELS, PM_VK_COPIES);
            pm_vk_copy(r->device, buffer, pm_vk_place_in(e->ports[p].staging, 0, e->ports[p].bytes),
                       e->places[p]);
            writers |= PM_VK_COPIES;
        } else if (e->ports[p].staging) {
            writers |= PM_VK_KERNELS;
        }
    }
    if (writers)
        pm_vk_barrier(r->device, buffer, writers, PM_VK_HOST);
}

// A barrier reaches back into earlier submissions.
static void record_submission(void *context, VkCommandBuffer buffer)
{
    recording *r = context;
    const pm_executable *e = r->executable;
    const pm_vk_testing *testing = &r->device->options.testing;
    if (r->submission == 0 && testing->poison)
        record_poison(r, buffer);
    if (r->submission == 0)
        record_inputs(r, buffer);

    const pm_kernel *kernels = e->program->kernels;
    for (size_t i = e->starts.items[r->submission]; i < e->starts.items[r->submission + 1]; i++) {
        int k = e->pieces.items[i].kernel;
        uint32_t part = e->pieces.items[i].part;
        bool new_stage = k > 0 && part == 0 && kernels[k].stage != kernels[k - 1].stage;
        // A kernel's parts are independent, and so are a stage's kernels, even those that fill one
        // buffer. Across a split validation cannot tell, and beside a split a barrier is free.
        bool split = part > 0 || (i > 0 && i == e->starts.items[r->submission]);
        if (new_stage ? ++r->barriers != testing->drop_barrier : split)
            pm_vk_barrier(r->device, buffer, PM_VK_KERNELS, PM_VK_KERNELS);
        pm_vk_record_dispatch(r->device, buffer, &e->dispatches[k], part);
    }
    if (r->submission + 1 == e->submission_count)
        record_outputs(r, buffer);
}

static bool is_bound(const pm_executable *e, const pm_port *inputs, const pm_port *outputs)
{
    if (!e->recorded || e->moves != e->workspace->moves)
        return false;
    for (int p = 0; p < port_count(e->program); p++) {
        const pm_resident *resident = usable_resident(e, p, inputs, outputs);
        if (e->ports[p].resident != (resident ? resident->serial : 0))
            return false;
    }
    return true;
}

pumice_status pm_vk_bind(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                         pumice_error *err)
{
    pm_executable *e = executable;
    if (is_bound(e, inputs, outputs))
        return PUMICE_OK;
    // What is recorded is good for other residents, which may come again.
    if (e->recorded && e->moves == e->workspace->moves) {
        pm_vk_swap_recordings(e);
        if (is_bound(e, inputs, outputs))
            return PUMICE_OK;
    }
    e->recorded = false;
    PM_TRY(pm_vk_equip(e, err));
    PM_TRY(place_temporaries(e, err));
    for (int p = 0; p < port_count(e->program); p++)
        PM_TRY(place_port(e, p, usable_resident(e, p, inputs, outputs), err));
    return PUMICE_OK;
}

static pumice_status record(void *context, uint32_t index, pumice_error *err)
{
    recording *r = context;
    const pm_executable *e = r->executable;
    for (size_t i = e->starts.items[index]; i < e->starts.items[index + 1]; i++) {
        int k = e->pieces.items[i].kernel;
        if (e->pieces.items[i].part == 0)
            pm_vk_write_set(r->device, &e->dispatches[k], e->launches[k].places);
    }
    r->submission = index;
    return pm_vk_record(r->device, e->submissions[index], record_submission, r, err);
}

pumice_status pm_vk_record_and_submit(pm_executable *executable, pumice_error *err)
{
    pm_executable *e = executable;
    recording r = {e, e->workspace->device};
    PM_TRY(pm_vk_submit_prepared(&e->workspace->commands, e->submissions, e->submission_count,
                                 e->recorded ? NULL : record, &r, err));
    e->recorded = true;
    e->moves = e->workspace->moves;
    return PUMICE_OK;
}

// Layout and storage. A temporary keeps its axes in order but for one, which moves to the end: the
// depth of the product that reads it, or else the axis that its producer has contiguous. For a
// convolutional network that is channels-last throughout.
#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "passes/coordinates.h"

enum {
    SHORTEST_VECTOR = 4,
};

pumice_type pm_storage_type(const pm_target *target, pumice_type type, pm_buffer_kind kind)
{
    size_t bits = pumice_type_bits(type);
    bool output = kind == PM_BUFFER_OUTPUT;
    if (kind == PM_BUFFER_INPUT || bits >= 32 || (output && target->small_stores))
        return type;
    if (pm_type_is_float(type))
        return output && type == PUMICE_FLOAT16 && target->narrow_floats ? type : PUMICE_FLOAT32;
    if (!target->small_stores)
        return pm_type_is_signed(type) ? PUMICE_INT32 : PUMICE_UINT32;
    return bits >= 8 ? type : pm_type_is_signed(type) ? PUMICE_INT8 : PUMICE_UINT8;
}

// The axis along which loop `l` takes single steps, or -1.
static int axis_of(const pm_place *place, const pm_shape *shape, int l)
{
    for (int d = shape->rank - 1; l >= 0 && !place->flat && d >= 0; d--)
        if (place->at[d].stride[l] == 1 && shape->dims[d] > 1)
            return d;
    return -1;
}

static bool is_temporary(const pm_work *work, int buffer)
{
    return buffer >= 0 && work->buffers.items[buffer].kind == PM_BUFFER_TEMPORARY;
}

// The N loop to make contiguous: the last, unless that is too short for a vector, as the phases of
// a transposed convolution are.
static int column_loop(const pm_kernel *kernel)
{
    int last = pm_last_loop(kernel, PM_LOOP_N), best = last;
    for (int l = 0; l < last && kernel->loops[last].size < SHORTEST_VECTOR; l++)
        if (kernel->loops[l].role == PM_LOOP_N && kernel->loops[l].size > kernel->loops[best].size)
            best = l;
    return best;
}

// A second operand can be read along its depth or its columns. An input whose own order is neither,
// as a convolution's weights are, is being copied for just that reason.
static int axis_for_input(const pm_kernel *kernel, const pm_draft_step *load)
{
    const pm_shape *shape = &load->value->shape;
    int columns = axis_of(&load->place, shape, column_loop(kernel));
    int depth = axis_of(&load->place, shape, pm_last_loop(kernel, PM_LOOP_INNER));
    return load->value->kind == PM_INPUT && depth != pm_last_axis(shape) ? columns : -1;
}

// Notes what a product or a window wants of the buffers around it.
static void state_preferences(pm_work *work, const pm_draft *draft)
{
    const pm_kernel *kernel = &draft->kernel;
    bool product = kernel->kind == PM_KERNEL_CONTRACT;
    if (!product && !draft->windowed)
        return;
    work->facts[draft->stored->id].beside_product = true;

    bool operand[PM_MAX_STEPS] = {false}, first[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, kernel->anchor, -1, operand);
    pm_mark_needed(kernel, kernel->steps[kernel->anchor].args[0], -1, first);
    for (int s = 0; s < kernel->anchor; s++) {
        const pm_draft_step *load = draft->sources[s];
        if (!operand[s] || kernel->steps[s].kind != PM_STEP_LOAD ||
            !is_temporary(work, load->buffer))
            continue;
        pm_facts *facts = &work->facts[load->value->id];
        facts->beside_product = true;
        facts->exact |= draft->keep_fp32;
        if (product && first[s] && facts->inner_axis < 0)
            facts->inner_axis =
                axis_of(&load->place, &load->value->shape, pm_last_loop(kernel, PM_LOOP_INNER));
        else if (product && facts->inner_axis < 0)
            facts->inner_axis = axis_for_input(kernel, load);
    }
}

// Strides by axis. Inputs, outputs and constants are row-major.
static void find_strides(const pm_work *work, pm_value value, int buffer, int64_t *strides)
{
    const pm_shape *shape = &value->shape;
    int inner = is_temporary(work, buffer) ? work->facts[value->id].inner_axis : -1;
    if (inner < 0) {
        pm_shape_strides(shape, strides);
        return;
    }
    int64_t stride = work->buffers.items[buffer].row_pitch;
    for (int d = shape->rank - 1; d >= 0; d--) {
        strides[d] = d == inner ? 1 : stride;
        stride *= d == inner ? 1 : shape->dims[d];
    }
}

static void set_address(const pm_work *work, pm_value value, const pm_place *place,
                        pm_access *access)
{
    if (place->flat) {
        access->at = place->at[0];
        return;
    }
    int64_t strides[PM_MAX_RANK];
    find_strides(work, value, access->buffer, strides);
    for (int d = 0; d < value->shape.rank; d++)
        pm_linear_add(&access->at, &place->at[d], strides[d]);
    access->index_count = place->index_count;
    for (int k = 0; k < place->index_count; k++) {
        access->index_stride[k] = strides[place->index_axis[k]];
        access->index_limit[k] = value->shape.dims[place->index_axis[k]];
    }
}

// The stored axis that the kernel can most easily write contiguously, or -1.
static int natural_axis(const pm_draft *draft)
{
    const pm_kernel *kernel = &draft->kernel;
    const pm_shape *shape = &draft->stored->shape;
    if (kernel->kind == PM_KERNEL_CONTRACT)
        return axis_of(&draft->store, shape, column_loop(kernel));
    const pm_access *main = pm_main_load(kernel, kernel->result);
    for (int l = kernel->loop_count - 1; main && l >= 0; l--)
        if (main->at.stride[l] == 1 && axis_of(&draft->store, shape, l) >= 0)
            return axis_of(&draft->store, shape, l);
    return -1;
}

static int64_t padded_length(int64_t length, int vector_length)
{
    int64_t multiple = vector_length;
    while (multiple > 4 && multiple / 2 >= length)
        multiple /= 2;
    return pm_round_up(length, multiple);
}

static void settle_temporary(pm_work *work, const pm_draft *writer)
{
    pm_value value = writer->stored;
    pm_facts *facts = &work->facts[value->id];
    pm_buffer *buffer = &work->buffers.items[facts->buffer];
    if (facts->inner_axis < 0)
        facts->inner_axis = natural_axis(writer);
    if (facts->row_major)
        facts->inner_axis = -1;

    buffer->row_length =
        facts->inner_axis < 0 ? facts->count : value->shape.dims[facts->inner_axis];
    buffer->row_pitch = facts->inner_axis >= 0 && facts->beside_product
                            ? padded_length(buffer->row_length, work->target->vector_length)
                            : buffer->row_length;
    buffer->count = facts->count / buffer->row_length * buffer->row_pitch;
    buffer->storage = pm_storage_type(work->target, value->type, PM_BUFFER_TEMPORARY);
    if (buffer->storage == PUMICE_FLOAT32 && work->target->narrow_floats && facts->beside_product &&
        !facts->exact && !value->keep_fp32)
        buffer->storage = PUMICE_FLOAT16;
    buffer->value = NULL;
}

pumice_status pm_lay_out(pm_work *work)
{
    for (size_t i = work->drafts.count; i-- > 0;)
        state_preferences(work, work->drafts.items[i]);

    // Producers first, so that a kernel's loads are settled before its store.
    for (size_t i = work->drafts.count; i-- > 0;) {
        pm_draft *draft = work->drafts.items[i];
        pm_kernel *kernel = &draft->kernel;
        for (int s = 0; s < kernel->step_count; s++) {
            if (kernel->steps[s].kind != PM_STEP_LOAD)
                continue;
            const pm_draft_step *load = draft->sources[s];
            set_address(work, load->value, &load->place, draft->accesses[s]);
            memcpy(draft->accesses[s]->index, kernel->steps[s].args, sizeof kernel->steps[s].args);
        }
        pm_find_dependences(draft);
        if (is_temporary(work, kernel->store.buffer) &&
            !work->buffers.items[kernel->store.buffer].count)
            settle_temporary(work, draft);
        set_address(work, draft->stored, &draft->store, &kernel->store);

        pm_order_loops(draft);
        PM_TRY(pm_pack_constants(work, draft));
        pm_merge_loops(draft);
    }
    return PUMICE_OK;
}

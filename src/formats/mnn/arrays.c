// Tensor arrays, as sequences (formats/mnn/operators.h). An operator takes the array twice: first
// as a handle, which is not read, and last as the "flow" that carries its latest state.
#include "formats/mnn/operators.h"

static int array_of(const pm_mnn_op *op)
{
    return op->in[op->in_count - 1];
}

void pm_mnn_array_create(pm_mnn_op *op)
{
    int array = PM_EMIT(op, "mnn.TensorArray", op->in[0]);
    for (size_t k = 0; k < op->out_count; k++)
        op->out[k] = array;
}

// The row's target, on the array and the inputs between the handle and it.
void pm_mnn_array_use(pm_mnn_op *op)
{
    op->in[0] = array_of(op);
    op->in_count--;
    pm_mnn_translate_plainly(op);
}

void pm_mnn_array_size(pm_mnn_op *op)
{
    int size = pm_mnn_cast(op, PM_EMIT(op, "SequenceLength", array_of(op)), PUMICE_INT32);
    op->out[0] = pm_mnn_reshape(op, size, &(pm_shape){1, {1}});
}

void pm_mnn_array_insert(pm_mnn_op *op)
{
    op->out[0] = PM_EMIT(op, "SequenceInsert", array_of(op), op->in[2], op->in[1]);
}

void pm_mnn_array_gather(pm_mnn_op *op)
{
    pm_mnn_set_int(op, "axis", 0);
    pm_mnn_set_int(op, "new_axis", 1);
    int rows = PM_EMIT(op, "ConcatFromSequence", array_of(op));
    op->out[0] = PM_EMIT(op, "Gather", rows, op->in[1]);
}

// The parts replace all that the array held.
void pm_mnn_array_split(pm_mnn_op *op)
{
    op->in++;
    op->in_count = 2;
    pm_mnn_translate_plainly(op);
}

// Operators that make, measure or move data (formats/mnn/operators.h).
#include "formats/mnn/operators.h"

void pm_mnn_identity(pm_mnn_op *op)
{
    for (size_t k = 0; k < op->out_count && k < op->in_count; k++) {
        op->out[k] = op->in[k];
        op->out_layouts[k] = op->in_layouts[k];
    }
}

void pm_mnn_constant(pm_mnn_op *op)
{
    op->out[0] = pm_mnn_blob(op, op->parameter);
    op->out_layouts[0] = pm_mnn_layout_of(op->r, pm_flat_byte(op->parameter, BLOB_LAYOUT, PM_NCHW));
}

void pm_mnn_convert_tensor(pm_mnn_op *op)
{
    enum {
        TO = 1
    };
    op->out_layouts[0] = pm_mnn_layout_of(op->r, pm_flat_byte(op->parameter, TO, PM_NCHW));
    op->out[0] = pm_mnn_relayout(op, op->in[0], op->in_layouts[0], op->out_layouts[0]);
}

void pm_mnn_fill(pm_mnn_op *op)
{
    op->out[0] = PM_EMIT(op, "mnn.BroadcastTo", op->in[1], op->in[0]);
    op->out_layouts[0] = op->in_layouts[1];
}

// The parameter's axis wins over the third input.
void pm_mnn_gather(pm_mnn_op *op)
{
    enum {
        AXIS = 0
    };
    int axis = op->parameter.at ? pm_mnn_integer(op, pm_flat_int(op->parameter, AXIS, 0))
                                : pm_mnn_input(op, 2);
    op->out[0] = PM_EMIT(op, "mnn.Gather", op->in[0], op->in[1], axis);
}

// The number of elements of what the row's target gives.
void pm_mnn_measure(pm_mnn_op *op)
{
    int measured = PM_EMIT(op, op->row->target, op->in[0]);
    op->out[0] = pm_mnn_cast(op, PM_EMIT(op, "Size", measured), PUMICE_INT32);
}

void pm_mnn_shape_of(pm_mnn_op *op)
{
    enum {
        HAS_START = 0,
        START = 1,
        HAS_END = 2,
        END = 3
    };
    int x = op->in[0];
    op->out_layouts[0] =
        pm_mnn_layout_of(op->r, pm_flat_byte(op->table, OP_DEFAULT_LAYOUT, PM_NHWC));
    if (op->in_layouts[0] == PM_NC4HW4)
        x = pm_mnn_relayout(op, x, PM_NC4HW4, op->out_layouts[0]);
    if (pm_flat_byte(op->parameter, HAS_START, 0))
        pm_mnn_set_int(op, "start", pm_flat_int(op->parameter, START, 0));
    if (pm_flat_byte(op->parameter, HAS_END, 0))
        pm_mnn_set_int(op, "end", pm_flat_int(op->parameter, END, 0));
    op->out[0] = pm_mnn_cast(op, PM_EMIT(op, "Shape", x), PUMICE_INT32);
}

// A TensorFlow model reshapes a packed tensor in channels-last order, but lists `dims` with the
// channels second.
void pm_mnn_reshape_to(pm_mnn_op *op)
{
    enum {
        DIMS = 0,
        ORDER = 1
    };
    pm_mnn_layout layout = op->in_layouts[0], order = layout;
    if (layout == PM_NC4HW4 && pm_flat_byte(op->parameter, ORDER, PM_NCHW) == PM_NHWC)
        order = PM_NHWC;
    int x = pm_mnn_relayout(op, op->in[0], layout, order);

    int target = pm_mnn_input(op, 1);
    if (target == PM_NO_VALUE) {
        pm_shape s = pm_mnn_shape(pm_flat_list(op->parameter, DIMS, 4));
        if (order != layout && s.rank == 4)
            s = (pm_shape){4, {s.dims[0], s.dims[2], s.dims[3], s.dims[1]}};
        target = pm_mnn_integers(op, s.dims, (size_t)s.rank);
    } else if (op->in_layouts[1] == PM_NHWC) {
        pm_mnn_set_int(op, "allowzero", 1);
    }
    op->out[0] = pm_mnn_relayout(op, PM_EMIT(op, "Reshape", x, target), order, layout);
}

void pm_mnn_squeeze(pm_mnn_op *op)
{
    enum {
        AXES = 0
    };
    pm_flat_vector listed = pm_flat_list(op->parameter, AXES, 4);
    int axes = listed.count ? pm_mnn_vector(op, PUMICE_INT32, listed) : pm_mnn_input(op, 1);
    op->out[0] = PM_EMIT(op, op->row->target, op->in[0], axes);
}

void pm_mnn_strided_slice(pm_mnn_op *op)
{
    enum {
        FROM_TYPE = 7,
        FROM_ONNX = 1
    };
    if (pm_flat_int(op->parameter, FROM_TYPE, 0) == FROM_ONNX)
        op->out[0] = pm_mnn_emit(op, "Slice", op->in, op->in_count);
    else
        pm_mnn_translate_plainly(op);
}

void pm_mnn_depth_space(pm_mnn_op *op)
{
    enum {
        MODE = 1
    };
    pm_mnn_set_string(
        op, "mode", PM_CHOOSE(op, "the mode", pm_flat_byte(op->parameter, MODE, 0), "DCR", "CRD"));
    pm_mnn_translate_plainly(op);
}

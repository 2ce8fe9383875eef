// Operators that sample an image between its pixels (formats/mnn/operators.h).
#include "formats/mnn/operators.h"

// The attributes are those of ONNX's Resize, which the lowering hands them to. The older Resize
// is bilinear, and has none of these fields.
void pm_mnn_interp(pm_mnn_op *op)
{
    enum {
        METHOD = 4,
        ALIGN_CORNERS = 5,
        HALF_PIXELS = 6,
        TRANSFORM = 10
    };
    enum {
        FLOOR = 1,
        BILINEAR = 2,
        AS_CORNERS = 1,
        AS_HALF_PIXELS = 2,
        AS_ASYMMETRIC = 4
    };
    int method = pm_flat_int(op->parameter, METHOD, op->row->type == TYPE_RESIZE ? BILINEAR : 0);
    int transform = pm_flat_byte(op->parameter, TRANSFORM, 0);
    if (transform == 0)
        transform = pm_flat_byte(op->parameter, HALF_PIXELS, 0) && method != FLOOR ? AS_HALF_PIXELS
                    : pm_flat_byte(op->parameter, ALIGN_CORNERS, 0)                ? AS_CORNERS
                                                                                   : AS_ASYMMETRIC;
    pm_mnn_set_string(
        op, "mode",
        PM_CHOOSE(op, "the method", method, "", "nearest", "linear", "cubic", "nearest"));
    pm_mnn_set_string(op, "nearest_mode", method == FLOOR ? "floor" : "round_prefer_floor");
    pm_mnn_set_string(op, "coordinate_transformation_mode",
                      PM_CHOOSE(op, "the transformation", transform, "", "align_corners",
                                "half_pixel", "pytorch_half_pixel", "asymmetric",
                                "tf_half_pixel_for_nn"));
    pm_mnn_translate_plainly(op);
}

void pm_mnn_grid_sample(pm_mnn_op *op)
{
    if (pm_flat_byte(op->parameter, SAMPLING_BACKWARD, 0))
        pm_cannot_read(op->r, "its gradient is not supported");
    int mode = pm_flat_byte(op->parameter, SAMPLING_MODE, 0);
    int padding = pm_flat_byte(op->parameter, SAMPLING_PADDING, 0);
    pm_mnn_set_string(op, "mode", PM_CHOOSE(op, "the mode", mode, "linear", "nearest"));
    pm_mnn_set_string(op, "padding_mode",
                      PM_CHOOSE(op, "the padding", padding, "zeros", "border", "reflection"));
    pm_mnn_translate_plainly(op);
}

void pm_mnn_roi_align(pm_mnn_op *op)
{
    enum {
        SAMPLES = 3,
        ALIGNED = 4,
        POOL = 5
    };
    pm_mnn_set_int(op, "sampling_ratio", pm_max(pm_flat_int(op->parameter, SAMPLES, 0), 0));
    pm_mnn_set_string(op, "coordinate_transformation_mode",
                      pm_flat_byte(op->parameter, ALIGNED, 0) ? "half_pixel" : "output_half_pixel");
    pm_mnn_set_string(
        op, "mode", PM_CHOOSE(op, "the pool", pm_flat_byte(op->parameter, POOL, 1), "max", "avg"));
    pm_mnn_translate_plainly(op);
}

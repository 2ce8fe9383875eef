// Rendering (formats/mnn/operators.h). ops/render/mnn.c describes the nodes of the domain "mnn".
#include "formats/mnn/operators.h"

void pm_mnn_texture(pm_mnn_op *op)
{
    int mode = pm_flat_byte(op->parameter, SAMPLING_MODE, 0);
    int padding = pm_flat_byte(op->parameter, SAMPLING_PADDING, 0);
    pm_mnn_set_string(op, "filter", PM_CHOOSE(op, "the mode", mode, "linear", "nearest"));
    // MNN clamps for reflection. The last code is a cube, which its directions make known too.
    pm_mnn_set_string(op, "border",
                      PM_CHOOSE(op, "the padding", padding, "zero", "clamp", "clamp", "clamp"));
    // Further inputs of a sampling are mipmap levels, which MNN's converter keeps and MNN ignores.
    if (pm_flat_byte(op->parameter, SAMPLING_BACKWARD, 0))
        op->out[0] = pm_mnn_emit(op, "mnn.TextureGradient", op->in, op->in_count);
    else
        op->out[0] = PM_EMIT(op, "pumice.Texture", op->in[0], op->in[1]);
}

void pm_mnn_rasterise(pm_mnn_op *op)
{
    enum {
        TRIANGLES = 4,
        DEPTH_SORT = 6
    };
    pm_flat primitive = pm_mnn_find_attribute(op->parameter, "primitiveType");
    pm_flat index = pm_mnn_find_attribute(op->parameter, "index");
    int type = primitive.at ? pm_flat_int(primitive, ATTRIBUTE_INT, 0) : TRIANGLES;
    bool indexed = !index.at || pm_flat_byte(index, ATTRIBUTE_BOOL, 0);
    if (type != DEPTH_SORT && (type != TRIANGLES || !indexed))
        pm_cannot_read(
            op->r,
            "primitiveType %d%s is not supported; indexed triangles (4) and the depth sort (6) are",
            type, indexed ? "" : " without indices");
    pm_mnn_emit_many(op, type == DEPTH_SORT ? "mnn.DepthSort" : "mnn.RasterTriangles", op->in,
                     op->in_count, op->out, op->out_count);
}

// Any parameter makes it the gradient.
void pm_mnn_raster_diff(pm_mnn_op *op)
{
    const char *type = op->parameter.at ? "pumice.RasterDiffGrad" : "pumice.RasterDiff";
    pm_mnn_emit_many(op, type, op->in, op->in_count, op->out, op->out_count);
}

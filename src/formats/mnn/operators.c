#include "formats/mnn/operators.h"

#include <string.h>

#include "base/text.h"

#define INT(name, slot, fallback)                \
    {                                            \
        (name), (slot), PM_FIELD_INT, (fallback) \
    }
#define BYTE(name, slot, fallback)                \
    {                                             \
        (name), (slot), PM_FIELD_BYTE, (fallback) \
    }
#define FLOAT(name, slot, fallback)                \
    {                                              \
        (name), (slot), PM_FIELD_FLOAT, (fallback) \
    }
#define INTS(name, slot)                 \
    {                                    \
        (name), (slot), PM_FIELD_INTS, 0 \
    }

enum {
    TAG_EXTRA = 78,
    TAG_ARRAY = 89,
    TAG_LOOP = 92,
};

pm_flat pm_mnn_find_attribute(pm_flat extra, const char *key)
{
    pm_flat_vector attributes = pm_flat_list(extra, EXTRA_ATTRIBUTES, 4);
    for (size_t k = 0; k < attributes.count; k++) {
        pm_flat attribute = pm_flat_table_at(attributes, k);
        if (strcmp(pm_flat_string(attribute, ATTRIBUTE_KEY), key) == 0)
            return attribute;
    }
    return (pm_flat){extra.file};
}

// `type` is NULL when memory has run out.
static void emit_alike(pm_mnn_op *op, const char *type)
{
    if (pm_allocated(op->r, type))
        pm_mnn_emit_many(op, type, op->in, op->in_count, op->out, op->out_count);
}

static void translate_extra(pm_mnn_op *op)
{
    const char *type = pm_flat_string(op->parameter, EXTRA_TYPE);
    emit_alike(op, pm_arena_printf(op->r->arena, "mnn.Extra (%.100s)", type));
}

// A type with two rows takes the one whose parameter it has, or else the first.
// clang-format off
static const pm_mnn_row rows[] = {
    {2, "ArgMax", 2, 1, pm_mnn_arg_extreme, "ArgMax", {INT("axis", 2, 0)}},
    {7, "BinaryOp", 6, 2, pm_mnn_binary},
    {9, "Cast", 8, 1, pm_mnn_cast_to},
    {10, "Concat", 4, 1, pm_mnn_concat, "mnn.Concat", {INT("axis", 0, 0)}},
    {11, "Const", 7, 0, pm_mnn_constant},
    {12, "Convolution", 9, 1, pm_mnn_convolution, "mnn.Convolution", .spatial = true},
    {13, "ConvolutionDepthwise", 9, 1, pm_mnn_convolution, "mnn.Convolution", .spatial = true},
    {17, "Deconvolution", 9, 1, pm_mnn_convolution, "mnn.Deconvolution", .spatial = true},
    {18, "DeconvolutionDepthwise", 9, 1, pm_mnn_convolution, "mnn.Deconvolution", .spatial = true},
    {21, "Dropout", 0, 1, pm_mnn_identity},
    {22, "Eltwise", 14, 2, pm_mnn_eltwise},
    {23, "ELU", 81, 1, NULL, "Elu", {FLOAT("alpha", 0, 0)}},
    {24, "Unique", 0, 1, pm_mnn_unique},
    {26, "ExpandDims", 15, 1, NULL, "mnn.ExpandDims", {INT("axis", 2, 0)}},
    {27, "Fill", 0, 2, pm_mnn_fill},
    {28, "Flatten", 17, 1, NULL, "mnn.Flatten", {INT("axis", 0, 0), INT("end_axis", 1, 0)}},
    {29, "Im2Col", 9, 1, pm_mnn_columns, "mnn.Im2Col"},
    {30, "Gather", 4, 2, pm_mnn_gather},
    {31, "GatherV2", 4, 2, pm_mnn_gather},
    {34, "Input", 21},
    {35, "Interp", 22, 1, pm_mnn_interp, "mnn.Interp",
     {FLOAT("width_scale", 0, 0), FLOAT("height_scale", 1, 0), INT("width", 2, 0),
      INT("height", 3, 0)}, true},
    {37, "LRN", 23, 1, pm_mnn_lrn, "LRN",
     {INT("size", 1, 0), FLOAT("alpha", 2, 0), FLOAT("beta", 3, 0), FLOAT("bias", 4, 1)}, true},
    {38, "LSTM", 24, 1, NULL, "mnn.LSTM"},
    {39, "MatMul", 25, 2, NULL, "mnn.MatMul", {BYTE("transpose_a", 1, 0), BYTE("transpose_b", 2, 0)}},
    {42, "NonMaxSuppressionV2", 0, 3, NULL, "mnn.NonMaxSuppression"},
    {44, "Pack", 28, 1, NULL, "mnn.Pack", {INT("axis", 1, 0)}},
    {45, "Padding", 84, 2, NULL, "mnn.Padding", {BYTE("mode", 0, 0)}},
    {46, "Permute", 29, 1, NULL, "mnn.Transpose", {INTS("perm", 0)}},
    {47, "Pooling", 31, 1, pm_mnn_pooling, .spatial = true},
    {49, "PReLU", 32, 1, pm_mnn_prelu},
    {57, "RasterAndInterpolate", TAG_EXTRA, 2, pm_mnn_rasterise},
    {59, "Texture", 91, 2, pm_mnn_texture},
    {60, "RasterDiff", TAG_EXTRA, 1, pm_mnn_raster_diff},
    {65, "Range", 0, 3, NULL, "Range"},
    {66, "Rank", 0, 1, pm_mnn_measure, "Shape"},
    {68, "Reduction", 50, 1, pm_mnn_reduction},
    {69, "ReLU", 51, 1, pm_mnn_relu},
    {70, "ReLU6", 52, 1, pm_mnn_relu6},
    {73, "Reshape", 55, 1, pm_mnn_reshape_to},
    {74, "Resize", 56, 1, pm_mnn_interp, "mnn.Interp",
     {FLOAT("width_scale", 0, 0), FLOAT("height_scale", 1, 0)}, true},
    {75, "RNN", 24, 1, NULL, "mnn.RNN"},
    {77, "Scale", 58, 1, pm_mnn_scale},
    {78, "Selu", 59, 1, NULL, "Selu", {FLOAT("gamma", 0, 0), FLOAT("alpha", 1, 0)}},
    {80, "Shape", 101, 1, pm_mnn_shape_of},
    {81, "Sigmoid", 0, 1, NULL, "Sigmoid"},
    {82, "Size", 0, 1, pm_mnn_measure, "Identity"},
    {83, "Slice", 61, 1, NULL, "mnn.Slice",
     {INT("axis", 0, 0), INTS("points", 1), BYTE("source", 2, 0)}},
    {84, "SliceTf", 0, 3, NULL, "mnn.SliceTf"},
    {85, "Softmax", 4, 1, NULL, "Softmax", {INT("axis", 0, 0)}},
    {88, "Col2Im", 9, 2, pm_mnn_columns, "mnn.Col2Im"},
    {90, "Squeeze", 64, 1, pm_mnn_squeeze, "Squeeze"},
    {91, "StridedSlice", 65, 3, pm_mnn_strided_slice, "mnn.StridedSlice",
     {INT("begin_mask", 2, 0), INT("end_mask", 3, 0), INT("ellipsis_mask", 4, 0),
      INT("new_axis_mask", 5, 0), INT("shrink_axis_mask", 6, 0)}},
    {92, "CastLike", 0, 2, NULL, "CastLike"},
    {95, "TanH", 0, 1, NULL, "Tanh"},
    {98, "Tile", 0, 2, NULL, "Tile"},
    {99, "TopKV2", 68, 2, NULL, "mnn.TopKV2", {BYTE("largest", 2, 1)}},
    {100, "Transpose", 0, 2, NULL, "mnn.Transpose"},
    {101, "UnaryOp", 70, 1, pm_mnn_unary},
    {102, "Unpack", 4, 1, NULL, "mnn.Unpack", {INT("axis", 0, 0)}},
    {103, "Where", 0, 1, pm_mnn_where},
    {105, "RNNSequenceGRU", 72, 1, NULL, "mnn.GRU",
     {BYTE("bidirectional", 1, 0), BYTE("linear_before_reset", 2, 0), BYTE("all_outputs", 3, 0)}},
    {106, "BatchMatMul", 73, 2, NULL, "mnn.MatMul",
     {BYTE("transpose_a", 0, 0), BYTE("transpose_b", 1, 0)}},
    {107, "Unsqueeze", 64, 1, pm_mnn_squeeze, "Unsqueeze"},
    {109, "DepthToSpace", 75, 1, pm_mnn_depth_space, "DepthToSpace", {INT("blocksize", 0, 0)}, true},
    {110, "SpaceToDepth", 75, 1, pm_mnn_depth_space, "SpaceToDepth", {INT("blocksize", 0, 0)},
     true},
    {111, "ReverseSequence", 77, 2, NULL, "ReverseSequence",
     {INT("batch_axis", 0, 0), INT("time_axis", 1, 0)}},
    {112, "Pooling3D", 79, 1, pm_mnn_pooling_3d, .spatial = true},
    {115, "GatherND", 4, 2, NULL, "mnn.GatherND", {INT("batch_dims", 0, 0)}},
    {118, "ScatterNd", 6, 3, NULL, "mnn.ScatterNd", {INT("code", 0, 0)}},
    {118, "ScatterNd", 0, 3, NULL, "mnn.ScatterNd"},
    {119, "OneHot", 83, 4, NULL, "mnn.OneHot", {INT("axis", 1, -1)}},
    {120, "BroadcastTo", 4, 2, NULL, "mnn.BroadcastTo", {INT("at_front", 0, 0)}},
    {121, "Dilation2D", 9, 1, pm_mnn_dilation, "mnn.Dilation2D", .spatial = true},
    {128, "Raster", TAG_EXTRA, 0, pm_mnn_raster},
    {129, "ConvertTensor", 66, 1, pm_mnn_convert_tensor},
    {130, "ArgMin", 2, 1, pm_mnn_arg_extreme, "ArgMin", {INT("axis", 2, 0)}},
    {133, "TensorArray", TAG_ARRAY, 1, pm_mnn_array_create},
    {134, "TensorArraySize", TAG_ARRAY, 1, pm_mnn_array_size},
    {135, "TensorArrayRead", TAG_ARRAY, 3, pm_mnn_array_use, "SequenceAt"},
    {136, "TensorArrayWrite", TAG_ARRAY, 4, pm_mnn_array_use, "mnn.TensorArrayWrite"},
    {137, "TensorArrayGather", TAG_ARRAY, 3, pm_mnn_array_gather},
    {138, "TensorArrayScatter", TAG_ARRAY, 4, pm_mnn_array_use, "mnn.TensorArrayScatter"},
    {139, "TensorArraySplit", TAG_ARRAY, 4, pm_mnn_array_split, "mnn.TensorArraySplit",
     {INT("axis", 4, 0), BYTE("keepdims", 5, 1)}},
    {140, "TensorArrayConcat", TAG_ARRAY, 2, pm_mnn_array_use, "ConcatFromSequence",
     {INT("axis", 4, 0), BYTE("new_axis", 6, 0)}},
    {142, "Reverse", 0, 2, NULL, "mnn.Reverse"},
    {143, "ROIAlign", 57, 3, pm_mnn_roi_align, "RoiAlign",
     {INT("output_width", 0, 0), INT("output_height", 1, 0), FLOAT("spatial_scale", 2, 0)}, true},
    {145, "TensorArrayInsert", TAG_ARRAY, 4, pm_mnn_array_insert},
    {146, "TensorArrayErase", TAG_ARRAY, 3, pm_mnn_array_use, "SequenceErase"},
    {147, "EyeLike", 0, 2, NULL, "mnn.EyeLike"},
    {148, "CumSum", 94, 2, NULL, "CumSum", {BYTE("exclusive", 0, 0), BYTE("reverse", 1, 0)}},
    {149, "Det", 0, 1, NULL, "Det"},
    {151, "ScatterElements", 6, 3, NULL, "mnn.ScatterElements", {INT("code", 0, 0)}},
    {152, "GatherElements", 0, 2, NULL, "mnn.GatherElements"},
    {156, "Stft", 99, 3, NULL, "STFT", {BYTE("onesided", 2, 1)}},
    {257, "Select", 0, 3, NULL, "mnn.Select"},
    {258, "ZerosLike", 0, 1, NULL, "mnn.ZerosLike"},
    {262, "Identity", 0, 1, pm_mnn_identity},
    {266, "TrainableParam", 7, 0, pm_mnn_constant},
    {299, "Attention", 98, 3, pm_mnn_attention, "mnn.Attention",
     {BYTE("packed", 5, 0), FLOAT("scale", 6, 0)}},
    {300, "FmhaV2", 96, 1, NULL, "mnn.FmhaV2", {INT("heads", 0, 0)}},
    {301, "Fmhca", 97, 2, NULL, "mnn.Fmhca", {INT("heads", 0, 0)}},
    {303, "SplitGeLU", 0, 1, NULL, "mnn.SplitGeLU"},
    {304, "GroupNorm", 95, 1, pm_mnn_group_norm, .spatial = true},
    {512, "Extra", TAG_EXTRA, 0, translate_extra},
    {513, "ConvInt8", 9, 1, pm_mnn_convolution_int8, "mnn.Convolution", .spatial = true},
    {514, "Int8ToFloat", 74, 1, pm_mnn_dequantise},
    {515, "DepthwiseConvInt8", 9, 1, pm_mnn_convolution_int8, "mnn.Convolution", .spatial = true},
    {517, "FloatToInt8", 74, 1, pm_mnn_quantise},
    {518, "EltwiseInt8", 76, 2, pm_mnn_eltwise_int8},
    {600, "While", 85, 1, pm_mnn_while},
    {600, "While", TAG_LOOP, 0, pm_mnn_region_loop},
    {601, "If", 86, 1, pm_mnn_if},
    {603, "LayerNorm", 88, 1, pm_mnn_layer_norm},
    {604, "GridSample", 91, 2, pm_mnn_grid_sample, "GridSample", {BYTE("align_corners", 2, 0)}, true},

    // Named only so that a message can say what is missing.
    {4, "InstanceNorm"}, {5, "BatchToSpaceND"}, {14, "Crop"}, {15, "CropAndResize"},
    {16, "ImageProcess"}, {19, "Dequantize"}, {20, "DetectionOutput"},
    {33, "InnerProduct"}, {43, "Normalize"}, {50, "PriorBox"}, {51, "Proposal"},
    {76, "ROIPooling"}, {86, "SpaceToBatchND"},
    {89, "Segment"}, {96, "TfQuantizedConv2D"}, {104, "Moments"},
    {108, "CosineSimilarity"}, {113, "Convolution3D"}, {114, "MatrixBandPart"},
    {116, "DetectionPostProcess"}, {117, "UnravelIndex"}, {122, "Interp3D"}, {131, "LinSpace"},
    {132, "RandomUniform"}, {141, "LSTMBlockCell"}, {144, "RandomNormal"}, {153, "Svd"},
    {154, "Histogram"}, {155, "DynamicQuant"}, {256, "Plugin"}, {267, "BatchNorm"},
    {268, "ConvTranspose3D"}, {302, "SeqLen2Spatial"},
    {305, "LinearAttention"}, {306, "RoPE"}, {307, "FusedLinear"}, {308, "GatedRMSNorm"},
};
// clang-format on

void pm_mnn_identify(pm_mnn_op *op)
{
    static const pm_mnn_row unknown = {-1, "unknown"};
    int type = pm_flat_int(op->table, OP_TYPE, 0);
    int tag = pm_flat_byte(op->table, OP_PARAMETER_TAG, 0);
    op->row = &unknown;
    for (size_t i = 0; i < PM_COUNT(rows); i++)
        if (rows[i].type == type && (op->row == &unknown || rows[i].parameter_tag == tag))
            op->row = &rows[i];
    op->parameter = tag && tag == op->row->parameter_tag ? pm_flat_table(op->table, OP_PARAMETER)
                                                         : (pm_flat){op->table.file};
}

void pm_mnn_translate_plainly(pm_mnn_op *op)
{
    const pm_mnn_field *fields = op->row->fields;
    for (const pm_mnn_field *f = fields; f < fields + PM_COUNT(op->row->fields) && f->name; f++) {
        if (f->kind == PM_FIELD_INT)
            pm_mnn_set_int(op, f->name, pm_flat_int(op->parameter, f->slot, (int)f->fallback));
        else if (f->kind == PM_FIELD_BYTE)
            pm_mnn_set_int(op, f->name, pm_flat_byte(op->parameter, f->slot, (int)f->fallback));
        else if (f->kind == PM_FIELD_FLOAT)
            pm_mnn_set_float(op, f->name, pm_flat_float(op->parameter, f->slot, f->fallback));
        else
            pm_mnn_set_list(op, f->name, pm_flat_list(op->parameter, f->slot, 4));
    }
    pm_mnn_emit_many(op, op->row->target, op->in, op->in_count, op->out, op->out_count);
}

static void leave_unsupported(pm_mnn_op *op)
{
    const char *type = op->row->type < 0 ? pm_arena_printf(op->r->arena, "mnn.operator %d",
                                                           pm_flat_int(op->table, OP_TYPE, 0))
                                         : pm_arena_printf(op->r->arena, "mnn.%s", op->row->name);
    emit_alike(op, type);
}

void pm_mnn_translate(pm_mnn_op *op)
{
    const pm_mnn_row *row = op->row;
    if (op->in_count < row->least_inputs)
        pm_malformed(op->r, "it needs %zu inputs, but has %zu", row->least_inputs, op->in_count);
    if (op->r->status)
        return;

    if (row->spatial)
        op->in[0] = pm_mnn_relayout(op, op->in[0], op->in_layouts[0], PM_NCHW);
    if (row->translate)
        row->translate(op);
    else if (row->target)
        pm_mnn_translate_plainly(op);
    else
        leave_unsupported(op);
    if (row->spatial)
        op->out[0] = pm_mnn_relayout(op, op->out[0], PM_NCHW, op->in_layouts[0]);
}

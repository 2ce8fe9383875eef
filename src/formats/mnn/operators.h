// How each MNN operator is translated. One that ONNX has becomes ONNX's; the rules that are MNN's
// own are nodes of the domain "mnn", lowered in ops/mnn_*.c.
#ifndef PUMICE_FORMATS_MNN_OPERATORS_H
#define PUMICE_FORMATS_MNN_OPERATORS_H

#include "formats/mnn/weights.h"

typedef void pm_mnn_translation(pm_mnn_op *op);

// A field of the parameter that becomes an attribute as it is.
typedef struct pm_mnn_field {
    const char *name;
    int slot;
    enum {
        PM_FIELD_INT,
        PM_FIELD_BYTE,
        PM_FIELD_FLOAT,
        PM_FIELD_INTS
    } kind;
    float fallback;
} pm_mnn_field;

typedef struct pm_mnn_row {
    int type;
    const char *name;
    int parameter_tag; // any other parameter reads as absent
    size_t least_inputs;
    // NULL gives one node of type `target`, with the same inputs and outputs. With neither, the
    // operator is unsupported.
    pm_mnn_translation *translate;
    const char *target;
    pm_mnn_field fields[6];
    // The first input and output are images, whose channels the nodes want on the second axis.
    bool spatial;
} pm_mnn_row;

// Reads the type and the parameter of `op->table`.
void pm_mnn_identify(pm_mnn_op *op);

// An unsupported operator becomes a node that nothing lowers, so a session can list them all.
void pm_mnn_translate(pm_mnn_op *op);

// The translation of a row that names none.
void pm_mnn_translate_plainly(pm_mnn_op *op);

// An Attribute of an Extra; absent if it has none with this key.
pm_flat pm_mnn_find_attribute(pm_flat extra, const char *key);

// arithmetic.c
pm_mnn_translation pm_mnn_arg_extreme, pm_mnn_attention, pm_mnn_binary, pm_mnn_cast_to,
    pm_mnn_eltwise, pm_mnn_group_norm, pm_mnn_layer_norm, pm_mnn_lrn, pm_mnn_prelu,
    pm_mnn_reduction, pm_mnn_relu, pm_mnn_relu6, pm_mnn_scale, pm_mnn_unary, pm_mnn_unique,
    pm_mnn_where;

// movement.c
pm_mnn_translation pm_mnn_constant, pm_mnn_convert_tensor, pm_mnn_depth_space, pm_mnn_fill,
    pm_mnn_gather, pm_mnn_identity, pm_mnn_measure, pm_mnn_reshape_to, pm_mnn_shape_of,
    pm_mnn_squeeze, pm_mnn_strided_slice;

// sampling.c
pm_mnn_translation pm_mnn_grid_sample, pm_mnn_interp, pm_mnn_roi_align;

// windows.c
pm_mnn_translation pm_mnn_columns, pm_mnn_concat, pm_mnn_convolution, pm_mnn_dilation,
    pm_mnn_pooling, pm_mnn_pooling_3d;

// For an operator with a Convolution2D: its row's target over x, and whether ReLU or ReLU6 follows.
int pm_mnn_convolve(pm_mnn_op *op, int x, pm_mnn_filter filter);
bool pm_mnn_rectifies(const pm_mnn_op *op);

// int8.c
pm_mnn_translation pm_mnn_convolution_int8, pm_mnn_dequantise, pm_mnn_eltwise_int8, pm_mnn_quantise;

// regions.c
pm_mnn_translation pm_mnn_raster, pm_mnn_region_loop;

// arrays.c
pm_mnn_translation pm_mnn_array_create, pm_mnn_array_gather, pm_mnn_array_insert, pm_mnn_array_size,
    pm_mnn_array_split, pm_mnn_array_use;

// render.c
pm_mnn_translation pm_mnn_raster_diff, pm_mnn_rasterise, pm_mnn_texture;

// control.c
pm_mnn_translation pm_mnn_if, pm_mnn_while;

#endif

// Writing the nodes that stand for one MNN operator.
#ifndef PUMICE_FORMATS_MNN_EMIT_H
#define PUMICE_FORMATS_MNN_EMIT_H

#include "base/integers.h"
#include "formats/mnn/fields.h"
#include "formats/mnn/flatbuffers.h"

// NC4HW4 has the dimensions of NCHW. The tag matters only to the few rules that ask for it.
typedef enum pm_mnn_layout {
    PM_NCHW = 0,
    PM_NHWC = 1,
    PM_NC4HW4 = 2,
} pm_mnn_layout;

typedef struct pm_mnn_net {
    pm_reader *r;
    pm_flat_file file;
    pm_table subgraphs;     // by name, to a pm_flat
    uint64_t external_read; // the end of the furthest piece of the weights' file so far
    size_t depth;
    size_t operators, nodes; // so far, in all graphs
} pm_mnn_net;

// A graph that is being written.
typedef struct pm_mnn_graph {
    pm_mnn_net *net;
    PM_LIST(const char *) names;
    PM_LIST(pm_declaration) inputs, outputs;
    PM_LIST(pm_model_weight) weights;
    PM_LIST(pm_capture) captures;
    PM_LIST(pm_model_node) nodes;
} pm_mnn_graph;

typedef struct pm_mnn_filter {
    int weights; // float32 in the file's order, in any shape
    int64_t count;
    int bias; // may be PM_NO_VALUE
    int64_t bias_count;
} pm_mnn_filter;

// One operator of the file. Its translation sets `out`, to new values or to its inputs.
typedef struct pm_mnn_op {
    pm_reader *r;
    pm_mnn_graph *graph;
    const char *name;
    int index;
    pm_flat table, parameter;
    const struct pm_mnn_row *row;
    pm_flat *described; // by output: its TensorDescribe, in a static model

    int *in, *out;
    pm_mnn_layout *in_layouts, *out_layouts; // an output's starts as the first input's
    bool *in_constant;
    const struct pm_mnn_op **producers; // by input; NULL for an input of the graph
    size_t in_count, out_count;
    pm_mnn_filter filter;             // of a forward convolution in floats, in its final shape
    PM_LIST(pm_attribute) attributes; // for the next node
} pm_mnn_op;

// After a failure these do nothing, and each value is PM_NO_VALUE.
int pm_mnn_new_value(pm_mnn_graph *graph, const char *name);
pm_model_graph pm_mnn_finish_graph(const pm_mnn_graph *graph, const char *name);

// An input that may be left out.
static inline int pm_mnn_input(const pm_mnn_op *op, size_t index)
{
    return index < op->in_count ? op->in[index] : PM_NO_VALUE;
}

/* ---- Constants ---- */

// The data must live with the model. Halves are given as float32.
int pm_mnn_weight(pm_mnn_op *op, pm_array array);
int pm_mnn_number(pm_mnn_op *op, float value);
int pm_mnn_integer(pm_mnn_op *op, int32_t value);
int pm_mnn_integers(pm_mnn_op *op, const int64_t *values, size_t count);
int pm_mnn_vector(pm_mnn_op *op, pumice_type type, pm_flat_vector vector);

/* ---- Attributes of the next node. Names and strings must live with the model. ---- */

void pm_mnn_set_int(pm_mnn_op *op, const char *name, int64_t value);
void pm_mnn_set_ints(pm_mnn_op *op, const char *name, const int64_t *values, size_t count);
void pm_mnn_set_list(pm_mnn_op *op, const char *name, pm_flat_vector ints); // unless it is empty
void pm_mnn_set_float(pm_mnn_op *op, const char *name, float value);
void pm_mnn_set_string(pm_mnn_op *op, const char *name, const char *value);
void pm_mnn_set_graph(pm_mnn_op *op, const char *name, pm_model_graph graph);

// The entry `code` of a list of names that ends with NULL.
const char *pm_mnn_choose(pm_mnn_op *op, const char *what, int code, const char *const *names);
#define PM_CHOOSE(op, what, code, ...) \
    pm_mnn_choose((op), (what), (code), (const char *const[]){__VA_ARGS__, NULL})

/* ---- Nodes. A type is ONNX's own, or has its domain before a dot: "mnn.Pooling". ---- */

void pm_mnn_emit_many(pm_mnn_op *op, const char *type, const int *inputs, size_t input_count,
                      int *outputs, size_t output_count);
int pm_mnn_emit(pm_mnn_op *op, const char *type, const int *inputs, size_t input_count);

// No more than one argument may write a node or a constant, since C leaves their order open, and
// none may write a node while attributes are waiting.
#define PM_EMIT(op, type, ...) \
    pm_mnn_emit((op), (type), (const int[]){__VA_ARGS__}, PM_COUNT(((const int[]){__VA_ARGS__})))

int pm_mnn_cast(pm_mnn_op *op, int value, pumice_type type);
int pm_mnn_reshape(pm_mnn_op *op, int value, const pm_shape *shape);
int pm_mnn_clamp(pm_mnn_op *op, int value, float low, float high);

// Moves the channels between the second axis and the last, if the two layouts differ in that.
int pm_mnn_relayout(pm_mnn_op *op, int value, pm_mnn_layout from, pm_mnn_layout to);

// Shapes a vector so that it broadcasts along the channels of `x`.
int pm_mnn_per_channel(pm_mnn_op *op, int vector, int x, pm_mnn_layout layout);

#endif

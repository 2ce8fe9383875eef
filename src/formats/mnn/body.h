// The operators and tensors of an MNN net or subgraph.
#ifndef PUMICE_FORMATS_MNN_BODY_H
#define PUMICE_FORMATS_MNN_BODY_H

#include "formats/mnn/emit.h"

typedef struct pm_mnn_tensor {
    int value; // PM_NO_VALUE until it is bound or produced
    pm_mnn_layout layout;
    bool constant, consumed;
    pm_flat described; // its TensorDescribe, in a static model
    const pm_mnn_op *producer;
} pm_mnn_tensor;

typedef struct pm_mnn_body {
    pm_mnn_graph *graph; // where its nodes go
    pm_flat_vector operators, names;
    pm_mnn_tensor *tensors; // one for each name
    pm_mnn_tensor stand_in;
    pm_table by_name;
    bool takes_inputs; // an Input that is not bound becomes the graph's
} pm_mnn_body;

pm_mnn_body pm_mnn_open_body(pm_mnn_graph *graph, pm_flat_vector operators, pm_flat_vector names);

// Both fail on a tensor that does not exist, and then give a stand-in.
pm_mnn_tensor *pm_mnn_tensor_at(pm_mnn_body *body, int32_t index);
pm_mnn_tensor *pm_mnn_tensor_named(pm_mnn_body *body, const char *name);

// Fails unless the tensor has been bound or produced.
int pm_mnn_value_of(pm_mnn_body *body, const pm_mnn_tensor *tensor);

void pm_mnn_translate_body(pm_mnn_body *body);

// An input is a new value. Neither has a type or a shape.
int pm_mnn_add_input(pm_mnn_graph *graph, const char *name);
void pm_mnn_add_output(pm_mnn_graph *graph, const char *name, int value);

#endif

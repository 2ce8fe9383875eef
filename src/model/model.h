// A model as its file states it, whatever the format: graphs of operators, attributes and weights.
//
// A loaded model is immutable and well formed: every id is in range, every value has one
// definition, and nodes come after the nodes they read. Nothing is known about what an operator
// means. Strings are terminated and never NULL unless stated.
#ifndef PUMICE_MODEL_MODEL_H
#define PUMICE_MODEL_MODEL_H

#include "base/arena.h"
#include "base/platform.h"
#include "base/shape.h"

enum {
    PM_NO_VALUE = -1, // the id of an optional input or output that is left out
};

// Numbered as in ONNX. A sparse tensor arrives as a dense one.
typedef enum pm_attribute_kind {
    PM_ATTRIBUTE_UNDEFINED = 0,
    PM_ATTRIBUTE_FLOAT = 1,
    PM_ATTRIBUTE_INT = 2,
    PM_ATTRIBUTE_STRING = 3,
    PM_ATTRIBUTE_TENSOR = 4,
    PM_ATTRIBUTE_GRAPH = 5,
    PM_ATTRIBUTE_FLOATS = 6,
    PM_ATTRIBUTE_INTS = 7,
    PM_ATTRIBUTE_STRINGS = 8,
    PM_ATTRIBUTE_TENSORS = 9,
    PM_ATTRIBUTE_GRAPHS = 10,
    PM_ATTRIBUTE_TYPE = 13,
    PM_ATTRIBUTE_TYPES = 14,
} pm_attribute_kind;

typedef enum pm_container {
    PM_CONTAINER_TENSOR,
    PM_CONTAINER_SEQUENCE, // of tensors
    PM_CONTAINER_OTHER,    // maps, nested sequences, strings and complex numbers
} pm_container;

// A graph's input or output, or the value of a type attribute.
typedef struct pm_declaration {
    // For a sequence, the type and shape are its tensors'. The type is PUMICE_UNDEFINED when the
    // file gives none, as is usual in subgraphs and always so in functions.
    pumice_value_info info;
    pm_container container;
    bool optional;
    bool resizable; // the shape is only the usual one, and an input may have any other
    int value;      // its id in the graph
} pm_declaration;

// A single value is a list of one: the value of an INT is ints[0].
typedef struct pm_attribute {
    const char *name;
    // In a function's body, or else NULL: take the value of the call's attribute of this name, or
    // the function's default. With neither, the attribute is absent. `count` is 0.
    const char *reference;
    pm_attribute_kind kind;
    size_t count;
    union {
        const float *floats;
        const int64_t *ints;
        const char *const *strings;
        const pm_array *tensors;
        const struct pm_model_graph *graphs;
        const pm_declaration *types;
    };
} pm_attribute;

typedef struct pm_model_node {
    const char *name;
    const char *op_type;
    const char *domain; // "" for ONNX's own, however the file spells it
    int opset;          // the version of `domain` that the model or function imports
    int index;          // its place in the file, for messages
    // The model's own function that the node calls, or NULL. Calls never form a cycle.
    const struct pm_model_function *function;

    const int *inputs, *outputs; // ids, or PM_NO_VALUE
    size_t input_count, output_count;
    const pm_attribute *attributes;
    size_t attribute_count;
} pm_model_node;

typedef struct pm_model_weight {
    int value;
    pm_array array; // in the mapped file where the format allows, else in the model's arena
} pm_model_weight;

// A value that a subgraph reads from the graph around it. One from further out is captured by
// each graph on the way, so a subgraph is a function of its inputs and captures alone.
typedef struct pm_capture {
    int value;
    int outer; // its id in the graph that holds the subgraph's node; defined before that node
} pm_capture;

// Each graph numbers its own values from 0. Each is an input, a weight, a capture or a node's
// output. A graph's output may be any of them, and two outputs may be the same value.
typedef struct pm_model_graph {
    const char *name;
    const char *const *value_names;
    size_t value_count;

    const pm_declaration *inputs, *outputs; // a weight that is listed as an input is not among them
    size_t input_count, output_count;
    const pm_model_weight *weights;
    size_t weight_count;
    const pm_capture *captures;
    size_t capture_count;
    const pm_model_node *nodes;
    size_t node_count;
} pm_model_graph;

typedef struct pm_model_function {
    const char *name;
    const char *domain;
    pm_model_graph body; // captures nothing; a call may give fewer inputs or take fewer outputs
    const pm_attribute *defaults;
    size_t default_count;
} pm_model_function;

typedef struct pm_model_entry {
    const char *key, *value;
} pm_model_entry;

typedef struct pm_model {
    pm_model_graph graph;
    const pm_model_function *functions;
    size_t function_count;

    size_t expanded_nodes; // with each call replaced by its function
    size_t max_nodes;      // the limit on those that it was made under
    size_t nesting;        // the most levels of graphs and calls below the main graph

    const char *format; // "onnx", "mnn" or "built"
    const char *producer_name, *producer_version;
    const char *domain, *description, *graph_description;
    const char *version; // in decimal
    const pm_model_entry *metadata;
    size_t metadata_count;

    pm_arena arena;                // holds all of the above
    PM_LIST(pm_mapped_file) files; // the model's own and its external weights'
    bool borrows_files;            // from the models that it was built from
} pm_model;

// Unmaps and frees what the model holds. A zeroed or released model may be released again.
void pm_model_release(pm_model *model);

// What pumice_model_property gives.
const char *pm_model_property(const pm_model *model, const char *key);

// Says that these bytes will not be needed soon. If they lie in one of the model's mapped files,
// their pages leave this process until they are read again. Any thread may call it.
void pm_model_release_pages(const pm_model *model, const void *data, size_t bytes);

// How many graphs the attribute holds: 0 if it is of another kind.
static inline size_t pm_graph_count(const pm_attribute *attribute)
{
    bool graphs = attribute->kind == PM_ATTRIBUTE_GRAPH || attribute->kind == PM_ATTRIBUTE_GRAPHS;
    return graphs ? attribute->count : 0;
}

// NULL when there is none of that name.
const pm_attribute *pm_find_attribute(const pm_attribute *attributes, size_t count,
                                      const char *name);

#endif

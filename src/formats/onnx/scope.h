// The names of one ONNX graph or function while it is read, and the order they put its nodes in.
#ifndef PUMICE_FORMATS_ONNX_SCOPE_H
#define PUMICE_FORMATS_ONNX_SCOPE_H

#include "formats/reader.h"

// What a model or a function makes known to its nodes.
typedef struct pm_imports {
    pm_table opsets;                   // by domain, to an int
    const struct pm_imports *fallback; // for a function, the model's
    const pm_table *functions;         // by pm_function_key
} pm_imports;

enum {
    PM_NO_NODE = -1,
};

// Every definition comes before the first use, since files need not list their nodes in order.
typedef struct pm_scope {
    pm_reader *r;
    const pm_imports *imports;
    struct pm_scope *outer;

    pm_table ids;
    PM_LIST(const char *) names;
    PM_LIST(int) producers; // by value: a node, or PM_NO_NODE
    PM_LIST(pm_capture) captures;
    PM_LIST(int) reads; // every use so far, those by subgraphs included
} pm_scope;

pm_scope pm_scope_make(pm_reader *r, const pm_imports *imports, pm_scope *outer);

// Each gives an id, or PM_NO_VALUE for the empty name and after a failure. Only a use looks in the
// outer scopes, and fails on a name that none has.
int pm_scope_define(pm_scope *scope, pm_bytes name, int producer);
int pm_scope_find(const pm_scope *scope, pm_bytes name);
int pm_scope_use(pm_scope *scope, pm_bytes name);

// Gives the graph its values, captures and nodes. The nodes keep their order where it is valid.
// Node k made the uses from reads_before[k] up to reads_before[k + 1].
void pm_scope_finish(pm_scope *scope, const pm_model_node *nodes, size_t node_count,
                     const size_t *reads_before, pm_model_graph *graph);

#endif

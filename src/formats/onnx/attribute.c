// AttributeProto (formats/onnx/graph.h).
#include <inttypes.h>

#include "base/integers.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/graph.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/protobuf.h"

typedef enum element {
    FLOAT,
    INT,
    STRING,
    TENSOR,
    SPARSE_TENSOR,
    GRAPH,
    TYPE
} element;

typedef struct layout {
    int number; // of the field that holds the value
    pm_attribute_kind kind;
    element element;
    bool is_list;
} layout;

// By the AttributeType that the file gives.
static const layout layouts[] = {
    [1] = {2, PM_ATTRIBUTE_FLOAT, FLOAT, false},
    [2] = {3, PM_ATTRIBUTE_INT, INT, false},
    [3] = {4, PM_ATTRIBUTE_STRING, STRING, false},
    [4] = {5, PM_ATTRIBUTE_TENSOR, TENSOR, false},
    [5] = {ATTRIBUTE_GRAPH, PM_ATTRIBUTE_GRAPH, GRAPH, false},
    [6] = {7, PM_ATTRIBUTE_FLOATS, FLOAT, true},
    [7] = {8, PM_ATTRIBUTE_INTS, INT, true},
    [8] = {9, PM_ATTRIBUTE_STRINGS, STRING, true},
    [9] = {10, PM_ATTRIBUTE_TENSORS, TENSOR, true},
    [10] = {ATTRIBUTE_GRAPHS, PM_ATTRIBUTE_GRAPHS, GRAPH, true},
    [11] = {22, PM_ATTRIBUTE_TENSOR, SPARSE_TENSOR, false},
    [12] = {23, PM_ATTRIBUTE_TENSORS, SPARSE_TENSOR, true},
    [13] = {14, PM_ATTRIBUTE_TYPE, TYPE, false},
    [14] = {15, PM_ATTRIBUTE_TYPES, TYPE, true},
};

static const size_t element_sizes[] = {
    [FLOAT] = sizeof(float),
    [INT] = sizeof(int64_t),
    [STRING] = sizeof(const char *),
    [TENSOR] = sizeof(pm_array),
    [SPARSE_TENSOR] = sizeof(pm_array),
    [GRAPH] = sizeof(pm_model_graph),
    [TYPE] = sizeof(pm_declaration),
};

// The oldest files give no type: there the field that is present tells.
static const layout *find_layout(pm_reader *r, pm_bytes message)
{
    int64_t type = pm_proto_int(r, message, ATTRIBUTE_TYPE);
    for (int k = 1; type == 0 && k < (int)PM_COUNT(layouts); k++)
        if (pm_proto_has(r, message, layouts[k].number))
            type = k;
    if (type < 0 || type >= (int64_t)PM_COUNT(layouts))
        pm_cannot_read(r, "attributes of type %" PRId64 " are not supported", type);
    return &layouts[r->status ? 0 : type];
}

static void read_items(pm_reader *r, pm_scope *scope, pm_bytes message, const layout *how,
                       void *items)
{
    pm_bytes item;
    for (size_t k = 0; pm_proto_next(r, &message, how->number, &item); k++) {
        if (how->element == STRING)
            ((const char **)items)[k] = pm_keep_string(r, item);
        else if (how->element == TENSOR)
            ((pm_array *)items)[k] = pm_onnx_read_tensor(r, item);
        else if (how->element == SPARSE_TENSOR)
            ((pm_array *)items)[k] = pm_onnx_read_sparse_tensor(r, item);
        else if (how->element == TYPE)
            ((pm_declaration *)items)[k] = pm_onnx_read_type(r, item);
        else if (scope)
            ((pm_model_graph *)items)[k] = pm_onnx_read_graph(r, scope->imports, scope, item);
        else
            pm_cannot_read(r, "a graph as a function's attribute is not supported");
    }
}

static void read_value(pm_reader *r, pm_scope *scope, pm_bytes message, const layout *how,
                       pm_attribute *attribute)
{
    bool numeric = how->element == FLOAT || how->element == INT;
    pm_wire wire = how->element == FLOAT ? PM_WIRE_FIXED32 : PM_WIRE_VARINT;
    size_t size = element_sizes[how->element];
    size_t given = numeric ? pm_proto_numbers(r, message, how->number, wire, NULL, 0)
                           : pm_proto_count(r, message, how->number);
    // A writer may leave out a zero or an empty string.
    bool implied = given == 0 && how->element <= STRING;
    if (!how->kind || (!how->is_list && given != 1 && !implied))
        pm_malformed(r, "it has %zu values, not 1", given);

    attribute->count = how->is_list ? given : 1;
    void *items = pm_reader_array(r, r->arena, attribute->count, size);
    if (!items)
        return;
    attribute->floats = items; // and so every member of the union
    if (numeric)
        pm_proto_numbers(r, message, how->number, wire, items, size);
    else if (implied && !how->is_list)
        *(const char **)items = "";
    else
        read_items(r, scope, message, how, items);
}

const pm_attribute *pm_onnx_read_attributes(pm_reader *r, pm_scope *scope, pm_bytes message,
                                            int number, size_t *count)
{
    *count = pm_proto_count(r, message, number);
    pm_attribute *attributes = PM_KEEP(r, pm_attribute, *count);
    pm_bytes item;
    for (pm_attribute *next = attributes; pm_proto_next(r, &message, number, &item); next++) {
        next->name = pm_proto_string(r, item, ATTRIBUTE_NAME);
        const char *reference = pm_proto_string(r, item, ATTRIBUTE_REFERENCE);
        const layout *how = find_layout(r, item);
        next->kind = how->kind;
        if (!*reference)
            read_value(r, scope, item, how, next);
        else
            next->reference = reference;
        if (r->status)
            pm_fail_at(r->err, r->status, "attribute \"%s\"", next->name);
    }
    return attributes;
}

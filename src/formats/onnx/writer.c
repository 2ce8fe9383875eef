#include "formats/onnx/writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/element.h"
#include "base/integers.h"
#include "base/table.h"
#include "base/text.h"
#include "formats/onnx/encoder.h"
#include "formats/onnx/fields.h"

typedef struct import {
    const pm_model_node *node; // that decides the version
} import;

// What the nodes of the main graph, or of a function, need to have declared.
typedef struct needs {
    PM_LIST(import *) imports;
    PM_LIST(const char *) references;
    pm_table domains, referenced;
} needs;

typedef struct function {
    const pm_model_function *source;
    const char *overload; // empty unless an earlier function has its name
    needs needs;
} function;

typedef struct writer {
    pm_encoder encoder;
    pumice_error *err;
    pumice_status status;
    needs main;
    PM_LIST(function *) functions;
    pm_table by_address, by_name; // of functions
    bool has_overloads;
} writer;

// The names that a graph's values are written under.
typedef struct scope {
    const struct scope *outer;
    const char **names; // by id
    pm_table taken;
} scope;

static bool has_room(writer *w, bool succeeded)
{
    if (!succeeded && w->status == PUMICE_OK)
        w->status = pm_out_of_memory(w->err);
    return w->status == PUMICE_OK;
}

#define refuse(w, ...) \
    ((w)->status = (w)->status ? (w)->status : pm_fail((w)->err, PUMICE_UNSUPPORTED, __VA_ARGS__))

/* ---- What the file must declare ---- */

static needs no_needs(writer *w)
{
    pm_table empty = pm_table_in_arena(w->encoder.arena);
    return (needs){.domains = empty, .referenced = empty};
}

static void need_function(writer *w, const pm_model_function *source)
{
    pm_arena *arena = w->encoder.arena;
    if (pm_table_get(&w->by_address, pm_address_key(source)))
        return;
    function *f = PM_NEW(arena, function, 1);
    if (!has_room(w, f))
        return;
    pm_key name = pm_hash(pm_string_key(source->domain), source->name, strlen(source->name));
    bool taken = pm_table_get(&w->by_name, name);
    w->has_overloads |= taken;
    *f = (function){source, taken ? pm_arena_printf(arena, "%zu", w->functions.count) : "",
                    no_needs(w)};
    has_room(w, f->overload && pm_table_put(&w->by_name, name, f) &&
                    pm_table_put(&w->by_address, pm_address_key(source), f) &&
                    PM_PUSH(arena, &w->functions, f));
}

// The builder adds these to name outputs, and they mean the same in every opset.
static bool suits_any_opset(const pm_model_node *node)
{
    return !node->domain[0] && strcmp(node->op_type, "Identity") == 0;
}

// Gives the node that decides the version of this one's domain.
static const pm_model_node *need_domain(writer *w, needs *n, const pm_model_node *node)
{
    pm_arena *arena = w->encoder.arena;
    pm_key key = pm_string_key(node->domain);
    import *known = pm_table_get(&n->domains, key);
    if (!known) {
        known = pm_arena_copy(arena, &(import){node}, sizeof *known);
        if (!known || !pm_table_put(&n->domains, key, known) ||
            !PM_PUSH(arena, &n->imports, known)) {
            has_room(w, false);
            return node;
        }
    }
    if (suits_any_opset(known->node) && !suits_any_opset(node))
        known->node = node;
    return known->node;
}

static void need_reference(writer *w, needs *n, const char *name)
{
    pm_key key = pm_string_key(name);
    if (!pm_table_get(&n->referenced, key))
        has_room(w, pm_table_put(&n->referenced, key, name) &&
                        PM_PUSH(w->encoder.arena, &n->references, name));
}

// It recurses into subgraphs, whose nesting the readers limit.
static void find_needs(writer *w, needs *n, const pm_model_graph *graph)
{
    for (size_t i = 0; i < graph->node_count && w->status == PUMICE_OK; i++) {
        const pm_model_node *node = &graph->nodes[i], *first = need_domain(w, n, node);
        if (strcmp(node->domain, "mnn") == 0)
            refuse(w, "ONNX has no operator for MNN's %.80s", node->op_type);
        if (first->opset != node->opset && !suits_any_opset(node))
            refuse(w, "a file has one opset, but %.80s is of opset %d and %.80s of opset %d",
                   first->op_type, first->opset, node->op_type, node->opset);
        if (node->function)
            need_function(w, node->function);
        for (size_t at = 0; at < node->attribute_count; at++) {
            const pm_attribute *a = &node->attributes[at];
            if (a->reference)
                need_reference(w, n, a->reference);
            for (size_t g = 0; g < pm_graph_count(a); g++)
                find_needs(w, n, &a->graphs[g]);
        }
    }
}

static void find_all_needs(writer *w, const pm_model *model)
{
    find_needs(w, &w->main, &model->graph);
    for (size_t i = 0; i < w->functions.count && w->status == PUMICE_OK; i++) {
        function *f = w->functions.items[i];
        find_needs(w, &f->needs, &f->source->body);
        for (size_t k = 0; k < f->needs.imports.count; k++)
            need_domain(w, &w->main, f->needs.imports.items[k]->node);
    }
    // Even a graph without nodes must import something.
    static const pm_model_node any = {.op_type = "Identity", .domain = "", .opset = 13};
    need_domain(w, &w->main, &any);
}

// The oldest version of the format that has the opset, functions and, if need be, overloads.
static int ir_version(const writer *w)
{
    static const int first_opsets[] = {19, 21, 23, 24, 25, 28}; // of versions 9 and on
    const import *standard = pm_table_get(&w->main.domains, pm_string_key(""));
    int version = 8;
    for (size_t k = 0; k < PM_COUNT(first_opsets); k++)
        version += standard->node->opset >= first_opsets[k];
    return (int)pm_max(version, w->has_overloads ? 10 : 0);
}

/* ---- Names ---- */

static bool is_visible(const scope *s, const char *name)
{
    for (; s; s = s->outer)
        if (pm_table_get(&s->taken, pm_string_key(name)))
            return true;
    return false;
}

static void give_name(writer *w, scope *s, int id, const char *wanted)
{
    if (s->names[id])
        return;
    const char *name = wanted;
    for (size_t number = (size_t)id; name && (!*name || is_visible(s, name)); number++)
        name = pm_arena_printf(w->encoder.arena, "%s#%zu", wanted, number);
    has_room(w, name && pm_table_put(&s->taken, pm_string_key(name), name));
    s->names[id] = name;
}

// Inputs and outputs choose first, since the values of an MNN model share their operators' names.
// ONNX lets no subgraph define a name that it can see, but a built one may.
static bool open_scope(writer *w, const pm_model_graph *graph, const scope *outer, scope *s)
{
    pm_arena *arena = w->encoder.arena;
    *s = (scope){outer, PM_NEW(arena, const char *, graph->value_count), pm_table_in_arena(arena)};
    if (!has_room(w, s->names))
        return false;
    for (size_t i = 0; outer && i < graph->capture_count; i++)
        s->names[graph->captures[i].value] = outer->names[graph->captures[i].outer];
    for (size_t i = 0; i < graph->input_count; i++)
        give_name(w, s, graph->inputs[i].value, graph->inputs[i].info.name);
    for (size_t i = 0; i < graph->output_count; i++)
        give_name(w, s, graph->outputs[i].value, graph->outputs[i].info.name);
    for (size_t id = 0; id < graph->value_count; id++)
        give_name(w, s, (int)id, graph->value_names[id]);
    return w->status == PUMICE_OK;
}

static const char *name_of(const scope *s, int id)
{
    return id == PM_NO_VALUE ? "" : s->names[id];
}

/* ---- Messages ---- */

static void write_text(writer *w, int number, const char *text)
{
    if (*text)
        pm_encode_string(&w->encoder, number, text);
}

static void write_tensor(writer *w, int number, const pm_array *array, const char *name)
{
    pm_encoder *e = &w->encoder;
    size_t message = pm_encode_begin(e, number);
    for (int axis = 0; axis < array->shape.rank; axis++)
        pm_encode_int(e, TENSOR_DIMS, array->shape.dims[axis]);
    pm_encode_int(e, TENSOR_DATA_TYPE, array->type);
    write_text(w, TENSOR_NAME, name);
    size_t bytes = pm_type_bytes(array->type, pm_shape_count(&array->shape));
    pm_encode_bytes(e, TENSOR_RAW_DATA, array->data, bytes);
    pm_encode_end(e, message);
}

static void write_shape(pm_encoder *e, const pumice_value_info *info)
{
    size_t shape = pm_encode_begin(e, TENSOR_SHAPE);
    for (int axis = 0; axis < info->rank; axis++) {
        size_t dim = pm_encode_begin(e, SHAPE_DIM);
        if (info->shape[axis] >= 0)
            pm_encode_int(e, DIM_VALUE, info->shape[axis]);
        else if (info->dim_names && info->dim_names[axis])
            pm_encode_string(e, DIM_PARAM, info->dim_names[axis]);
        pm_encode_end(e, dim);
    }
    pm_encode_end(e, shape);
}

static void write_type(writer *w, int number, const pm_declaration *declared)
{
    pm_encoder *e = &w->encoder;
    if (declared->container == PM_CONTAINER_OTHER)
        refuse(w, "the type of \"%.200s\" cannot be written", declared->info.name);
    size_t open[6], depth = 0;
    open[depth++] = pm_encode_begin(e, number);
    const int containers[] = {declared->optional ? TYPE_OPTIONAL : 0,
                              declared->container == PM_CONTAINER_SEQUENCE ? TYPE_SEQUENCE : 0};
    for (size_t k = 0; k < PM_COUNT(containers); k++) {
        if (containers[k]) {
            open[depth++] = pm_encode_begin(e, containers[k]);
            open[depth++] = pm_encode_begin(e, CONTAINER_ELEMENT);
        }
    }
    open[depth++] = pm_encode_begin(e, TYPE_TENSOR);
    pm_encode_int(e, CONTAINER_ELEMENT, declared->info.type);
    if (declared->info.rank >= 0)
        write_shape(e, &declared->info);
    while (depth > 0)
        pm_encode_end(e, open[--depth]);
}

static void write_ends(writer *w, int number, const pm_declaration *ends, size_t count,
                       const scope *s)
{
    for (size_t at = 0; at < count; at++) {
        const pm_declaration *end = &ends[at];
        size_t message = pm_encode_begin(&w->encoder, number);
        pm_encode_string(&w->encoder, VALUE_NAME, name_of(s, end->value));
        if (end->info.type != PUMICE_UNDEFINED || end->container == PM_CONTAINER_OTHER)
            write_type(w, VALUE_TYPE, end);
        pm_encode_end(&w->encoder, message);
    }
}

static void write_graph(writer *w, int number, const pm_model_graph *graph, const scope *outer,
                        const char *description);

// Each kind's field has the next number after the kind's own.
static void write_item(writer *w, const pm_attribute *attribute, size_t i, const scope *s)
{
    int number = (int)attribute->kind + 1;
    switch (attribute->kind) {
    case PM_ATTRIBUTE_FLOAT:
    case PM_ATTRIBUTE_FLOATS:
        pm_encode_float(&w->encoder, number, attribute->floats[i]);
        break;
    case PM_ATTRIBUTE_INT:
    case PM_ATTRIBUTE_INTS:
        pm_encode_int(&w->encoder, number, attribute->ints[i]);
        break;
    case PM_ATTRIBUTE_STRING:
    case PM_ATTRIBUTE_STRINGS:
        pm_encode_string(&w->encoder, number, attribute->strings[i]);
        break;
    case PM_ATTRIBUTE_TENSOR:
    case PM_ATTRIBUTE_TENSORS:
        write_tensor(w, number, &attribute->tensors[i], "");
        break;
    case PM_ATTRIBUTE_GRAPH:
    case PM_ATTRIBUTE_GRAPHS:
        write_graph(w, number, &attribute->graphs[i], s, "");
        break;
    default:
        write_type(w, number, &attribute->types[i]);
    }
}

static void write_attributes(writer *w, int number, const pm_attribute *attributes, size_t count,
                             const scope *s)
{
    pm_encoder *e = &w->encoder;
    for (size_t at = 0; at < count; at++) {
        const pm_attribute *attribute = &attributes[at];
        size_t message = pm_encode_begin(e, number);
        pm_encode_string(e, ATTRIBUTE_NAME, attribute->name);
        for (size_t i = 0; i < attribute->count; i++)
            write_item(w, attribute, i, s);
        pm_encode_int(e, ATTRIBUTE_TYPE, attribute->kind);
        if (attribute->reference)
            pm_encode_string(e, ATTRIBUTE_REFERENCE, attribute->reference);
        pm_encode_end(e, message);
    }
}

static void write_nodes(writer *w, int number, const pm_model_graph *graph, const scope *s)
{
    pm_encoder *e = &w->encoder;
    for (size_t at = 0; at < graph->node_count; at++) {
        const pm_model_node *node = &graph->nodes[at];
        size_t message = pm_encode_begin(e, number);
        for (size_t i = 0; i < node->input_count; i++)
            pm_encode_string(e, NODE_INPUT, name_of(s, node->inputs[i]));
        for (size_t i = 0; i < node->output_count; i++)
            pm_encode_string(e, NODE_OUTPUT, name_of(s, node->outputs[i]));
        write_text(w, NODE_NAME, node->name);
        pm_encode_string(e, NODE_OP_TYPE, node->op_type);
        write_attributes(w, NODE_ATTRIBUTE, node->attributes, node->attribute_count, s);
        write_text(w, NODE_DOMAIN, node->domain);
        const function *called =
            node->function ? pm_table_get(&w->by_address, pm_address_key(node->function)) : NULL;
        write_text(w, NODE_OVERLOAD, called ? called->overload : "");
        pm_encode_end(e, message);
    }
}

static void write_graph(writer *w, int number, const pm_model_graph *graph, const scope *outer,
                        const char *description)
{
    scope s;
    if (!open_scope(w, graph, outer, &s))
        return;
    size_t message = pm_encode_begin(&w->encoder, number);
    write_nodes(w, GRAPH_NODE, graph, &s);
    pm_encode_string(&w->encoder, GRAPH_NAME, *graph->name ? graph->name : "graph");
    for (size_t i = 0; i < graph->weight_count; i++)
        write_tensor(w, GRAPH_INITIALIZER, &graph->weights[i].array,
                     name_of(&s, graph->weights[i].value));
    write_text(w, GRAPH_DOC_STRING, description);
    write_ends(w, GRAPH_INPUT, graph->inputs, graph->input_count, &s);
    write_ends(w, GRAPH_OUTPUT, graph->outputs, graph->output_count, &s);
    pm_encode_end(&w->encoder, message);
}

static void write_imports(writer *w, int number, const needs *n)
{
    for (size_t i = 0; i < n->imports.count; i++) {
        size_t message = pm_encode_begin(&w->encoder, number);
        pm_encode_string(&w->encoder, OPSET_DOMAIN, n->imports.items[i]->node->domain);
        pm_encode_int(&w->encoder, OPSET_VERSION, n->imports.items[i]->node->opset);
        pm_encode_end(&w->encoder, message);
    }
}

static void write_function(writer *w, const function *f)
{
    pm_encoder *e = &w->encoder;
    const pm_model_function *source = f->source;
    scope s;
    if (!open_scope(w, &source->body, NULL, &s))
        return;
    size_t message = pm_encode_begin(e, MODEL_FUNCTIONS);
    pm_encode_string(e, FUNCTION_NAME, source->name);
    for (size_t i = 0; i < source->body.input_count; i++)
        pm_encode_string(e, FUNCTION_INPUT, name_of(&s, source->body.inputs[i].value));
    for (size_t i = 0; i < source->body.output_count; i++)
        pm_encode_string(e, FUNCTION_OUTPUT, name_of(&s, source->body.outputs[i].value));
    for (size_t i = 0; i < f->needs.references.count; i++) {
        const char *name = f->needs.references.items[i];
        if (!pm_find_attribute(source->defaults, source->default_count, name))
            pm_encode_string(e, FUNCTION_ATTRIBUTE, name);
    }
    write_nodes(w, FUNCTION_NODE, &source->body, &s);
    write_imports(w, FUNCTION_OPSET_IMPORT, &f->needs);
    write_text(w, FUNCTION_DOMAIN, source->domain);
    write_attributes(w, FUNCTION_DEFAULTS, source->defaults, source->default_count, &s);
    write_text(w, FUNCTION_OVERLOAD, f->overload);
    pm_encode_end(e, message);
}

static void write_model(writer *w, const pm_model *model)
{
    pm_encoder *e = &w->encoder;
    pm_encode_int(e, MODEL_IR_VERSION, ir_version(w));
    write_text(w, MODEL_PRODUCER_NAME, model->producer_name);
    write_text(w, MODEL_PRODUCER_VERSION, model->producer_version);
    write_text(w, MODEL_DOMAIN, model->domain);
    pm_encode_int(e, MODEL_VERSION, strtoll(model->version, NULL, 10));
    write_text(w, MODEL_DOC_STRING, model->description);
    write_graph(w, MODEL_GRAPH, &model->graph, NULL, model->graph_description);
    write_imports(w, MODEL_OPSET_IMPORT, &w->main);
    for (size_t i = 0; i < model->metadata_count; i++) {
        size_t message = pm_encode_begin(e, MODEL_METADATA);
        pm_encode_string(e, ENTRY_KEY, model->metadata[i].key);
        pm_encode_string(e, ENTRY_VALUE, model->metadata[i].value);
        pm_encode_end(e, message);
    }
    for (size_t i = 0; i < w->functions.count; i++)
        write_function(w, w->functions.items[i]);
}

static pumice_status save(writer *w, const pm_model *model, const char *path)
{
    pm_encoder *e = &w->encoder;
    find_all_needs(w, model);
    PM_TRY(w->status);
    write_model(w, model);
    if (!has_room(w, !e->out_of_memory))
        return w->status;
    if (e->position > INT32_MAX)
        return pm_fail(w->err, PUMICE_LIMIT_EXCEEDED,
                       "the model has %" PRIu64 " bytes, and an ONNX file less than 2 GiB",
                       e->position);
    void *data = pm_arena_array(e->arena, (size_t)e->position, 1);
    if (!has_room(w, data))
        return w->status;
    pm_encoder_rewind(e, data);
    write_model(w, model);
    PM_TRY(w->status);
    return pm_save_file(path, data, (size_t)e->position, w->err);
}

pumice_status pm_onnx_save(const pm_model *model, const char *path,
                           const pumice_allocator *allocator, pumice_error *err)
{
    pm_arena arena = pm_arena_make(allocator);
    writer w = {.encoder.arena = &arena,
                .err = err,
                .by_address = pm_table_in_arena(&arena),
                .by_name = pm_table_in_arena(&arena)};
    w.main = no_needs(&w);
    pumice_status status = save(&w, model, path);
    pm_arena_release(&arena);
    return status;
}

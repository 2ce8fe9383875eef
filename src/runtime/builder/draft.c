// A builder's life, and the values of its graph.
#include "runtime/builder/draft.h"

#include <string.h>

#include "base/text.h"
#include "runtime/arguments.h"

pumice_status pumice_builder_create(const pumice_builder_options *options, pumice_builder **out,
                                    pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    pumice_builder_options own;
    PM_TRY(pm_read_options(&own, sizeof own, options, error));
    pumice_model *model;
    PM_TRY(pm_model_create(own.allocator, &model, error));
    pumice_builder *b = pm_allocate(&model->allocator, sizeof *b);
    if (!b) {
        pumice_model_free(model);
        return pm_out_of_memory(error);
    }
    *b = (pumice_builder){
        .reader = {.err = &b->error,
                   .arena = &model->content.arena,
                   .scratch = pm_arena_make(&model->allocator),
                   .model = &model->content},
        .model = model,
        .ids = pm_table_in_arena(&b->reader.scratch),
        .kept = pm_table_in_arena(&b->reader.scratch),
    };
    model->content.max_nodes = PM_MAX_NODES;
    *out = b;
    return PUMICE_OK;
}

void pumice_builder_free(pumice_builder *builder)
{
    if (!builder)
        return;
    pumice_model *model = builder->model;
    pm_arena_release(&builder->reader.scratch);
    pm_release(&model->allocator, builder);
    pumice_model_free(model);
}

pumice_status pumice_builder_status(const pumice_builder *builder, pumice_error *error)
{
    PM_REQUIRE(error, builder, "builder");
    if (builder->reader.status && error)
        *error = builder->error;
    return builder->reader.status;
}

pumice_status pumice_builder_finish(pumice_builder *builder, pumice_model **out,
                                    pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    if (pm_draft_open(builder) && builder->outputs.count == 0)
        pm_misuse(builder, "the model has no output");
    PM_TRY(pumice_builder_status(builder, error));

    pm_model *content = &builder->model->content;
    content->graph = (pm_model_graph){
        .name = "",
        .value_names = builder->names.items,
        .value_count = builder->names.count,
        .inputs = builder->inputs.items,
        .input_count = builder->inputs.count,
        .outputs = builder->outputs.items,
        .output_count = builder->outputs.count,
        .weights = builder->weights.items,
        .weight_count = builder->weights.count,
        .nodes = builder->nodes.items,
        .node_count = builder->nodes.count,
    };
    content->format = "built";
    content->producer_name = "pumice";
    content->producer_version = PM_VERSION;
    content->domain = content->description = content->graph_description = "";
    content->version = "0";
    builder->finished = true;
    *out = pm_model_retain(builder->model);
    return PUMICE_OK;
}

/* ---- What the calls share ---- */

bool pm_draft_open(pumice_builder *b)
{
    if (b && b->finished)
        pm_misuse(b, "the builder is finished");
    return b && !b->reader.status;
}

bool pm_draft_require(pumice_builder *b, bool given, const char *name)
{
    if (!given)
        pm_misuse(b, "%s is NULL", name);
    return given && !b->reader.status;
}

const char *pm_draft_text(pumice_builder *b, const char *text)
{
    return pm_keep_string(&b->reader, (pm_bytes){(const uint8_t *)text, strlen(text)});
}

pm_array pm_draft_array(pumice_builder *b, const pumice_array *array)
{
    pm_reader *r = &b->reader;
    pm_array kept = {.type = array->type};
    size_t bytes = 0;
    if (!r->status)
        r->status =
            pm_read_shape(kept.type, array->shape, (size_t)array->rank, &kept.shape, r->err);
    if (!r->status)
        r->status = pm_count_bytes(kept.type, &kept.shape, &bytes, r->err);
    if (pm_draft_require(b, array->data || bytes == 0, "data"))
        kept.data = pm_arena_copy(r->arena, bytes ? array->data : "", bytes);
    pm_allocated(r, kept.data);
    return kept;
}

int pm_draft_define(pumice_builder *b, const char *name)
{
    pm_reader *r = &b->reader;
    if (!*name)
        pm_misuse(b, "a value's name is empty");
    if (pumice_builder_find(b, name))
        pm_misuse(b, "the name \"%.200s\" is taken", name);
    pm_within_limit(r, b->names.count + 1, PM_MAX_VALUES, "values");
    int *id = PM_SCRATCH(r, int, 1);
    if (!id)
        return PM_NO_VALUE;
    *id = (int)b->names.count;
    bool added = PM_PUSH(&r->scratch, &b->declared, NULL) && PM_PUSH(r->arena, &b->names, name) &&
                 pm_table_put(&b->ids, pm_string_key(name), id);
    return pm_allocated(r, added) ? *id : PM_NO_VALUE;
}

static bool is_free(const pumice_builder *b, const char *name)
{
    return *name && !pumice_builder_find(b, name) &&
           !(b->reserved && pm_find_value(b->reserved, name) != PM_NO_VALUE);
}

// The number starts at the value's own, so the first try nearly always is free.
int pm_draft_define_like(pumice_builder *b, const char *name)
{
    const char *unique = name;
    for (size_t number = b->names.count; !is_free(b, unique); number++) {
        unique = pm_arena_printf(b->reader.arena, "%s#%zu", name, number);
        if (!pm_allocated(&b->reader, unique))
            return PM_NO_VALUE;
    }
    return pm_draft_define(b, unique);
}

int pm_draft_use(pumice_builder *b, pumice_value value)
{
    if (value < 0 || (size_t)value > b->names.count)
        pm_misuse(b, "%d is not a value of this builder", value);
    return b->reader.status ? PM_NO_VALUE : value - 1;
}

void pm_draft_add_input(pumice_builder *b, int id, const pm_declaration *declared)
{
    if (b->reader.status)
        return;
    pm_declaration input = *declared;
    input.value = id;
    input.info.name = b->names.items[id];
    b->declared.items[id] = declared;
    pm_allocated(&b->reader, PM_PUSH(b->reader.arena, &b->inputs, input));
}

void pm_draft_add_weight(pumice_builder *b, int id, const pm_array *array)
{
    if (!b->reader.status)
        pm_allocated(&b->reader,
                     PM_PUSH(b->reader.arena, &b->weights, (pm_model_weight){id, *array}));
}

void pm_draft_add_node(pumice_builder *b, pm_model_node node)
{
    if (!b->reader.status)
        pm_allocated(&b->reader, PM_PUSH(b->reader.arena, &b->nodes, node));
}

void pm_draft_include(pumice_builder *b, pumice_model *model)
{
    pm_reader *r = &b->reader;
    const pm_model *part = &model->content;
    pm_model *whole = r->model;
    whole->expanded_nodes += part->expanded_nodes;
    if (whole->nesting <= part->nesting)
        whole->nesting = part->nesting + 1;
    if (whole->max_nodes < part->max_nodes)
        whole->max_nodes = part->max_nodes;
    pm_within_limit(r, whole->expanded_nodes, whole->max_nodes, "nodes");
    pm_within_limit(r, whole->nesting, PM_MAX_NESTING, "levels of models within models");

    pm_key key = pm_address_key(model);
    if (r->status || pm_table_get(&b->kept, key))
        return;
    bool room = pm_table_put(&b->kept, key, model) && PM_PUSH(r->arena, &b->model->parts, model);
    if (room)
        pm_model_retain(model);
    whole->borrows_files = true;
    for (size_t i = 0; room && i < part->files.count; i++)
        room = PM_PUSH(r->arena, &whole->files, part->files.items[i]);
    pm_allocated(r, room);
}

/* ---- Values ---- */

static int define(pumice_builder *b, const char *name, const char *otherwise)
{
    return name ? pm_draft_define(b, pm_draft_text(b, name)) : pm_draft_define_like(b, otherwise);
}

// NULL after a failure.
static const pm_declaration *declare(pumice_builder *builder, pumice_type type,
                                     const int64_t *shape, int32_t rank)
{
    pm_reader *r = &builder->reader;
    size_t count = rank == -1 ? 0 : (size_t)rank;
    if (pumice_type_bits(type) == 0)
        pm_misuse(builder, "%d is not an element type", (int)type);
    pm_within_limit(r, count, PM_MAX_RANK, "dimensions");
    pm_declaration *declared = PM_KEEP(r, pm_declaration, 1);
    int64_t *dims = PM_KEEP(r, int64_t, count);
    const char **dim_names = PM_KEEP(r, const char *, count);
    if (!declared || !dims || !dim_names)
        return NULL;
    for (size_t axis = 0; axis < count && pm_draft_require(builder, shape, "shape"); axis++) {
        dims[axis] = shape[axis];
        if (dims[axis] < -1)
            pm_misuse(builder, "dimension %zu is below -1", axis);
    }
    declared->info = (pumice_value_info){NULL, dims, dim_names, rank, type};
    return declared;
}

pumice_value pumice_builder_input(pumice_builder *builder, const char *name, pumice_type type,
                                  const int64_t *shape, int32_t rank)
{
    const pm_declaration *declared =
        pm_draft_open(builder) ? declare(builder, type, shape, rank) : NULL;
    if (!declared)
        return 0;
    int id = define(builder, name, "input");
    pm_draft_add_input(builder, id, declared);
    return builder->reader.status ? 0 : id + 1;
}

void pumice_builder_declare(pumice_builder *builder, pumice_value value, pumice_type type,
                            const int64_t *shape, int32_t rank)
{
    if (!pm_draft_open(builder))
        return;
    if (!value)
        pm_misuse(builder, "a declaration needs a value");
    const pm_declaration *declared = declare(builder, type, shape, rank);
    int id = pm_draft_use(builder, value);
    if (id != PM_NO_VALUE)
        builder->declared.items[id] = declared;
}

pumice_value pumice_builder_constant(pumice_builder *builder, const char *name, pumice_type type,
                                     const int64_t *shape, int32_t rank, const void *data)
{
    if (!pm_draft_open(builder))
        return 0;
    pm_array array = pm_draft_array(builder, &(pumice_array){data, shape, rank, type});
    int id = define(builder, name, "constant");
    pm_draft_add_weight(builder, id, &array);
    return builder->reader.status ? 0 : id + 1;
}

void pumice_builder_output(pumice_builder *builder, const char *name, pumice_value value)
{
    if (!pm_draft_open(builder))
        return;
    if (!value)
        pm_misuse(builder, "an output needs a value");
    int id = pm_draft_use(builder, value);
    if (id == PM_NO_VALUE)
        return;
    const pm_declaration *known = builder->declared.items[id];
    pm_declaration output = known ? *known : (pm_declaration){.info.rank = -1};
    if (name && strcmp(name, builder->names.items[id]) != 0) {
        pumice_node rename = PUMICE_NODE(.op_type = "Identity", .inputs = &value, .input_count = 1,
                                         .output_names = &name);
        id = pumice_builder_node(builder, &rename, NULL) - 1;
    }
    if (id == PM_NO_VALUE)
        return;
    output.value = id;
    output.info.name = builder->names.items[id];
    pm_allocated(&builder->reader, PM_PUSH(builder->reader.arena, &builder->outputs, output));
}

const char *pumice_builder_name(const pumice_builder *builder, pumice_value value)
{
    bool known = builder && value > 0 && (size_t)value <= builder->names.count;
    return known ? builder->names.items[value - 1] : NULL;
}

pumice_value pumice_builder_find(const pumice_builder *builder, const char *name)
{
    const int *id = builder && name ? pm_table_get(&builder->ids, pm_string_key(name)) : NULL;
    return id ? *id + 1 : 0;
}

#include "runtime/custom/custom.h"

#include <string.h>

#include "base/element.h"
#include "runtime/arguments.h"

static pm_key operator_key(const char *domain, const char *op_type)
{
    bool standard = !domain || strcmp(domain, "ai.onnx") == 0;
    return pm_hash(pm_string_key(standard ? "" : domain), op_type, strlen(op_type));
}

static pumice_status register_operator(pm_arena *arena, const void *given, pm_table *registry,
                                       pumice_error *err)
{
    pumice_operator own;
    PM_TRY(pm_read_options(&own, sizeof own, given, err));
    PM_REQUIRE(err, own.op_type, "op_type");
    if (!own.lower == !own.compute)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%.80s needs either lower or compute",
                       own.op_type);
    pm_key key = operator_key(own.domain, own.op_type);
    if (pm_table_get(registry, key))
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%.80s is given twice", own.op_type);

    pm_custom_operator *custom = PM_NEW(arena, pm_custom_operator, 1);
    const char *name = pm_arena_copy(arena, own.op_type, strlen(own.op_type) + 1);
    if (!custom || !name || !pm_table_put(registry, key, custom))
        return pm_out_of_memory(err);
    own.op_type = own.domain = NULL;
    custom->given = own;
    custom->row = (pm_operator){
        .name = name,
        .inputs = {0, PM_VARIADIC - 1}, // any number, of which any may be left out
        .lower = own.lower ? pm_lower_custom_graph : pm_lower_custom_host,
    };
    return PUMICE_OK;
}

pumice_status pm_register_operators(pm_arena *arena, const pumice_operator *operators, size_t count,
                                    pm_table *registry, pumice_error *err)
{
    *registry = pm_table_in_arena(arena);
    PM_REQUIRE(err, operators || count == 0, "operators");
    for (size_t i = 0; i < count; i++) {
        const char *item = (const char *)operators + i * operators->size;
        pumice_status status = register_operator(arena, item, registry, err);
        if (status != PUMICE_OK)
            return pm_fail_at(err, status, "custom operator %zu", i);
    }
    return PUMICE_OK;
}

const pm_operator *pm_find_custom(const pm_table *registry, const pm_model_node *node)
{
    return registry->count ? pm_table_get(registry, operator_key(node->domain, node->op_type))
                           : NULL;
}

pumice_status pm_show_array(pm_arena *arena, const pm_array *array, pumice_type type,
                            pumice_array *shown, pumice_error *err)
{
    *shown = (pumice_array){array->data, array->shape.dims, array->shape.rank, type};
    if (array->type == type && (uintptr_t)array->data % pm_type_bytes(type, 1) == 0)
        return PUMICE_OK;
    int64_t count = pm_shape_count(&array->shape);
    void *copy = PM_NEW(arena, char, pm_type_bytes(type, count));
    if (!copy)
        return pm_out_of_memory(err);
    pm_convert(copy, type, array->data, array->type, count);
    shown->data = copy;
    return PUMICE_OK;
}

static pumice_status show_attribute(pm_arena *arena, const pm_attribute *own,
                                    pumice_attribute *shown, pumice_error *err)
{
    bool list = own->kind >= PM_ATTRIBUTE_FLOATS && own->kind <= PM_ATTRIBUTE_STRINGS;
    bool single = own->kind >= PM_ATTRIBUTE_FLOAT && own->kind <= PM_ATTRIBUTE_TENSOR;
    if (list ? own->count > UINT32_MAX : !single || own->count != 1)
        return pm_fail(err, PUMICE_UNSUPPORTED,
                       "a custom operator cannot take the attribute \"%.200s\", which is not "
                       "numbers, strings or a tensor",
                       own->name);
    *shown = (pumice_attribute){own->name, own->ints, (uint32_t)own->count,
                                (pumice_attribute_kind)own->kind};
    if (own->kind == PM_ATTRIBUTE_STRING)
        shown->data = own->strings[0];
    if (own->kind != PM_ATTRIBUTE_TENSOR)
        return PUMICE_OK;
    pumice_array *array = PM_NEW(arena, pumice_array, 1);
    shown->data = array;
    return array ? pm_show_array(arena, own->tensors, own->tensors->type, array, err)
                 : pm_out_of_memory(err);
}

pumice_status pm_show_attributes(pm_arena *arena, const pm_attribute *attributes, size_t count,
                                 pumice_use_info *use, pumice_error *err)
{
    pumice_attribute *shown = PM_NEW(arena, pumice_attribute, count);
    if (!shown)
        return pm_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        PM_TRY(show_attribute(arena, &attributes[i], &shown[i], err));
    use->attributes = shown;
    use->attribute_count = count;
    return PUMICE_OK;
}

const pumice_attribute *pumice_use_attribute(const pumice_use_info *use, const char *name,
                                             pumice_attribute_kind kind)
{
    for (size_t i = 0; use && name && i < use->attribute_count; i++) {
        if (use->attributes[i].kind == kind && strcmp(use->attributes[i].name, name) == 0)
            return &use->attributes[i];
    }
    return NULL;
}

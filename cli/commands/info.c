#include "commands.h"

static const char *const properties[] = {
    "format", "producer_name", "producer_version", "graph_name",
    "domain", "version",       "description",      "graph_description",
};

typedef const pumice_value_info *value_getter(const pumice_model *model, size_t index);

// A dimension is its size, or else its name, or else null.
static json_t *json_shape(const pumice_value_info *value)
{
    json_t *dims = value->rank < 0 ? json_null() : json_array();
    for (int32_t axis = 0; axis < value->rank; axis++)
        json_array_append_new(dims, value->shape[axis] >= 0 ? json_integer(value->shape[axis])
                                                            : json_text(value->dim_names[axis]));
    return dims;
}

static json_t *json_values(const pumice_model *model, value_getter *get)
{
    json_t *list = json_array();
    const pumice_value_info *value;
    for (size_t i = 0; (value = get(model, i)); i++)
        json_array_append_new(list,
                              json_pack("{s:o, s:s, s:o}", "name", json_text(value->name), "type",
                                        pumice_type_name(value->type), "shape", json_shape(value)));
    return list;
}

static void print_as_json(const pumice_model *model)
{
    json_t *metadata = json_object();
    for (size_t i = 0; i < pumice_model_metadata_count(model); i++) {
        json_t *key = json_text(pumice_model_metadata_key(model, i));
        json_object_set_new(metadata, json_string_value(key),
                            json_text(pumice_model_metadata_value(model, i)));
        json_decref(key);
    }
    json_t *report =
        json_pack("{s:o, s:o, s:o}", "inputs", json_values(model, pumice_model_input), "outputs",
                  json_values(model, pumice_model_output), "metadata", metadata);
    for (size_t i = 0; i < COUNT(properties); i++)
        json_object_set_new(report, properties[i],
                            json_text(pumice_model_property(model, properties[i])));
    print_json(report);
    json_decref(report);
}

static void print_values(const pumice_model *model, const char *title, value_getter *get)
{
    const pumice_value_info *value;
    for (size_t i = 0; (value = get(model, i)); i++)
        print_line(stdout, "%s %zu: %s %s", title, i, value->name, describe_value(value).text);
}

static void print_as_text(const pumice_model *model)
{
    for (size_t i = 0; i < COUNT(properties); i++) {
        const char *value = pumice_model_property(model, properties[i]);
        if (value && *value)
            print_line(stdout, "%s: %s", properties[i], value);
    }
    for (size_t i = 0; i < pumice_model_metadata_count(model); i++)
        print_line(stdout, "metadata %s: %.200s", pumice_model_metadata_key(model, i),
                   pumice_model_metadata_value(model, i));
    print_values(model, "input", pumice_model_input);
    print_values(model, "output", pumice_model_output);
}

bool command_info(const cli_options *options, pumice_error *error)
{
    pumice_model *model;
    if (pumice_model_load(options->operands.items[0], NULL, &model, error) != PUMICE_OK)
        return false;
    (options->json ? print_as_json : print_as_text)(model);
    pumice_model_free(model);
    return true;
}

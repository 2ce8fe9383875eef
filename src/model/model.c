#include "model/model.h"

#include <string.h>

#include "base/integers.h"

void pm_model_release(pm_model *model)
{
    for (size_t i = 0; !model->borrows_files && i < model->files.count; i++)
        pm_unmap_file(&model->files.items[i]);
    pm_arena_release(&model->arena);
    *model = (pm_model){0};
}

const char *pm_model_property(const pm_model *model, const char *key)
{
    const pm_model_entry properties[] = {
        {"format", model->format},
        {"producer_name", model->producer_name},
        {"producer_version", model->producer_version},
        {"graph_name", model->graph.name},
        {"domain", model->domain},
        {"description", model->description},
        {"graph_description", model->graph_description},
        {"version", model->version},
    };
    for (size_t i = 0; i < PM_COUNT(properties); i++)
        if (strcmp(properties[i].key, key) == 0)
            return properties[i].value;
    return NULL;
}

void pm_model_release_pages(const pm_model *model, const void *data, size_t bytes)
{
    for (size_t i = 0; i < model->files.count; i++)
        if (pm_release_pages(&model->files.items[i], data, bytes))
            return;
}

const pm_attribute *pm_find_attribute(const pm_attribute *attributes, size_t count,
                                      const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(attributes[i].name, name) == 0)
            return &attributes[i];
    return NULL;
}

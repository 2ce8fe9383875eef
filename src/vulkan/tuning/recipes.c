#include "vulkan/tuning/recipes.h"

#include <string.h>

enum {
    SWEEP_INTERVAL = 256, // new recipes
};

typedef struct pm_vk_recipe {
    struct pm_vk_recipe *next;
    pm_key key;
    bool used; // since the last sweep
    int variant_count;
    pumice_tuning tuned;
    float microseconds;
    pm_vk_candidate candidate; // its bindings name slots of the kernel, instead of buffers
    uint32_t parameters[];
} pm_vk_recipe;

pm_vk_recipes pm_vk_recipes_make(pm_vk_device *device)
{
    return (pm_vk_recipes){device, pm_table_make(&device->allocator), .sweep_at = SWEEP_INTERVAL};
}

static void sweep(pm_vk_recipes *recipes, bool everything)
{
    for (pm_vk_recipe **link = &recipes->all, *recipe; (recipe = *link);) {
        if (recipe->used && !everything) {
            recipe->used = false;
            link = &recipe->next;
            continue;
        }
        *link = recipe->next;
        pm_table_remove(&recipes->by_key, recipe->key);
        pm_vk_pipeline_release(recipes->device, recipe->candidate.pipeline);
        pm_release(&recipes->device->allocator, recipe);
    }
    recipes->sweep_at = recipes->by_key.count + SWEEP_INTERVAL;
}

void pm_vk_recipes_free(pm_vk_recipes *recipes)
{
    sweep(recipes, true);
    pm_table_release(&recipes->by_key);
}

pumice_status pm_vk_keep_recipe(pm_vk_recipes *recipes, const pm_vk_candidate *candidate,
                                pumice_error *err)
{
    const pm_vk_choice *choice = candidate->choice;
    if (pm_table_get(&recipes->by_key, choice->key))
        return PUMICE_OK;
    if (recipes->by_key.count >= recipes->sweep_at)
        sweep(recipes, false);

    size_t bytes = candidate->shader.parameter_count * sizeof(uint32_t);
    pm_vk_recipe *recipe = pm_allocate(&recipes->device->allocator, sizeof *recipe + bytes);
    if (!recipe || !pm_table_put(&recipes->by_key, choice->key, recipe)) {
        pm_release(&recipes->device->allocator, recipe);
        return pm_out_of_memory(err);
    }
    *recipe = (pm_vk_recipe){.next = recipes->all,
                             .key = choice->key,
                             .variant_count = choice->variant_count,
                             .tuned = choice->tuned,
                             .microseconds = choice->microseconds,
                             .candidate = *candidate};
    recipes->all = recipe;
    pm_vk_pipeline_hold(candidate->pipeline);

    pm_vk_shader *shader = &recipe->candidate.shader;
    shader->source = candidate->pipeline->source;
    if (bytes)
        memcpy(recipe->parameters, shader->parameters, bytes);
    for (int i = 0; i < shader->binding_count; i++)
        shader->bindings[i].buffer = pm_vk_slot_of(choice->kernel, shader->bindings[i].buffer);
    return PUMICE_OK;
}

pumice_status pm_vk_follow_recipe(pm_vk_recipes *recipes, pm_vk_choice *choice, pm_arena *arena,
                                  pumice_error *err)
{
    pm_vk_recipe *recipe = pm_table_get(&recipes->by_key, choice->key);
    if (!recipe)
        return PUMICE_OK;
    pm_vk_candidate *known = pm_arena_copy(arena, &recipe->candidate, sizeof *known);
    const uint32_t *parameters = pm_arena_copy(
        arena, recipe->parameters, recipe->candidate.shader.parameter_count * sizeof(uint32_t));
    if (!known || !parameters)
        return pm_out_of_memory(err);

    recipe->used = true;
    pm_vk_pipeline_hold(known->pipeline);
    known->choice = choice;
    known->fresh = false;
    pm_vk_shader *shader = &known->shader;
    shader->parameters = parameters;
    for (int i = 0; i < shader->binding_count; i++)
        shader->bindings[i].buffer = pm_vk_buffer_in(choice->kernel, shader->bindings[i].buffer);

    choice->known = known;
    choice->chosen = known->variant;
    choice->variant_count = recipe->variant_count;
    choice->tuned = recipe->tuned;
    choice->microseconds = recipe->microseconds;
    return PUMICE_OK;
}

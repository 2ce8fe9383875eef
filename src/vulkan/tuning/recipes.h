// How a workspace's latest kernels were made to run, by their keys. Most kernels of a plan for new
// shapes are ones that earlier plans had, and these need neither ranking nor GLSL again.
#ifndef PUMICE_VULKAN_TUNING_RECIPES_H
#define PUMICE_VULKAN_TUNING_RECIPES_H

#include "vulkan/tuning/candidates.h"

typedef struct pm_vk_recipes {
    pm_vk_device *device;
    pm_table by_key;
    struct pm_vk_recipe *all;
    size_t sweep_at; // the count at which those that have not been used of late go
} pm_vk_recipes;

// Allocates nothing.
pm_vk_recipes pm_vk_recipes_make(pm_vk_device *device);
void pm_vk_recipes_free(pm_vk_recipes *recipes);

// Takes note of a candidate whose pipeline is built.
pumice_status pm_vk_keep_recipe(pm_vk_recipes *recipes, const pm_vk_candidate *candidate,
                                pumice_error *err);

// If there is a recipe for the choice's key, makes the choice as it was made then, and gives it a
// `known` candidate in `arena`, which holds its pipeline.
pumice_status pm_vk_follow_recipe(pm_vk_recipes *recipes, pm_vk_choice *choice, pm_arena *arena,
                                  pumice_error *err);

#endif

// The pieces of a hook: loop counters from indices, loads, a kernel's steps, and its store.
// In a hook, `i3` is the counter of loop 3 and `s5` the value of step 5.
#ifndef PUMICE_VULKAN_SHADERS_HOOKS_H
#define PUMICE_VULKAN_SHADERS_HOOKS_H

#include "vulkan/shaders/writer.h"

typedef struct pm_hook {
    int loop; // covers 4 iterations of this loop, whose counter is that of the first; or -1
    // A step's expression once it is known. Set one beforehand to have it from elsewhere.
    const char *names[PM_MAX_STEPS];
    bool is_vector[PM_MAX_STEPS];
} pm_hook;

/* ---- formulas.c ---- */

// Scalars are float, int, uint, bool or wide.
const char *pm_glsl_type(pm_writer *w, pumice_type type, bool vector);
const char *pm_glsl_literal(pm_writer *w, pumice_type type, pm_scalar value, bool fixed);

// A scalar expression. `operand` is the type of the last argument.
const char *pm_formula(pm_writer *w, pm_op op, pumice_type operand, pumice_type result,
                       const char *const *args);

/* ---- accesses.c ---- */

// Declares the counters of a role's loops from `index`. Gives a condition that is false in the
// padding of a loop other than the hook's own, where the counter is clamped; or NULL.
const char *pm_write_counters(pm_writer *w, const pm_hook *hook, pm_loop_role role,
                              const char *index);

// Whether every `width` iterations of `loop` touch one aligned run of elements, under one bound.
bool pm_is_aligned(const pm_kernel *kernel, const pm_access *access, int loop, int width);

// Whether the store can write whole vectors along `loop`, even where the last one is cut short.
bool pm_stores_whole_vectors(const pm_program *program, const pm_kernel *kernel, int loop);

// In lane j if `each_lane`, or else in the first. The condition is NULL without bounds.
const char *pm_address(pm_writer *w, const pm_hook *hook, const pm_access *access, bool each_lane);
const char *pm_condition(pm_writer *w, const pm_hook *hook, const pm_access *access,
                         bool each_lane);

// One element, and an aligned vector. NULL if its storage has no vector load.
const char *pm_load_element(pm_writer *w, int buffer, const char *address);
const char *pm_load_vector(pm_writer *w, int buffer, const char *address,
                           pm_vk_weight_format format);

void pm_write_store(pm_writer *w, const pm_hook *hook);

/* ---- steps.c ---- */

// Computes the step and what it needs, apart from what the hook has names for.
void pm_write_steps(pm_writer *w, pm_hook *hook, int step);

// A written step in lane j, and as a whole vector if the hook has them.
const char *pm_lane_of(pm_writer *w, const pm_hook *hook, int step);
const char *pm_whole(pm_writer *w, const pm_hook *hook, int step);

// Whether lane j is within the hook's loop; NULL if it always is.
const char *pm_lane_exists(pm_writer *w, const pm_hook *hook);

#endif

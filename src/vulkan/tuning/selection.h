// A program's distinct kernels, and the variant that each is to use.
#ifndef PUMICE_VULKAN_TUNING_SELECTION_H
#define PUMICE_VULKAN_TUNING_SELECTION_H

#include "vulkan/device/device.h"

// Stands for all the kernels of a program that have one key.
typedef struct pm_vk_choice {
    const pm_kernel *kernel; // the first of them
    pm_key key;
    double work; // see pm_vk_work
    pm_vk_variant variants[PM_VK_MAX_VARIANTS];
    int variant_count;
    int chosen;
    pumice_tuning tuned; // how it was chosen
    float microseconds;  // when it was timed
    // Set by pm_vk_follow_recipe, and then `variants` is not filled.
    struct pm_vk_candidate *known;
} pm_vk_choice;

typedef struct pm_vk_selection {
    pm_vk_context context;
    pm_vk_choice *choices;
    size_t count;
    size_t *choice_of; // by kernel
} pm_vk_selection;

// Lists the kernels; then chooses by earlier tuning, or else by the cost model, for those that are
// not known. The selection lives in `arena`.
pumice_status pm_vk_list_choices(pm_vk_selection *selection, pm_arena *arena, pm_vk_device *device,
                                 const pm_program *program, bool images, bool specialise,
                                 pumice_error *err);
void pm_vk_make_choices(pm_vk_selection *selection, pm_vk_device *device);

// Keeps a tuned choice for later programs and later processes.
pumice_status pm_vk_remember_choice(pm_vk_device *device, const pm_vk_choice *choice,
                                    pumice_error *err);

// The time of all the program's kernels, as the tuner measured them; infinity unless it has.
double pm_vk_tuned_microseconds(const pm_vk_selection *selection);

// A kernel's slots are its store, then its loads. Kernels of one key use their slots alike.
int pm_vk_slot_of(const pm_kernel *kernel, int buffer);
int pm_vk_buffer_in(const pm_kernel *kernel, int slot);

// A binding of a shader that was generated for `choice->kernel`, as it applies to `kernel`.
pm_vk_binding pm_vk_rebind(const pm_vk_choice *choice, const pm_kernel *kernel,
                           pm_vk_binding binding);

// Gives the dump callback, if there is one, the choice's kernel and what `dump` holds besides.
void pm_vk_report(const pm_vk_device *device, const pm_vk_selection *selection,
                  const pm_vk_choice *choice, pm_vk_dump dump);

#endif

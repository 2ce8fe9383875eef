// A workgroup computes one part. A template has these hooks and definitions:
//   source0(at), source0_four(at)  an element of a source, and the four from a multiple of 4
//   RESULT                         the result's array of words
//   SOURCE0_2, RESULT_1, SETTING   sizes by axis, and the setting
#include "vulkan/shaders/procedures.h"

#include <stdio.h>

#include "base/integers.h"
#include "ir/procedure.h"
#include "vulkan/kernel_sources.h"
#include "vulkan/shaders/hooks.h"

enum {
    THREADS = 128, // the most that every device has; the templates count on it
};

static const struct {
    const char *libraries[2], *main;
} templates[PM_PROCEDURE_COUNT] = {
    [PM_COUNT_DIGITS] = {{pm_glsl_digits}, pm_glsl_count_digits},
    [PM_PLACE_DIGITS] = {{pm_glsl_digits}, pm_glsl_place_digits},
    [PM_COVER_PIXELS] = {{pm_glsl_tiles}, pm_glsl_cover_pixels},
    [PM_FIND_SILHOUETTES] = {{NULL}, pm_glsl_find_silhouettes},
    [PM_BLEND_SPLATS] = {{pm_glsl_tiles, pm_glsl_splats}, pm_glsl_blend_splats},
    [PM_UNBLEND_SPLATS] = {{pm_glsl_tiles, pm_glsl_splats}, pm_glsl_unblend_splats},
};

static void define_sizes(pm_writer *w, const char *name, const int64_t *sizes)
{
    for (int axis = 0; axis < PM_MAX_PROCEDURE_RANK && sizes[axis]; axis++)
        pm_write_define(w, pm_say(w, "%s_%d", name, axis), pm_uint(w, sizes[axis], UINT32_MAX));
}

static void write_source(pm_writer *w, int k, const pm_step *load)
{
    int buffer = load->access->buffer;
    define_sizes(w, pm_say(w, "SOURCE%d", k), w->kernel->procedure->sources[k]);
    pm_write(w, "%s source%d(uint at) { return %s; }\n", pm_glsl_type(w, load->type, false), k,
             pm_load_element(w, buffer, "at"));
    pm_write(w, "%s source%d_four(uint at) { return %s; }\n", pm_glsl_type(w, load->type, true), k,
             pm_load_vector(w, buffer, "at", 0));
}

pumice_status pm_write_procedure(pm_writer *w, pumice_error *err)
{
    const pm_kernel *kernel = w->kernel;
    const pm_procedure_use *use = kernel->procedure;
    const pm_procedure_rules *rules = pm_rules_of(use->procedure);
    snprintf(w->shader->name, sizeof w->shader->name, "%s", rules->name);
    pm_define_int(w, "DIGITS", PM_DIGITS);
    pm_define_int(w, "DIGIT_BLOCK", PM_DIGIT_BLOCK);
    pm_define_int(w, "TILE_SIDE", PM_TILE_SIDE);
    pm_define_int(w, "LONGEST_WALK", PM_LONGEST_WALK);
    pm_write_define(w, "SETTING", pm_uint(w, use->setting, UINT32_MAX));
    pm_write_define(w, "RESULT", pm_bind(w, kernel->store.buffer, PM_VIEW_WORDS, 0));
    define_sizes(w, "RESULT", use->result);

    const pm_step *anchor = &kernel->steps[kernel->anchor];
    for (int k = 0; k < anchor->arg_count; k++)
        write_source(w, k, &kernel->steps[anchor->args[k]]);
    const char *const *libraries = templates[use->procedure].libraries;
    for (size_t i = 0; i < PM_COUNT(templates[0].libraries) && libraries[i]; i++)
        pm_write(w, "\n%s", libraries[i]);
    return pm_finish_shader(w, templates[use->procedure].main, THREADS, rules->count_parts(use),
                            err);
}

#include "ir/procedure.h"

#include <assert.h>
#include <string.h>

#include "ir/define.h"
#include "ir/procedures/procedures.h"

const pm_procedure_rules *pm_rules_of(int64_t procedure)
{
    static const pm_procedure_rules *const rules[PM_PROCEDURE_COUNT] = {
        &pm_count_digits,     &pm_place_digits, &pm_cover_pixels,
        &pm_find_silhouettes, &pm_blend_splats, &pm_unblend_splats,
    };
    return rules[procedure];
}

int pm_read_sources(pm_value value)
{
    return value->source_count - pm_rules_of(value->procedure)->accumulates;
}

static void copy_sizes(int64_t *sizes, pm_value value)
{
    memcpy(sizes, value->shape.dims, (size_t)value->shape.rank * sizeof *sizes);
}

pm_procedure_use pm_use_of(pm_value value)
{
    pm_procedure_use use = {value->procedure, value->setting};
    for (int k = 0; k < pm_read_sources(value); k++)
        copy_sizes(use.sources[k], value->sources[k]);
    copy_sizes(use.result, value);
    return use;
}

pm_value pm_run_procedure(pm_builder *b, pm_procedure procedure, int setting,
                          const pm_value sources[PM_MAX_PROCEDURE_SOURCES], pumice_type type,
                          const pm_shape *shape)
{
    if (pm_failed(b))
        return pm_stand_in();
    pm_value all[PM_MAX_PROCEDURE_SOURCES + 1];
    int count = 0;
    for (; count < PM_MAX_PROCEDURE_SOURCES && sources[count]; count++) {
        all[count] = sources[count];
        assert(pumice_type_bits(all[count]->type) == 32 &&
               pm_rank(all[count]) <= PM_MAX_PROCEDURE_RANK);
    }
    if (pm_rules_of(procedure)->accumulates)
        all[count++] = pm_full(b, type, shape, 0);
    pm_definition draft = {.kind = PM_PROCEDURE,
                           .type = type,
                           .shape = *shape,
                           .procedure = procedure,
                           .setting = setting,
                           .source_count = count,
                           .sources = all};
    return pm_intern(b, &draft);
}

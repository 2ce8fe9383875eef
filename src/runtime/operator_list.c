// The operator table, as diagnostics.h shows it.
#include "pumice/diagnostics.h"
#include "runtime/control.h"

// Whether another row of the same name serves earlier opsets.
static bool has_earlier_row(const pm_family *family, const pm_operator *row)
{
    return pm_find_operator(family->domain, row->name, row->since - 1) != NULL;
}

void pumice_operator_list(void (*visit)(void *user, const pumice_operator_info *info), void *user)
{
    if (!visit)
        return;
    for (size_t f = 0; pm_family_at(f); f++) {
        const pm_family *family = pm_family_at(f);
        for (size_t i = 0; i < family->count; i++) {
            const pm_operator *row = &family->operators[i];
            if (!has_earlier_row(family, row))
                visit(user, &(pumice_operator_info){family->domain, row->name, row->since});
        }
    }
    for (size_t i = 0; pm_control_at(i); i++) {
        const pm_control *control = pm_control_at(i);
        visit(user, &(pumice_operator_info){control->domain, control->name, control->since});
    }
}

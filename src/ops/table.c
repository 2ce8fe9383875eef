// Finding an operator's row, and lowering a node through it.
#include <string.h>

#include "ops/operator.h"

static const pm_family *const families[] = {
#define PM_FAMILY(name) &pm_##name##_family,
#include "ops/families.h"
#undef PM_FAMILY
};

const pm_family *pm_family_at(size_t index)
{
    return index < PM_COUNT(families) ? families[index] : NULL;
}

const pm_operator *pm_find_operator(const char *domain, const char *name, int opset)
{
    const pm_operator *best = NULL;
    for (size_t f = 0; f < PM_COUNT(families); f++) {
        if (strcmp(families[f]->domain, domain) != 0)
            continue;
        for (size_t k = 0; k < families[f]->count; k++) {
            const pm_operator *row = &families[f]->operators[k];
            if (row->name[0] == name[0] && strcmp(row->name, name) == 0 && row->since <= opset &&
                (!best || row->since > best->since))
                best = row;
        }
    }
    return best;
}

static void check_inputs(pm_builder *b, const pm_node *node)
{
    const pm_operator *op = node->op;
    size_t least = (size_t)op->inputs.least, most = (size_t)op->inputs.most;
    if (node->input_count < least || node->input_count > most) {
        bool few = node->input_count < least;
        const char *bound = few ? "at least " : "at most ";
        size_t limit = few ? least : most;
        pm_invalid(b, "takes %s%zu input%s, got %zu", least == most ? "" : bound, limit,
                   limit == 1 ? "" : "s", node->input_count);
    }
    for (size_t k = 0; !op->containers && k < node->input_count; k++) {
        if (node->inputs[k].kind == PM_OPERAND_SEQUENCE)
            pm_invalid(b, "input %zu must be a tensor, not a sequence", k);
        if (node->inputs[k].kind == PM_OPERAND_ABSENT && (k < least || most == PM_VARIADIC))
            pm_invalid(b, "input %zu is required", k);
    }
}

pumice_status pm_lower_node(pm_builder *b, const pm_node *node)
{
    check_inputs(b, node);
    if (node->output_count == 0)
        pm_invalid(b, "has no outputs");
    if (pm_failed(b))
        return b->status;

    pm_value first = node->op->lower(b, node);
    if (first)
        pm_set_output(node, 0, first);
    for (size_t k = 1; k < node->output_count; k++)
        if (node->outputs[k].kind == PM_OPERAND_ABSENT &&
            (!node->output_ids || node->output_ids[k] != PM_NO_VALUE))
            pm_invalid(b, "gives %zu output%s, not %zu", k, k == 1 ? "" : "s", node->output_count);
    return b->status;
}

#include "passes/print.h"

#include <inttypes.h>

#include "ir/procedure.h"

static void print_origin(pm_text *text, const pm_origin *origin)
{
    pm_text_append(text, " ");
    pm_text_append_json(text, origin->op_type);
    pm_text_append(text, ":");
    pm_text_append_json(text, origin->name);
}

static void print_value(pm_text *text, const pm_graph *graph, pm_value value)
{
    static const char *const names[] = {"input",   "constant", "index",    "reshape", "view",
                                        "map",     "reduce",   "contract", "concat",  "gather",
                                        "scatter", "scan",     "sort"};
    pm_primitive kind = value->kind;
    pm_text_printf(text, "v%d: %s%s = %s", value->id, pumice_type_name(value->type),
                   pm_shape_text(&value->shape).text,
                   kind == PM_PROCEDURE ? pm_rules_of(value->procedure)->name : names[kind]);
    if (kind == PM_MAP || kind == PM_REDUCE || kind == PM_SCATTER || kind == PM_SCAN)
        pm_text_printf(text, " %s", pm_op_name(value->op));
    for (int s = 0; s < value->source_count; s++)
        pm_text_printf(text, " v%d", value->sources[s]->id);
    if (kind == PM_REDUCE || kind == PM_CONTRACT)
        pm_text_printf(text, " axes=0x%" PRIx32, value->axes);
    if (kind == PM_INDEX || kind == PM_CONCAT || kind == PM_SCAN || kind == PM_SORT)
        pm_text_printf(text, " axis=%d", value->axis);
    if (value->origin >= 0) {
        pm_text_append(text, "  #");
        print_origin(text, &graph->origins.items[value->origin]);
    }
    pm_text_append(text, "\n");
}

void pm_print_graph(pm_text *text, const pm_graph *graph)
{
    for (size_t i = 0; i < graph->values.count; i++)
        print_value(text, graph, graph->values.items[i]);
}

void pm_print_kernel_summary(pm_text *text, const pm_kernel *kernel)
{
    static const char *const kinds[] = {"map", "rows", "contract", "scatter", "scan", "sort"};
    static const char *const roles[] = {" ", " M=", " N=", " K="};
    if (kernel->procedure) {
        pm_text_append(text, pm_rules_of(kernel->procedure->procedure)->name);
        return;
    }
    pm_text_append(text,
                   kernel->feeder && kernel->feeder->feeder ? "attention" : kinds[kernel->kind]);
    for (int l = 0; l < kernel->loop_count; l++) {
        pm_loop_role role = kernel->loops[l].role;
        pm_text_printf(text, "%s%" PRId64,
                       l && kernel->loops[l - 1].role == role ? "x" : roles[role],
                       kernel->loops[l].size);
    }
}

static void print_linear(pm_text *text, const pm_linear *linear)
{
    pm_text_printf(text, "%" PRId64, linear->offset);
    for (int l = 0; l < PM_MAX_LOOPS; l++)
        if (linear->stride[l])
            pm_text_printf(text, " %+" PRId64 "*i%d", linear->stride[l], l);
}

static void print_bounds(pm_text *text, const pm_access *access)
{
    for (int b = 0; b < access->bound_count; b++) {
        pm_text_append(text, " if 0 <= ");
        print_linear(text, &access->bounds[b].at);
        pm_text_printf(text, " < %" PRId64, access->bounds[b].limit);
    }
}

static void print_access(pm_text *text, const pm_access *access)
{
    pm_text_printf(text, "b%d[", access->buffer);
    print_linear(text, &access->at);
    for (int k = 0; k < access->index_count; k++)
        pm_text_printf(text, " %+" PRId64 "*s%d", access->index_stride[k], access->index[k]);
    pm_text_append(text, "]");
    print_bounds(text, access);
}

static void print_step(pm_text *text, const pm_step *step)
{
    static const char *const names[] = {"",        "index ",    "inside", "",     "",
                                        "reduce ", "contract ", "scan ",  "sort", "procedure"};
    pm_text_append(text, names[step->kind]);
    if (step->kind == PM_STEP_LITERAL && pm_type_is_float(step->type)) {
        pm_text_append(text, pm_double_text(step->literal.f).text);
    } else if (step->kind == PM_STEP_LITERAL) {
        pm_text_printf(text, "%" PRId64, step->literal.i);
    } else if (step->kind == PM_STEP_INDEX) {
        print_linear(text, &step->access->at);
    } else if (step->kind == PM_STEP_INSIDE) {
        print_bounds(text, step->access);
    } else if (step->kind == PM_STEP_LOAD) {
        print_access(text, step->access);
    } else {
        pm_text_append(text, step->kind >= PM_STEP_SORT ? "" : pm_op_name(step->op));
        for (int a = 0; a < step->arg_count; a++)
            pm_text_printf(text, " s%d", step->args[a]);
    }
}

static void print_kernel(pm_text *text, const pm_kernel *kernel, int number)
{
    if (kernel->feeder)
        print_kernel(text, kernel->feeder, number);
    pm_text_printf(text, "kernel %d, stage %d: ", number, kernel->stage);
    pm_print_kernel_summary(text, kernel);
    pm_text_append(text, "  #");
    for (int o = 0; o < kernel->origin_count; o++)
        print_origin(text, &kernel->origins[o]);
    for (int s = 0; s < kernel->step_count; s++) {
        pm_text_printf(text, "\n    s%d: %s = ", s, pumice_type_name(kernel->steps[s].type));
        print_step(text, &kernel->steps[s]);
    }
    pm_text_append(text, "\n    ");
    print_access(text, &kernel->store);
    pm_text_printf(text, " <- %s s%d\n", pm_op_name(kernel->combine), kernel->result);
}

void pm_print_program(pm_text *text, const pm_program *program)
{
    static const char *const kinds[] = {"input", "output", "constant", "temporary"};
    for (int b = 0; b < program->buffer_count; b++) {
        const pm_buffer *buffer = &program->buffers[b];
        pm_text_printf(text, "b%d: %s, %" PRId64 " of %s\n", b, kinds[buffer->kind], buffer->count,
                       pumice_type_name(buffer->storage));
    }
    for (int k = 0; k < program->kernel_count; k++)
        print_kernel(text, &program->kernels[k], k);
}

// Finding the first node whose result differs from the reference's.
#include <math.h>

#include "base/element.h"
#include "runtime/arguments.h"
#include "runtime/session.h"

typedef struct checker {
    pumice_session *session;
    const pumice_tensor *const *inputs;
    size_t input_count;
    pumice_error *err;
    pumice_check_report *report;
    uint32_t calls; // every session starts from the same count, and so draws the same numbers

    size_t count;
    int *ids;                       // each value that the outputs need, in the order of the nodes
    const pm_model_node **nodes;    // that make them
    const pumice_tensor **expected; // the first cell of each; only tensors are compared
} checker;

typedef struct difference {
    pumice_finding finding;
    double error;
} difference;

static double number_at(const pumice_tensor *tensor, int64_t index)
{
    pm_scalar value = pm_element_load(tensor->type, tensor->port.host, index);
    return pm_scalar_cast(value, tensor->type, PUMICE_FLOAT64).f;
}

static difference compare(const pumice_tensor *got, const pumice_tensor *expected, double tolerance)
{
    if (got->type != expected->type || !pm_shape_equal(&got->shape, &expected->shape))
        return (difference){PUMICE_FINDING_DIVERGES, INFINITY};

    double largest = 0;
    double error = 0;
    int64_t count = got->type == PUMICE_UNDEFINED ? 0 : pm_shape_count(&got->shape);
    for (int64_t i = 0; i < count; i++) {
        double ours = number_at(got, i);
        double right = number_at(expected, i);
        if (isfinite(right) && !isfinite(ours))
            return (difference){PUMICE_FINDING_NOT_FINITE, INFINITY};
        if (isfinite(right)) {
            largest = fmax(largest, fabs(right));
            error = fmax(error, fabs(ours - right));
        } else if (isnan(right) ? !isnan(ours) : ours != right) {
            error = INFINITY;
        }
    }
    if (largest > 0)
        error /= largest;
    return (difference){error > tolerance ? PUMICE_FINDING_DIVERGES : PUMICE_FINDING_NONE, error};
}

static void blame(checker *c, size_t index, difference found)
{
    const pm_model_graph *graph = c->session->main.body.graph;
    const pm_model_node *node = c->nodes[index];
    c->report->finding = found.finding;
    c->report->error = found.error;
    c->report->node_index = (size_t)node->index;
    c->report->node = (pumice_node_info){pm_node_name(graph, node), node->op_type};
    c->report->value_name = graph->value_names[c->ids[index]];
}

// Runs a session that gives the values first..first+count-1, into its unread results.
static pumice_status compute(const checker *c, bool reference, size_t first, size_t count,
                             pumice_session **session)
{
    PM_TRY(pm_session_derive(c->session, reference, c->ids + first, count, session, c->err));
    (*session)->calls = c->calls;
    pm_run run = {.session = *session, .err = c->err};
    return pm_session_run(&run, c->inputs, c->input_count, NULL);
}

// Blames the first of these values with a finding, or else any with the largest error yet.
static pumice_status check_values(checker *c, size_t first, size_t count, bool *found)
{
    pumice_session *session;
    pumice_status status = compute(c, false, first, count, &session);
    *found = false;
    for (size_t i = first, cell = 0; status == PUMICE_OK && !*found && i < first + count; i++) {
        const pumice_tensor *got = session->unread_results.items[cell];
        cell += pm_operand_cells(got);
        difference d = compare(got, c->expected[i], c->report->tolerance);
        *found = d.finding != PUMICE_FINDING_NONE;
        if (*found || (!c->report->finding && d.error >= c->report->error))
            blame(c, i, d);
    }
    pumice_session_free(session);
    return status;
}

// Storing every value undoes fusion and narrow storage, and so hides their faults. This asks for
// one value at a time instead, and bisects from one that is known to be wrong.
static pumice_status bisect(checker *c, size_t wrong)
{
    for (size_t first = 0; first < wrong;) {
        size_t middle = first + (wrong - first) / 2;
        bool found;
        PM_TRY(check_values(c, middle, 1, &found));
        if (found)
            wrong = middle;
        else
            first = middle + 1;
    }
    return PUMICE_OK;
}

// Compares the session's own results, which it has just computed.
static pumice_status check_outputs(pm_arena *arena, checker *c)
{
    const pm_routine *routine = &c->session->main;
    const pumice_tensor **results =
        PM_NEW(arena, const pumice_tensor *, routine->body.graph->value_count);
    if (!results)
        return pm_out_of_memory(c->err);
    for (size_t i = 0; i < routine->output_count; i++)
        results[routine->output_ids[i]] = c->session->unread_results.items[i];

    for (size_t i = 0; i < c->count; i++) {
        if (!results[c->ids[i]])
            continue;
        difference d = compare(results[c->ids[i]], c->expected[i], c->report->tolerance);
        if (d.finding || d.error > c->report->error)
            blame(c, i, d);
        if (d.finding)
            return bisect(c, i);
    }
    return PUMICE_OK;
}

static pumice_status list_values(pm_arena *arena, checker *c)
{
    const pm_routine *routine = &c->session->main;
    const pm_model_graph *graph = routine->body.graph;
    size_t *needed_until = PM_NEW(arena, size_t, graph->value_count);
    c->ids = PM_NEW(arena, int, graph->value_count);
    c->nodes = PM_NEW(arena, const pm_model_node *, graph->value_count);
    c->expected = PM_NEW(arena, const pumice_tensor *, graph->value_count);
    if (!needed_until || !c->ids || !c->nodes || !c->expected)
        return pm_out_of_memory(c->err);

    pm_graph_call call = {
        .graph = graph, .output_ids = routine->output_ids, .output_count = routine->output_count};
    pm_find_uses(&call, needed_until);
    for (size_t n = 0; n < graph->node_count; n++) {
        const pm_model_node *node = &graph->nodes[n];
        for (size_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i] != PM_NO_VALUE && needed_until[node->outputs[i]]) {
                c->ids[c->count] = node->outputs[i];
                c->nodes[c->count++] = node;
            }
        }
    }
    return PUMICE_OK;
}

static pumice_status check(pm_arena *arena, checker *c, pumice_session **reference)
{
    pm_run run = {.session = c->session, .err = c->err};
    PM_TRY(pm_session_run(&run, c->inputs, c->input_count, NULL));
    PM_TRY(list_values(arena, c));
    PM_TRY(compute(c, true, 0, c->count, reference));
    for (size_t i = 0, cell = 0; i < c->count; i++) {
        c->expected[i] = (*reference)->unread_results.items[cell];
        cell += pm_operand_cells(c->expected[i]);
    }
    c->report->values_compared = c->count;

    bool found;
    PM_TRY(check_values(c, 0, c->count, &found));
    return found ? PUMICE_OK : check_outputs(arena, c);
}

pumice_status pumice_session_check(pumice_session *session, const pumice_tensor *const *inputs,
                                   size_t input_count, double tolerance,
                                   pumice_check_report *report, pumice_error *error)
{
    PM_REQUIRE(error, session, "session");
    PM_REQUIRE(error, report, "report");
    if (!(tolerance >= 0))
        return pm_fail(error, PUMICE_INVALID_ARGUMENT, "the tolerance must not be negative");
    if (tolerance == 0)
        tolerance = session->precision == PUMICE_PRECISION_FP16 ? 3e-2 : 1e-3;
    *report = (pumice_check_report){.node = {"", ""}, .value_name = "", .tolerance = tolerance};

    checker c = {session, inputs, input_count, error, report, session->calls};
    pm_arena arena = pm_arena_make(&session->device->allocator);
    pumice_session *reference = NULL;
    uint64_t refusals = session->device->budget.refusals;
    pumice_status status = check(&arena, &c, &reference);
    pumice_session_free(reference);
    pm_arena_release(&arena);
    return pm_blame_budget(&session->device->budget, refusals, status, error);
}

#include "runtime/iterate.h"

#include "base/element.h"

typedef struct loop_state {
    pm_call *call;
    const pm_segment *segment;
    pm_level *level; // the body's
    // The condition, then the carried operands: the last iteration's results, or with none yet, the
    // segment's operands.
    const pm_cells *results;
    size_t first_invariant; // among the segment's operands
} loop_state;

static pumice_tensor *initial_cell(const loop_state *loop, size_t index)
{
    return pm_cell(loop->call, loop->segment->operands[index]);
}

static pumice_tensor *state_cell(const loop_state *loop, size_t index)
{
    return loop->results ? loop->results->items[index] : initial_cell(loop, index);
}

// The index after the carried operands.
static size_t state_end(const loop_state *loop)
{
    size_t end = 1;
    for (size_t i = 0; i < loop->segment->loop.routine.body.carried_count; i++)
        end += pm_operand_cells(state_cell(loop, end));
    return end;
}

// The iteration's number takes the condition's place before the other arguments.
static pumice_status call_body(loop_state *loop, int64_t number)
{
    pm_run *run = loop->call->run;
    const pm_segment *segment = loop->segment;
    size_t end = state_end(loop);
    pm_call body = {
        .run = run,
        .routine = &segment->loop.routine,
        .level = loop->level,
        .argument_count = end + segment->operand_count - loop->first_invariant,
        .results = &loop->level->results[number % 2],
    };
    PM_TRY(pm_cells_grow(&loop->level->cells, body.argument_count, &run->session->arena, run->err));
    PM_TRY(pm_tensor_assign(pm_cell(&body, 0), &(pm_array){PUMICE_INT64, {0}, &number}, run->err));
    for (size_t i = 1; i < body.argument_count; i++) {
        pm_tensor_borrow(pm_cell(&body, i),
                         i < end ? state_cell(loop, i)
                                 : initial_cell(loop, loop->first_invariant + i - end));
    }
    loop->results = body.results;
    return pm_execute(&body);
}

static pumice_status add_row(const pm_run *run, pumice_tensor *stack, const pumice_tensor *row)
{
    pumice_error *err = run->err;
    uint64_t limit = run->session->inventory.max_tensor_bytes;
    if (stack->bytes + row->bytes > limit)
        return pm_fail(err, PUMICE_LIMIT_EXCEEDED,
                       "a scan output grows past the limit of %llu bytes",
                       (unsigned long long)limit);
    if (row->shape.rank == PM_MAX_RANK)
        return pm_fail(err, PUMICE_LIMIT_EXCEEDED, "a scan output has more than %d dimensions",
                       PM_MAX_RANK);
    pm_shape shape = {.rank = row->shape.rank + 1};
    for (int axis = 0; axis < row->shape.rank; axis++)
        shape.dims[axis + 1] = row->shape.dims[axis];
    if (stack->type == PUMICE_UNDEFINED)
        PM_TRY(pm_tensor_reserve(stack, row->type, &shape, NULL, err));

    shape.dims[0] = stack->shape.dims[0];
    if (row->type != stack->type || !pm_shape_equal(&shape, &stack->shape))
        return pm_fail(err, PUMICE_INVALID_MODEL,
                       "a scan output changes to %s %s, after rows that make %s %s",
                       pumice_type_name(row->type), pm_shape_text(&row->shape).text,
                       pumice_type_name(stack->type), pm_shape_text(&stack->shape).text);
    return pm_tensor_append(stack, row, err);
}

static pumice_status run_iterations(loop_state *loop)
{
    const pm_segment *segment = loop->segment;
    pumice_error *err = loop->call->run->err;
    for (int64_t number = segment->loop.first; number < segment->loop.end; number++) {
        pumice_tensor *condition = state_cell(loop, 0);
        PM_TRY(pm_tensor_fetch(condition, err));
        if (!pm_element_load(PUMICE_BOOL, condition->port.host, 0).i)
            break;

        pumice_status status = call_body(loop, number);
        size_t first_row = status == PUMICE_OK ? state_end(loop) : 0;
        for (size_t i = 0; status == PUMICE_OK && i < segment->loop.routine.body.stack_count; i++) {
            status = add_row(loop->call->run, pm_cell(loop->call, segment->first_output + i),
                             state_cell(loop, first_row + i));
        }
        if (status != PUMICE_OK)
            return pm_fail_at(err, status, "iteration %lld", (long long)number);
    }
    return PUMICE_OK;
}

// The next loop at this depth will reuse the results, so the carried values are copied out.
static pumice_status give_carried(const loop_state *loop, size_t first, size_t count)
{
    pm_call *call = loop->call;
    pumice_error *err = call->run->err;
    PM_TRY(pm_cells_grow(&call->level->cells, first + count, &call->run->session->arena, err));
    for (size_t i = 0; i < count; i++)
        PM_TRY(pm_tensor_copy(pm_cell(call, first + i), state_cell(loop, 1 + i), err));
    return PUMICE_OK;
}

pumice_status pm_iterate(pm_call *call, const pm_segment *segment, size_t *output_count)
{
    size_t stack_count = segment->loop.routine.body.stack_count;
    loop_state loop = {.call = call, .segment = segment, .level = call->level + 1};
    loop.first_invariant = state_end(&loop);

    const pm_array absent = {0};
    for (size_t i = 0; i < stack_count; i++)
        PM_TRY(pm_tensor_assign(pm_cell(call, segment->first_output + i), &absent, call->run->err));
    PM_TRY(run_iterations(&loop));

    size_t carried_cells = state_end(&loop) - 1;
    *output_count = stack_count + carried_cells;
    return give_carried(&loop, segment->first_output + stack_count, carried_cells);
}

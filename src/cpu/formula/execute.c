// The instructions that compute.
#include "cpu/formula/instruction.h"

pumice_type pm_held_as(pumice_type type)
{
    switch (type) {
    case PUMICE_FLOAT32:
    case PUMICE_INT32:
    case PUMICE_UINT32:
    case PUMICE_FLOAT64:
    case PUMICE_INT64:
    case PUMICE_UINT64:
        return type;
    default:
        return pm_type_is_float(type) ? PUMICE_FLOAT32 : PUMICE_INT32;
    }
}

bool pm_is_single(pumice_type type)
{
    return pm_held_as(type) == PUMICE_FLOAT32;
}

pm_scalar pm_block_get(const pm_block *block, pumice_type type, int64_t row, int64_t column)
{
    return pm_element_load(pm_held_as(type), block->data,
                           row * block->pitch + column * block->step);
}

void pm_block_set(const pm_block *block, pumice_type type, int64_t row, int64_t column,
                  pm_scalar value)
{
    pm_element_store(pm_held_as(type), block->data, row * block->pitch + column * block->step,
                     value);
}

void pm_fill_block(const pm_instruction *self, const pm_block *out, int64_t rows, int64_t columns)
{
    pm_block literal = {(void *)&self->literal, 0, 0};
    self->isa->helpers[self->wide ? PM_HELPER_COPY_WIDE : PM_HELPER_COPY](out, &literal, rows,
                                                                          columns);
}

void pm_pass_run(const pm_pass *pass, pm_frame *frame)
{
    for (const pm_instruction *next = pass->first; next < pass->end; next++)
        next->execute(next, frame);
}

void pm_execute_literal(const pm_instruction *self, pm_frame *frame)
{
    pm_values(frame)[self->id] = (pm_block){(void *)&self->literal, 0, 0};
}

void pm_execute_given(const pm_instruction *self, pm_frame *frame)
{
    pm_publish(self, frame, frame->given);
}

void pm_execute_fill(const pm_instruction *self, pm_frame *frame)
{
    pm_block out = pm_output(self, frame);
    pm_fill_block(self, &out, 1, pm_rows_of(self, frame) * pm_columns_of(self, frame));
}

void pm_execute_deliver(const pm_instruction *self, pm_frame *frame)
{
    self->function(&frame->out, &pm_values(frame)[self->args[0]], frame->rows, frame->columns);
}

static void map_elements(const pm_instruction *self, const pm_block *out, const pm_block *in,
                         int64_t rows, int64_t columns)
{
    pumice_type last = self->arg_types[self->arg_count - 1];
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            pm_scalar args[PM_MAX_ARGS];
            for (int i = 0; i < self->arg_count; i++)
                args[i] = pm_block_get(&in[i], self->arg_types[i], row, column);
            pm_block_set(out, self->type, row, column,
                         pm_op_apply(self->op, last, self->type, args));
        }
    }
}

void pm_execute_map(const pm_instruction *self, pm_frame *frame)
{
    int64_t rows = pm_rows_of(self, frame), columns = pm_columns_of(self, frame);
    pm_block out = pm_output(self, frame), in[PM_MAX_ARGS];
    bool dense = out.pitch == columns;
    for (int i = 0; i < self->arg_count; i++) {
        in[i] = pm_operand(self, frame, i);
        dense &= in[i].pitch == in[i].step * columns;
    }
    if (dense) {
        columns *= rows;
        rows = 1;
    }
    if (self->chain.links)
        self->isa->chain(self->chain, &out, in, rows, columns);
    else if (self->function)
        self->function(&out, in, rows, columns);
    else
        map_elements(self, &out, in, rows, columns);
}

// Applies each element in order to the running value, and copies that to `trail` if there is one.
static void fold_elements(const pm_instruction *self, const pm_frame *frame, const pm_block *trail)
{
    const pm_block *running = &pm_values(frame)[self->args[0]];
    const pm_block *in = &pm_values(frame)[self->args[1]];
    for (int64_t row = 0; row < pm_rows_of(self, frame); row++) {
        for (int64_t column = 0; column < pm_columns_of(self, frame); column++) {
            pm_scalar args[] = {pm_block_get(running, self->type, row, column),
                                pm_block_get(in, self->type, row, column)};
            pm_scalar result = pm_op_apply(self->op, self->type, self->type, args);
            pm_block_set(running, self->type, row, column, result);
            if (trail)
                pm_block_set(trail, self->type, row, column, result);
        }
    }
}

void pm_execute_fold(const pm_instruction *self, pm_frame *frame)
{
    const pm_block *values = pm_values(frame);
    if (self->function)
        self->function(&values[self->args[0]], &values[self->args[1]], pm_rows_of(self, frame),
                       pm_columns_of(self, frame));
    else
        fold_elements(self, frame, NULL);
}

void pm_execute_scan(const pm_instruction *self, pm_frame *frame)
{
    pm_block out = pm_output(self, frame);
    fold_elements(self, frame, &out);
}

#include "runtime/piece.h"

pumice_status pm_ledger_update(pm_ledger *ledger)
{
    pm_builder *b = ledger->builder;
    while (ledger->notes.count < b->graph.values.count) {
        if (!PM_PUSH(b->arena, &ledger->notes, (pm_note){0}))
            return pm_out_of_memory(b->err);
    }
    return PUMICE_OK;
}

void pm_ledger_hold(pm_ledger *ledger, const pm_wanted *wanted, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pm_note *note = pm_note_of(ledger, wanted[i].value);
        if (!note->held && !wanted[i].value->constant) {
            note->held = true;
            note->on_host = wanted[i].on_host;
            note->cell = wanted[i].cell;
        }
    }
}

pm_value pm_under_views(const pm_ledger *ledger, pm_value value)
{
    while (pm_is_move(value) && !pm_note_of(ledger, value)->held)
        value = value->sources[0];
    return value;
}

typedef struct visit {
    pm_value value;
    int next_source;
} visit;

typedef PM_LIST(visit) visit_stack;

static bool enter(pm_ledger *ledger, visit_stack *stack, pm_value value)
{
    pm_note *note = pm_note_of(ledger, value);
    if (note->visit == ledger->visit)
        return true;
    note->visit = ledger->visit;
    return PM_PUSH(ledger->builder->arena, stack,
                   (visit){value, note->held ? value->source_count : 0});
}

pumice_status pm_collect_needs(pm_ledger *ledger, const pm_wanted *wanted, size_t count,
                               pm_value_list *needs)
{
    pm_builder *b = ledger->builder;
    visit_stack stack = {0};
    *needs = (pm_value_list){0};
    ledger->visit++;

    bool room = true;
    for (size_t i = 0; room && i < count; i++) {
        room = enter(ledger, &stack, wanted[i].value);
        while (room && stack.count) {
            visit *top = &stack.items[stack.count - 1];
            pm_value value = top->value;
            if (top->next_source < value->source_count) {
                room = enter(ledger, &stack, value->sources[top->next_source++]);
            } else {
                stack.count--;
                room = PM_PUSH(b->arena, needs, value);
            }
        }
    }
    return room ? PUMICE_OK : pm_out_of_memory(b->err);
}

static bool copy_value(pm_ledger *ledger, pm_value original, pm_definition *copy, pm_piece *piece)
{
    pm_arena *arena = ledger->builder->arena;
    pm_note *note = pm_note_of(ledger, original);
    note->copy = copy;
    if (note->held) {
        *copy = (pm_definition){.kind = PM_INPUT,
                                .type = original->type,
                                .shape = original->shape,
                                .origin = -1,
                                .key = original->key};
        return PM_PUSH(arena, &piece->inputs, copy);
    }

    pm_value *sources = PM_NEW(arena, pm_value, (size_t)original->source_count);
    for (int i = 0; sources && i < original->source_count; i++)
        sources[i] = pm_note_of(ledger, original->sources[i])->copy;
    *copy = *original;
    copy->sources = sources;
    return sources != NULL;
}

pumice_status pm_cut_piece(pm_ledger *ledger, const pm_wanted *wanted, size_t count,
                           pm_piece *piece)
{
    pm_builder *b = ledger->builder;
    *piece = (pm_piece){.graph.origins = b->graph.origins, .output_count = count};
    PM_TRY(pm_collect_needs(ledger, wanted, count, &piece->originals));

    size_t total = piece->originals.count;
    pm_definition *copies = PM_NEW(b->arena, pm_definition, total);
    pm_value *values = PM_NEW(b->arena, pm_value, total);
    piece->outputs = PM_NEW(b->arena, pm_value, count);
    if (!copies || !values || !piece->outputs)
        return pm_out_of_memory(b->err);

    for (size_t id = 0; id < total; id++) {
        if (!copy_value(ledger, piece->originals.items[id], &copies[id], piece))
            return pm_out_of_memory(b->err);
        copies[id].id = (int)id;
        values[id] = &copies[id];
    }
    piece->graph.values.items = values;
    piece->graph.values.count = piece->graph.values.capacity = total;
    for (size_t i = 0; i < count; i++)
        piece->outputs[i] = pm_note_of(ledger, wanted[i].value)->copy;
    return PUMICE_OK;
}

// The evaluator's walk: what to compute, in which order, and when to free it.
#include "ir/evaluate.h"

#include <string.h>

#include "base/error.h"
#include "ir/primitives.h"

// A value that is needed. Reshapes have none, since they share their source's elements.
typedef struct slot {
    pm_value value;
    pumice_type type;
    const void *data;
    void *owned;    // freed after the last use
    size_t uses;    // by values that are not computed yet
    bool is_result; // so it goes in the caller's arena
    int visited;    // sources, while ordering
    struct slot *parent, *next;
} slot;

typedef struct evaluation {
    pm_arena scratch;
    const pm_table *known;
    pm_table slots;      // by key
    slot *first, **last; // those to compute, each after its sources
    int most_sources;
    pumice_error *err;
} evaluation;

// The value whose memory holds x's elements.
static pm_value holder_of(pm_value x)
{
    while (x->kind == PM_RESHAPE)
        x = x->sources[0];
    return x;
}

// The array that is read for one source: the source itself, or the one that it views.
static pm_value array_of(pm_value value, int k)
{
    pm_value source = value->sources[k];
    bool through = source->kind == PM_VIEW && pm_reads_through_view(value, k);
    return through ? source->sources[0] : source;
}

static slot *slot_of(const evaluation *e, pm_value x)
{
    return pm_table_get(&e->slots, holder_of(x)->key);
}

// Makes the slot of a value that has none. Its data is set unless it must be computed.
static pumice_status add_slot(evaluation *e, pm_value x, slot **out)
{
    x = holder_of(x);
    slot *s = *out = PM_NEW(&e->scratch, slot, 1);
    if (!s || !pm_table_put(&e->slots, x->key, s))
        return pm_out_of_memory(e->err);
    const pm_array *known = pm_table_get(e->known, x->key);
    *s = (slot){.value = x, .type = x->type, .data = x->data};
    if (known) {
        s->type = known->type;
        s->data = known->data;
    }
    if (x->kind == PM_INPUT && !s->data && pm_shape_count(&x->shape) > 0)
        return pm_fail(e->err, PUMICE_INVALID_ARGUMENT, "an input of shape %s was not given",
                       pm_shape_text(&x->shape).text);
    return PUMICE_OK;
}

// Appends what `root` needs to the order, depth first. The slots' parents are the stack.
static pumice_status order_from(evaluation *e, slot *root)
{
    for (slot *top = root->value->kind == PM_INPUT || root->data ? NULL : root; top;) {
        if (top->visited == top->value->source_count) {
            if (top->visited > e->most_sources)
                e->most_sources = top->visited;
            *e->last = top;
            e->last = &top->next;
            top = top->parent;
            continue;
        }
        pm_value needed = array_of(top->value, top->visited++);
        slot *source = slot_of(e, needed);
        if (!source) {
            PM_TRY(add_slot(e, needed, &source));
            source->parent = top;
            top = source->data ? top : source;
        }
        source->uses++;
    }
    return PUMICE_OK;
}

static bool compute(evaluation *e, pm_arena *arena, slot *s, pm_row_source *sources)
{
    pm_value value = s->value;
    for (int k = 0; k < value->source_count; k++) {
        pm_value array = array_of(value, k);
        const slot *held = slot_of(e, array);
        const pm_view *view = array == value->sources[k] ? NULL : value->sources[k]->view;
        sources[k] = (pm_row_source){held->type, held->data, &array->shape, view};
    }

    s->type = pm_computed_type(value->type);
    size_t bytes = pm_type_bytes(s->type, pm_shape_count(&value->shape));
    if (!s->is_result && (s->owned = pm_allocate(&arena->allocator, bytes)))
        memset(s->owned, 0, bytes);
    void *result = s->is_result ? pm_arena_array(arena, bytes, 1) : s->owned;
    if (!result || !pm_compute_primitive(&arena->allocator, value, sources, result))
        return false;
    s->data = result;

    for (int k = 0; k < value->source_count; k++) {
        slot *held = slot_of(e, array_of(value, k));
        if (--held->uses == 0) {
            pm_release(&arena->allocator, held->owned);
            held->owned = NULL;
        }
    }
    return true;
}

static pumice_status run(evaluation *e, pm_arena *arena, const pm_value *values, size_t count,
                         pm_array *results)
{
    for (size_t k = 0; k < count; k++) {
        slot *root = slot_of(e, values[k]);
        if (!root) {
            PM_TRY(add_slot(e, values[k], &root));
            PM_TRY(order_from(e, root));
        }
        root->is_result = true;
    }

    pm_row_source *sources = PM_NEW(&e->scratch, pm_row_source, (size_t)e->most_sources);
    if (!sources)
        return pm_out_of_memory(e->err);
    for (slot *s = e->first; s; s = s->next)
        if (!compute(e, arena, s, sources))
            return pm_out_of_memory(e->err);

    for (size_t k = 0; k < count; k++) {
        const slot *root = slot_of(e, values[k]);
        results[k] = (pm_array){root->type, values[k]->shape, root->data};
    }
    return PUMICE_OK;
}

pumice_status pm_evaluate_from(pm_arena *arena, const pm_value *values, size_t count,
                               const pm_table *known, pm_array *results, pumice_error *err)
{
    evaluation e = {.scratch = pm_arena_make(&arena->allocator), .known = known, .err = err};
    e.slots = pm_table_in_arena(&e.scratch);
    e.last = &e.first;
    pumice_status status = run(&e, arena, values, count, results);
    for (slot *s = e.first; s; s = s->next)
        pm_release(&arena->allocator, s->owned);
    pm_arena_release(&e.scratch);
    return status;
}

pumice_status pm_evaluate(pm_arena *arena, const pm_value *values, size_t count,
                          const pm_value *inputs, const void *const *input_data, size_t input_count,
                          pm_array *results, pumice_error *err)
{
    pm_table known = pm_table_in_arena(arena);
    for (size_t k = 0; k < input_count; k++) {
        pm_array given = {inputs[k]->type, inputs[k]->shape, input_data[k]};
        const pm_array *kept = pm_arena_copy(arena, &given, sizeof given);
        if (!kept || !pm_table_put(&known, inputs[k]->key, kept))
            return pm_out_of_memory(err);
    }
    return pm_evaluate_from(arena, values, count, &known, results, err);
}

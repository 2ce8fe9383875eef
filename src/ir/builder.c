// The builder's core: it keeps the first failure, and adds values to the graph, sharing equal ones.
#include <assert.h>
#include <stdarg.h>

#include "base/integers.h"
#include "ir/define.h"

pm_builder pm_builder_make(pm_arena *arena, pumice_error *err)
{
    pm_table empty = pm_table_in_arena(arena);
    return (pm_builder){.arena = arena,
                        .err = err,
                        .origin = -1,
                        .values = empty,
                        .views = empty,
                        .known = empty,
                        .derivatives = empty};
}

pm_value pm_stand_in(void)
{
    static const uint64_t zero_bytes = 0;
    static const pm_definition stand_in = {.kind = PM_CONSTANT,
                                           .type = PUMICE_FLOAT32,
                                           .origin = -1,
                                           .constant = true,
                                           .data = &zero_bytes};
    return &stand_in;
}

pm_value pm_refuse(pm_builder *b, pumice_status status, const char *format, ...)
{
    if (!pm_failed(b)) {
        va_list args;
        va_start(args, format);
        b->status = pm_vfail(b->err, status, format, args);
        va_end(args);
    }
    return pm_stand_in();
}

bool pm_keep_status(pm_builder *b, pumice_status status)
{
    if (!pm_failed(b))
        b->status = status;
    return !pm_failed(b);
}

static bool allocated(pm_builder *b, bool succeeded)
{
    if (!succeeded && !pm_failed(b))
        b->status = pm_out_of_memory(b->err);
    return succeeded;
}

void *pm_builder_array(pm_builder *b, size_t count, size_t size)
{
    void *memory = pm_failed(b) ? NULL : pm_arena_array(b->arena, count, size);
    allocated(b, memory != NULL);
    return memory;
}

void *pm_builder_table(pm_builder *b, size_t count, size_t size)
{
    const size_t harmless = 1 << 20;
    if (b->max_tensor_bytes && count > b->max_tensor_bytes && count > harmless)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED,
                  "it needs a table of %zu entries, which is past the limit of %llu bytes", count,
                  (unsigned long long)b->max_tensor_bytes);
    return pm_builder_array(b, count, size);
}

void *pm_builder_copy(pm_builder *b, const void *data, size_t bytes)
{
    void *copy = pm_arena_copy(b->arena, data, bytes);
    allocated(b, copy != NULL);
    return copy;
}

void pm_begin_origin(pm_builder *b, const char *name, const char *op_type)
{
    if (allocated(b, PM_PUSH(b->arena, &b->graph.origins, (pm_origin){name, op_type})))
        b->origin = (int)b->graph.origins.count - 1;
}

static pm_key view_key(const pm_definition *draft)
{
    int64_t words[3 + PM_MAX_RANK * (PM_MAX_RANK + 1)];
    size_t count = 0;
    words[count++] = draft->view->fill.i;
    words[count++] = draft->shape.rank;
    for (int from = 0; from < draft->sources[0]->shape.rank; from++) {
        words[count++] = draft->view->offset[from];
        for (int axis = 0; axis < draft->shape.rank; axis++)
            words[count++] = draft->view->step[from][axis];
    }
    return pm_hash((pm_key){0}, words, count * sizeof *words);
}

// `details` stands for what the draft points to, apart from its sources.
static pm_key definition_key(const pm_builder *b, const pm_definition *draft, pm_key details)
{
    enum {
        HEADER = 8,
        AT_ONCE = 4, // sources
    };
    uint64_t words[HEADER + PM_MAX_RANK + 2 * AT_ONCE] = {
        draft->kind, draft->type,       draft->op,    (uint64_t)draft->axis,
        draft->axes, draft->descending, b->keep_fp32, (uint64_t)draft->shape.rank};
    size_t count = HEADER;
    for (int axis = 0; axis < draft->shape.rank; axis++)
        words[count++] = (uint64_t)draft->shape.dims[axis];

    pm_key key = details;
    for (int k = 0; k < draft->source_count; k++) {
        if (count + 2 > PM_COUNT(words)) {
            key = pm_hash(key, words, count * sizeof *words);
            count = 0;
        }
        words[count++] = draft->sources[k]->key.low;
        words[count++] = draft->sources[k]->key.high;
    }
    return pm_hash(key, words, count * sizeof *words);
}

// A view is large, and the layers of a network repeat the same few.
static const pm_view *shared_view(pm_builder *b, const pm_view *view, pm_key key)
{
    const pm_view *shared = pm_table_get(&b->views, key);
    if (!shared && (shared = pm_builder_copy(b, view, sizeof *view)))
        allocated(b, pm_table_put(&b->views, key, shared));
    return shared;
}

pm_value pm_intern_by(pm_builder *b, const pm_definition *draft, pm_key details, size_t owned_bytes)
{
    pm_key key = definition_key(b, draft, details);
    pm_value existing = pm_table_get(&b->values, key);
    if (existing)
        return existing;

    pm_definition *value = pm_builder_copy(b, draft, sizeof *draft);
    if (!value)
        return pm_stand_in();
    value->id = (int)b->graph.values.count;
    value->origin = b->origin;
    value->keep_fp32 = b->keep_fp32;
    value->key = key;
    value->constant = draft->kind != PM_INPUT;
    for (int k = 0; k < draft->source_count; k++)
        value->constant = value->constant && draft->sources[k]->constant;
    for (int axis = draft->shape.rank; axis < PM_MAX_RANK; axis++)
        value->shape.dims[axis] = 0;

    if (draft->source_count)
        value->sources =
            pm_builder_copy(b, draft->sources, (size_t)draft->source_count * sizeof(pm_value));
    if (draft->view)
        value->view = shared_view(b, draft->view, details);
    if (draft->indexing)
        value->indexing = pm_builder_copy(b, draft->indexing, sizeof *draft->indexing);
    if (owned_bytes)
        value->data = pm_builder_copy(b, draft->data, owned_bytes);

    bool added =
        !pm_failed(b) && allocated(b, PM_PUSH(b->arena, &b->graph.values, (pm_value)value) &&
                                          pm_table_put(&b->values, key, value));
    return added ? value : pm_stand_in();
}

pm_value pm_intern(pm_builder *b, const pm_definition *draft)
{
    if (!pm_check_shape(b, &draft->shape))
        return pm_stand_in();
    if (pm_span(&draft->shape, 0, PM_MAX_RANK) == 0)
        return pm_constant(b, draft->type, &draft->shape, NULL);
    for (int k = 0; k < draft->source_count; k++)
        assert(pm_count(draft->sources[k]) > 0);

    pm_key details = {0};
    if (draft->view)
        details = view_key(draft);
    if (draft->indexing) {
        details.low ^= draft->indexing->any_order;
        details = pm_hash(details, draft->indexing->from,
                          (size_t)pm_rank(draft->sources[0]) * sizeof(int));
    }
    return pm_intern_by(b, draft, details, 0);
}

#include "formats/onnx/scope.h"

pm_scope pm_scope_make(pm_reader *r, const pm_imports *imports, pm_scope *outer)
{
    return (pm_scope){r, imports, outer, .ids = pm_table_in_arena(&r->scratch)};
}

static pm_key key_of(pm_bytes name)
{
    return pm_hash((pm_key){0}, name.data, name.size);
}

int pm_scope_find(const pm_scope *scope, pm_bytes name)
{
    const int *id = scope->r->status ? NULL : pm_table_get(&scope->ids, key_of(name));
    return id ? *id : PM_NO_VALUE;
}

int pm_scope_define(pm_scope *scope, pm_bytes name, int producer)
{
    pm_reader *r = scope->r;
    if (name.size == 0)
        return PM_NO_VALUE;
    const char *text = pm_keep_string(r, name);
    if (pm_scope_find(scope, name) != PM_NO_VALUE)
        pm_malformed(r, "the value \"%.200s\" is defined twice", text);
    pm_within_limit(r, scope->names.count + 1, PM_MAX_VALUES, "values");
    int *id = PM_SCRATCH(r, int, 1);
    if (!id)
        return PM_NO_VALUE;
    *id = (int)scope->names.count;
    bool added = pm_table_put(&scope->ids, key_of(name), id) &&
                 PM_PUSH(&r->scratch, &scope->names, text) &&
                 PM_PUSH(&r->scratch, &scope->producers, producer);
    return pm_allocated(r, added) ? *id : PM_NO_VALUE;
}

int pm_scope_use(pm_scope *scope, pm_bytes name)
{
    pm_reader *r = scope->r;
    if (name.size == 0)
        return PM_NO_VALUE;
    int id = pm_scope_find(scope, name);
    if (id == PM_NO_VALUE && scope->outer) {
        int outer = pm_scope_use(scope->outer, name);
        id = pm_scope_define(scope, name, PM_NO_NODE);
        pm_allocated(r, PM_PUSH(r->arena, &scope->captures, (pm_capture){id, outer}));
    } else if (id == PM_NO_VALUE) {
        pm_malformed(r, "nothing defines the value \"%.200s\"", pm_keep_string(r, name));
    }
    return pm_allocated(r, PM_PUSH(&r->scratch, &scope->reads, id)) ? id : PM_NO_VALUE;
}

typedef struct visit {
    enum {
        UNSEEN,
        WAITING,
        PLACED
    } state;
    int waiter; // the node that waits for this one
    size_t next_read;
} visit;

// Depth first, with the stack threaded through `visits`: a chain may be as long as the graph.
static void sort_nodes(const pm_scope *scope, const pm_model_node *nodes, size_t count,
                       const size_t *reads_before, pm_model_node *sorted)
{
    pm_reader *r = scope->r;
    visit *visits = PM_SCRATCH(r, visit, count);
    for (int first = 0; (size_t)first < count && !r->status; first++) {
        if (visits[first].state == PLACED)
            continue;
        visits[first] = (visit){WAITING, PM_NO_NODE, reads_before[first]};
        for (int node = first; node != PM_NO_NODE;) {
            if (visits[node].next_read == reads_before[node + 1]) {
                visits[node].state = PLACED;
                *sorted++ = nodes[node];
                node = visits[node].waiter;
                continue;
            }
            int value = scope->reads.items[visits[node].next_read++];
            int producer = scope->producers.items[value];
            if (producer == PM_NO_NODE || visits[producer].state == PLACED)
                continue;
            if (visits[producer].state == WAITING) {
                pm_malformed(r, "the graph has a cycle: the value \"%.200s\" depends on itself",
                             scope->names.items[value]);
                return;
            }
            visits[producer] = (visit){WAITING, node, reads_before[producer]};
            node = producer;
        }
    }
}

void pm_scope_finish(pm_scope *scope, const pm_model_node *nodes, size_t node_count,
                     const size_t *reads_before, pm_model_graph *graph)
{
    pm_reader *r = scope->r;
    const char **names = PM_KEEP(r, const char *, scope->names.count);
    for (size_t i = 0; names && i < scope->names.count; i++)
        names[i] = scope->names.items[i];
    pm_model_node *sorted = PM_KEEP(r, pm_model_node, node_count);
    sort_nodes(scope, nodes, node_count, reads_before, sorted);

    graph->value_names = names;
    graph->value_count = scope->names.count;
    graph->captures = scope->captures.items;
    graph->capture_count = scope->captures.count;
    graph->nodes = sorted;
    graph->node_count = node_count;
}

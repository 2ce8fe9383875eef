#include "runtime/plan.h"

enum {
    // However long the paths through a model, this many of them fit in the cache.
    CACHED_PATHS = 4,
};

pm_segment *pm_segment_create(const pumice_allocator *allocator)
{
    pm_arena arena = pm_arena_make(allocator);
    pm_segment *segment = PM_NEW(&arena, pm_segment, 1);
    if (segment)
        segment->arena = arena;
    return segment;
}

void pm_segment_free(pm_segment *segment)
{
    if (!segment)
        return;
    for (size_t i = 0; i < segment->launches.count; i++) {
        const pm_launch *launch = segment->launches.items[i];
        if (launch->executable)
            launch->backend->calls->free_executable(launch->executable);
    }
    pm_arena arena = segment->arena;
    pm_arena_release(&arena);
}

pm_plans pm_plans_make(const pumice_allocator *allocator)
{
    return (pm_plans){.segments = pm_table_make(allocator)};
}

void pm_plans_release(pm_plans *plans)
{
    size_t cursor = 0;
    for (const pm_table_entry *entry; (entry = pm_table_next(&plans->segments, &cursor));)
        pm_segment_free(entry->value);
    pm_table_release(&plans->segments);
}

static void unlist(pm_plans *plans, pm_segment *segment)
{
    if (segment->permanent)
        return;
    *(segment->newer ? &segment->newer->older : &plans->newest) = segment->older;
    *(segment->older ? &segment->older->newer : &plans->oldest) = segment->newer;
    plans->evictable--;
}

static void list_as_newest(pm_plans *plans, pm_segment *segment)
{
    if (segment->permanent)
        return;
    segment->newer = NULL;
    segment->older = plans->newest;
    *(plans->newest ? &plans->newest->newer : &plans->oldest) = segment;
    plans->newest = segment;
    plans->evictable++;
}

pm_segment *pm_plans_find(pm_plans *plans, pm_key key)
{
    pm_segment *segment = pm_table_get(&plans->segments, key);
    if (segment) {
        unlist(plans, segment);
        list_as_newest(plans, segment);
    }
    return segment;
}

static bool lacks_room(const pm_plans *plans, size_t room)
{
    size_t limit = CACHED_PATHS * plans->longest_path;
    return plans->evictable + room > (limit < PM_CACHED_SEGMENTS ? PM_CACHED_SEGMENTS : limit);
}

static pm_segment *evict(pm_plans *plans, pm_segment *segment)
{
    unlist(plans, segment);
    return pm_table_remove(&plans->segments, segment->key);
}

static void make_room(pm_plans *plans)
{
    for (pm_segment *segment = plans->oldest, *next; segment && lacks_room(plans, 1);
         segment = next) {
        next = segment->newer;
        if (!segment->running)
            pm_segment_free(evict(plans, segment));
    }
}

pm_segment *pm_plans_evict_for(pm_plans *plans, size_t room, const pm_backend *gpu)
{
    pm_segment *oldest = plans->oldest;
    if (!oldest || oldest->running || !lacks_room(plans, room))
        return NULL;
    for (size_t i = 0; i < oldest->launches.count; i++) {
        if (oldest->launches.items[i]->backend != gpu)
            return NULL;
    }
    return evict(plans, oldest);
}

bool pm_plans_add(pm_plans *plans, pm_key key, pm_segment *segment)
{
    make_room(plans);
    pm_segment *replaced = pm_table_get(&plans->segments, key);
    if (!pm_table_put(&plans->segments, key, segment))
        return false;
    if (replaced) {
        unlist(plans, replaced);
        pm_segment_free(replaced);
    }
    segment->key = key;
    list_as_newest(plans, segment);
    return true;
}

void pm_plans_make_permanent(pm_plans *plans, pm_segment *segment)
{
    unlist(plans, segment);
    segment->permanent = true;
}

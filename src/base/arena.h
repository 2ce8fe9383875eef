// Memory: the caller's allocator, and arenas that free everything of one lifetime at once.
#ifndef PUMICE_BASE_ARENA_H
#define PUMICE_BASE_ARENA_H

#include <stdbool.h>

#include "pumice/pumice.h"

// `*allocator`, or malloc and free for NULL.
pumice_allocator pm_allocator_or_default(const pumice_allocator *allocator);

// Uninitialised and aligned to 64 bytes; NULL on failure. pm_release accepts NULL.
void *pm_allocate(const pumice_allocator *allocator, size_t bytes);
void pm_release(const pumice_allocator *allocator, void *memory);

typedef struct pm_arena {
    pumice_allocator allocator;
    struct pm_arena_block *blocks;
    char *next; // the free part of the current block
    size_t left;
    size_t total; // bytes taken from the allocator
} pm_arena;

// Allocates nothing. `allocator` is copied, and may be NULL.
pm_arena pm_arena_make(const pumice_allocator *allocator);

// Frees all that the arena gave out. It can be used again.
void pm_arena_release(pm_arena *arena);

// Zeroed and aligned to 16 bytes. NULL on failure or overflow, never for a count of 0.
void *pm_arena_array(pm_arena *arena, size_t count, size_t size);
void *pm_arena_copy(pm_arena *arena, const void *data, size_t bytes);

#define PM_NEW(arena, type, count) ((type *)pm_arena_array((arena), (count), sizeof(type)))

// Makes room for one more item in the array at `*items`, doubling it when it is full.
bool pm_arena_reserve(pm_arena *arena, void *items, size_t count, size_t *capacity, size_t size);

// A growing array in an arena. Zero is the empty list.
#define PM_LIST(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

// Appends an item, which may move the others. False when out of memory.
#define PM_PUSH(arena, list, ...)                                                \
    (pm_arena_reserve((arena), &(list)->items, (list)->count, &(list)->capacity, \
                      sizeof((list)->items[0])) &&                               \
     ((list)->items[(list)->count++] = (__VA_ARGS__), true))

#endif

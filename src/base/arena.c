#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

// AddressSanitizer knows only of whole allocations. For fuzzing, it is told of the padding in them.
#ifdef PM_FUZZING
#include <sanitizer/asan_interface.h>
#define FORBID(start, bytes) ASAN_POISON_MEMORY_REGION(start, bytes)
#define ALLOW(start, bytes) ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#define GAP 16
#else
#define FORBID(start, bytes) ((void)0)
#define ALLOW(start, bytes) ((void)0)
#define GAP 0
#endif

enum {
    HEAP_ALIGNMENT = 64,
    ARENA_ALIGNMENT = 16,
    FIRST_BLOCK = 4 << 10,
    LARGEST_BLOCK = 256 << 10,
};

struct pm_arena_block {
    struct pm_arena_block *previous;
};

static void *default_allocate(void *user, size_t bytes)
{
    (void)user;
    return malloc(bytes);
}

static void default_release(void *user, void *memory)
{
    (void)user;
    free(memory);
}

pumice_allocator pm_allocator_or_default(const pumice_allocator *allocator)
{
    return allocator ? *allocator : (pumice_allocator){default_allocate, default_release, NULL};
}

// The byte before the aligned address says how far back the allocation starts.
void *pm_allocate(const pumice_allocator *allocator, size_t bytes)
{
    if (bytes > PTRDIFF_MAX - HEAP_ALIGNMENT)
        return NULL;
    unsigned char *start = allocator->allocate(allocator->user, bytes + HEAP_ALIGNMENT);
    if (!start)
        return NULL;
    size_t skip = HEAP_ALIGNMENT - (uintptr_t)start % HEAP_ALIGNMENT;
    start[skip - 1] = (unsigned char)skip;
    FORBID(start + skip + bytes, HEAP_ALIGNMENT - skip);
    return start + skip;
}

void pm_release(const pumice_allocator *allocator, void *memory)
{
    unsigned char *aligned = memory;
    if (aligned)
        allocator->release(allocator->user, aligned - aligned[-1]);
}

pm_arena pm_arena_make(const pumice_allocator *allocator)
{
    return (pm_arena){.allocator = pm_allocator_or_default(allocator)};
}

void pm_arena_release(pm_arena *arena)
{
    while (arena->blocks) {
        struct pm_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        pm_release(&arena->allocator, block);
    }
    *arena = (pm_arena){.allocator = arena->allocator};
}

static char *add_block(pm_arena *arena, size_t bytes)
{
    struct pm_arena_block *block = pm_allocate(&arena->allocator, ARENA_ALIGNMENT + bytes);
    if (!block)
        return NULL;
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->total += bytes;
    return (char *)block + ARENA_ALIGNMENT;
}

static char *take_aligned(pm_arena *arena, size_t bytes)
{
    if (bytes > arena->left) {
        size_t block = arena->total < FIRST_BLOCK     ? FIRST_BLOCK
                       : arena->total < LARGEST_BLOCK ? arena->total
                                                      : LARGEST_BLOCK;
        if (bytes > block / 4)
            return add_block(arena, bytes); // its own block, so the current one is not wasted
        char *fresh = add_block(arena, block);
        if (!fresh)
            return NULL;
        arena->next = fresh;
        arena->left = block;
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}

static void *take(pm_arena *arena, size_t bytes)
{
    if (bytes > PTRDIFF_MAX / 2)
        return NULL;
    size_t units = bytes ? (bytes + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT : 1;
    char *memory = take_aligned(arena, units * ARENA_ALIGNMENT + GAP);
    if (!memory)
        return NULL;
    ALLOW(memory, bytes); // an arena may start in memory that an earlier one has used
    FORBID(memory + bytes, units * ARENA_ALIGNMENT + GAP - bytes);
    return memory;
}

void *pm_arena_array(pm_arena *arena, size_t count, size_t size)
{
    if (size && count > SIZE_MAX / size)
        return NULL;
    void *memory = take(arena, count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void *pm_arena_copy(pm_arena *arena, const void *data, size_t bytes)
{
    void *memory = take(arena, bytes);
    return memory && bytes ? memcpy(memory, data, bytes) : memory;
}

bool pm_arena_reserve(pm_arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return true;
    size_t grown = count ? 2 * count : 4;
    void *fresh = pm_arena_array(arena, grown, size);
    if (!fresh)
        return false;
    void *old;
    memcpy(&old, items, sizeof old);
    if (count)
        memcpy(fresh, old, count * size);
    memcpy(items, &fresh, sizeof fresh);
    *capacity = grown;
    return true;
}

// Open addressing with linear probing, at most half full.
#include "base/table.h"

#include <assert.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 16,
};

pm_table pm_table_make(const pumice_allocator *allocator)
{
    return (pm_table){.allocator = pm_allocator_or_default(allocator)};
}

pm_table pm_table_in_arena(pm_arena *arena)
{
    return (pm_table){.arena = arena};
}

void pm_table_release(pm_table *table)
{
    if (!table->arena)
        pm_release(&table->allocator, table->slots);
    table->slots = NULL;
    table->count = table->capacity = 0;
}

// A file could have names whose keys crowd together, and take quadratic time. It cannot know where
// the slots are, so their address chooses the multiplier that spreads the keys.
static size_t home_of(const pm_table *table, pm_key key)
{
    uint64_t multiplier = (uintptr_t)table->slots * UINT64_C(0x9e3779b97f4a7c15);
    multiplier = (multiplier ^ multiplier >> 32) | 1;
    return (size_t)(key.low * multiplier >> 32) & (table->capacity - 1);
}

// The slot that has the key, or else the free one where it belongs.
static pm_table_entry *probe(const pm_table *table, pm_key key)
{
    size_t mask = table->capacity - 1;
    size_t at = home_of(table, key);
    while (table->slots[at].value && !pm_key_equal(table->slots[at].key, key))
        at = (at + 1) & mask;
    return &table->slots[at];
}

static bool grow(pm_table *table)
{
    if (table->capacity > SIZE_MAX / 2 / sizeof(pm_table_entry))
        return false;
    pm_table grown = *table;
    grown.capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
    size_t bytes = grown.capacity * sizeof(pm_table_entry);
    grown.slots = table->arena ? PM_NEW(table->arena, pm_table_entry, grown.capacity)
                               : pm_allocate(&table->allocator, bytes);
    if (!grown.slots)
        return false;
    if (!table->arena)
        memset(grown.slots, 0, bytes);
    for (size_t at = 0; at < table->capacity; at++)
        if (table->slots[at].value)
            *probe(&grown, table->slots[at].key) = table->slots[at];
    pm_table_release(table);
    *table = grown;
    return true;
}

void *pm_table_get(const pm_table *table, pm_key key)
{
    return table->count ? probe(table, key)->value : NULL;
}

bool pm_table_put(pm_table *table, pm_key key, const void *value)
{
    assert(value);
    if (table->count >= table->capacity / 2 && !pm_table_get(table, key) && !grow(table))
        return false;
    pm_table_entry *slot = probe(table, key);
    table->count += !slot->value;
    slot->key = key;
    memcpy((void *)&slot->value, (const void *)&value, sizeof value); // drops const, as strchr does
    return true;
}

// Later entries of the same cluster move back into the hole, so there are no tombstones.
void *pm_table_remove(pm_table *table, pm_key key)
{
    void *value = pm_table_get(table, key);
    if (!value)
        return NULL;
    size_t mask = table->capacity - 1;
    size_t hole = (size_t)(probe(table, key) - table->slots);
    for (size_t at = (hole + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        size_t from_home = (at - home_of(table, table->slots[at].key)) & mask;
        if (from_home >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].value = NULL;
    table->count--;
    return value;
}

const pm_table_entry *pm_table_next(const pm_table *table, size_t *cursor)
{
    while (*cursor < table->capacity) {
        const pm_table_entry *entry = &table->slots[(*cursor)++];
        if (entry->value)
            return entry;
    }
    return NULL;
}

pm_key pm_string_key(const char *string)
{
    return pm_hash((pm_key){0}, string, strlen(string));
}

pm_key pm_address_key(const void *object)
{
    uintptr_t address = (uintptr_t)object;
    return pm_hash((pm_key){0}, &address, sizeof address);
}

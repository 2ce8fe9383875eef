// A hash table from keys to pointers.
#ifndef PUMICE_BASE_TABLE_H
#define PUMICE_BASE_TABLE_H

#include "base/arena.h"
#include "base/hash.h"

typedef struct pm_table_entry {
    pm_key key;
    void *value; // NULL in a free slot
} pm_table_entry;

// Keys must come from pm_hash or be as well mixed. Readers may share a table that nobody changes.
typedef struct pm_table {
    pumice_allocator allocator;
    pm_arena *arena; // where the slots live instead, if not NULL
    pm_table_entry *slots;
    size_t count, capacity;
} pm_table;

// Neither allocates. `allocator` is copied, and may be NULL. A table in an arena needs no release.
pm_table pm_table_make(const pumice_allocator *allocator);
pm_table pm_table_in_arena(pm_arena *arena);

// Frees the slots, but not what they point to. The table can be used again.
void pm_table_release(pm_table *table);

// NULL when the key is absent.
void *pm_table_get(const pm_table *table, pm_key key);

// Adds or replaces. `value` is not NULL. False when out of memory, and then nothing has changed.
bool pm_table_put(pm_table *table, pm_key key, const void *value);

// Gives the value that was removed, or NULL.
void *pm_table_remove(pm_table *table, pm_key key);

// Visits the entries of a table that does not change meanwhile, in an order that varies by run:
//     size_t cursor = 0;
//     for (const pm_table_entry *entry; (entry = pm_table_next(&table, &cursor));)
const pm_table_entry *pm_table_next(const pm_table *table, size_t *cursor);

// The key of a terminated string, and that of an object by its address.
pm_key pm_string_key(const char *string);
pm_key pm_address_key(const void *object);

#endif

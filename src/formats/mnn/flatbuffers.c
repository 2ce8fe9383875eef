#include "formats/mnn/flatbuffers.h"

#include <string.h>

enum {
    FREE_ALLOWANCE = 16 << 20,
    ALLOWANCE_PER_BYTE = 64,
    VISIT_COST = 16,
};

pm_flat_file pm_flat_open(pm_reader *r, pm_bytes bytes)
{
    pm_flat_file file = {r, bytes, FREE_ALLOWANCE};
    pm_flat_allow(&file, bytes.size);
    return file;
}

void pm_flat_allow(pm_flat_file *file, uint64_t bytes)
{
    file->allowance += ALLOWANCE_PER_BYTE * bytes;
}

bool pm_flat_spend(pm_flat_file *file, uint64_t bytes)
{
    if (bytes > file->allowance)
        pm_reject(file->r, PUMICE_LIMIT_EXCEEDED,
                  "the file repeats its parts past the limit of %d times its size",
                  ALLOWANCE_PER_BYTE);
    else
        file->allowance -= bytes;
    return !file->r->status;
}

static bool holds(const pm_flat_file *file, uint64_t at, uint64_t bytes)
{
    if (at > file->bytes.size || bytes > file->bytes.size - at)
        pm_malformed(file->r, "the MNN file is truncated or damaged: it points past its %zu bytes",
                     file->bytes.size);
    return !file->r->status;
}

static uint32_t load(const pm_flat_file *file, uint64_t at, size_t width)
{
    uint32_t value = 0;
    if (holds(file, at, width))
        memcpy(&value, file->bytes.data + at, width);
    return value;
}

static pm_flat follow_to_table(pm_flat_file *file, uint64_t from)
{
    uint64_t at = from + load(file, from, 4);
    uint64_t vtable = at - (uint64_t)(int64_t)(int32_t)load(file, at, 4);
    size_t vtable_size = load(file, vtable, 2), size = load(file, vtable + 2, 2);
    if (at == 0 || vtable_size < 4 || vtable_size % 2 != 0)
        pm_malformed(file->r, "the MNN file is damaged: a table has no valid list of fields");
    if (!holds(file, vtable, vtable_size) || !holds(file, at, size) ||
        !pm_flat_spend(file, VISIT_COST))
        return (pm_flat){file};
    return (pm_flat){file, (size_t)at, (size_t)vtable, vtable_size / 2 - 2, size};
}

static pm_flat_vector follow_to_vector(pm_flat_file *file, uint64_t from, size_t width)
{
    uint64_t at = from + load(file, from, 4);
    uint64_t count = load(file, at, 4);
    if (!holds(file, at + 4, count * width) || !pm_flat_spend(file, VISIT_COST + count * width))
        return (pm_flat_vector){file};
    return (pm_flat_vector){file, file->bytes.data + at + 4, (size_t)count};
}

// The field's position; 0 when it is absent.
static size_t locate(pm_flat table, int slot, size_t width)
{
    if ((size_t)slot >= table.slots)
        return 0;
    size_t offset = load(table.file, table.vtable + 4 + 2 * (size_t)slot, 2);
    if (offset && offset + width > table.size)
        pm_malformed(table.file->r, "the MNN file is damaged: a field lies outside its table");
    return offset && !table.file->r->status ? table.at + offset : 0;
}

pm_flat pm_flat_root(pm_flat_file *file)
{
    return follow_to_table(file, 0);
}

int32_t pm_flat_int(pm_flat table, int slot, int32_t fallback)
{
    size_t at = locate(table, slot, 4);
    return at ? (int32_t)load(table.file, at, 4) : fallback;
}

int pm_flat_byte(pm_flat table, int slot, int fallback)
{
    size_t at = locate(table, slot, 1);
    return at ? (int)(load(table.file, at, 1) ^ 0x80) - 0x80 : fallback;
}

float pm_flat_float(pm_flat table, int slot, float fallback)
{
    size_t at = locate(table, slot, 4);
    if (at)
        memcpy(&fallback, table.file->bytes.data + at, sizeof fallback);
    return fallback;
}

pm_flat pm_flat_table(pm_flat table, int slot)
{
    size_t at = locate(table, slot, 4);
    return at ? follow_to_table(table.file, at) : (pm_flat){table.file};
}

pm_flat_vector pm_flat_list(pm_flat table, int slot, size_t width)
{
    size_t at = locate(table, slot, 4);
    return at ? follow_to_vector(table.file, at, width) : (pm_flat_vector){table.file};
}

static const char *keep(pm_flat_vector text)
{
    return pm_keep_string(text.file->r, (pm_bytes){text.data, text.count});
}

const char *pm_flat_string(pm_flat table, int slot)
{
    return keep(pm_flat_list(table, slot, 1));
}

static size_t position_of(pm_flat_vector vector, size_t index)
{
    return (size_t)(vector.data - vector.file->bytes.data) + 4 * index;
}

int32_t pm_flat_int_at(pm_flat_vector vector, size_t index)
{
    return index < vector.count ? (int32_t)load(vector.file, position_of(vector, index), 4) : 0;
}

pm_flat pm_flat_table_at(pm_flat_vector vector, size_t index)
{
    return index < vector.count ? follow_to_table(vector.file, position_of(vector, index))
                                : (pm_flat){vector.file};
}

const char *pm_flat_string_at(pm_flat_vector vector, size_t index)
{
    return index < vector.count ? keep(follow_to_vector(vector.file, position_of(vector, index), 1))
                                : "";
}

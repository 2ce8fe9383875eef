#include "formats/onnx/protobuf.h"

#include <string.h>

typedef struct field {
    pm_wire wire;
    uint64_t value;
    pm_bytes bytes;
} field;

static pm_bytes take_bytes(pm_reader *r, pm_bytes *rest, uint64_t size)
{
    if (size > rest->size) {
        pm_malformed(r,
                     "the data is truncated or damaged: a field runs past the end of its message");
        return (pm_bytes){0};
    }
    pm_bytes taken = {rest->data, (size_t)size};
    *rest = (pm_bytes){rest->data + size, rest->size - (size_t)size};
    return taken;
}

static uint64_t take_number(pm_reader *r, pm_bytes *rest, pm_wire wire)
{
    uint64_t value = 0;
    if (wire != PM_WIRE_VARINT) {
        pm_bytes bytes = take_bytes(r, rest, wire == PM_WIRE_FIXED32 ? 4 : 8);
        if (bytes.data)
            memcpy(&value, bytes.data, bytes.size);
        return value;
    }
    for (int shift = 0; shift < 64 && rest->size > 0; shift += 7) {
        uint8_t byte = *rest->data++;
        rest->size--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    pm_malformed(r, "the data is truncated or damaged: a number does not end");
    return 0;
}

// Passes over other fields of bytes whose tag and length are a byte each, as nearly all are.
static void skip_short_fields(pm_bytes *rest, int number)
{
    pm_bytes left = *rest;
    while (left.size >= 2) {
        size_t tag = left.data[0], size = left.data[1];
        if ((tag & 0x87) != PM_WIRE_BYTES || tag >> 3 == 0 || tag >> 3 == (size_t)number ||
            size >= 0x80 || size + 2 >= left.size)
            break;
        left = (pm_bytes){left.data + 2 + size, left.size - 2 - size};
    }
    *rest = left;
}

static bool next_field(pm_reader *r, pm_bytes *rest, int number, field *out)
{
    while (rest->size > 0 && !r->status) {
        skip_short_fields(rest, number);
        uint64_t tag = take_number(r, rest, PM_WIRE_VARINT);
        field f = {.wire = (pm_wire)(tag & 7)};
        if (tag >> 3 == 0 || (f.wire > PM_WIRE_BYTES && f.wire != PM_WIRE_FIXED32))
            pm_malformed(r, "the data is damaged: a field has an impossible tag");
        else if (f.wire == PM_WIRE_BYTES)
            f.bytes = take_bytes(r, rest, take_number(r, rest, PM_WIRE_VARINT));
        else
            f.value = take_number(r, rest, f.wire);
        if (tag >> 3 == (uint64_t)number && !r->status) {
            *out = f;
            return true;
        }
    }
    return false;
}

static bool has_wire(pm_reader *r, const field *f, int number, pm_wire wire)
{
    if (f->wire != wire)
        pm_malformed(r, "the data is damaged: field %d has wire type %d, not %d", number,
                     (int)f->wire, (int)wire);
    return !r->status;
}

static field last_field(pm_reader *r, pm_bytes message, int number, pm_wire wire)
{
    field f = {0};
    while (next_field(r, &message, number, &f))
        has_wire(r, &f, number, wire);
    return r->status ? (field){0} : f;
}

bool pm_proto_has(pm_reader *r, pm_bytes message, int number)
{
    field f;
    return next_field(r, &message, number, &f);
}

int64_t pm_proto_int(pm_reader *r, pm_bytes message, int number)
{
    return (int64_t)last_field(r, message, number, PM_WIRE_VARINT).value;
}

pm_bytes pm_proto_bytes(pm_reader *r, pm_bytes message, int number)
{
    return last_field(r, message, number, PM_WIRE_BYTES).bytes;
}

const char *pm_proto_string(pm_reader *r, pm_bytes message, int number)
{
    return pm_keep_string(r, pm_proto_bytes(r, message, number));
}

bool pm_proto_next(pm_reader *r, pm_bytes *rest, int number, pm_bytes *item)
{
    field f;
    if (!next_field(r, rest, number, &f) || !has_wire(r, &f, number, PM_WIRE_BYTES))
        return false;
    *item = f.bytes;
    return true;
}

size_t pm_proto_count(pm_reader *r, pm_bytes message, int number)
{
    size_t count = 0;
    for (pm_bytes item; pm_proto_next(r, &message, number, &item);)
        count++;
    return r->status ? 0 : count;
}

size_t pm_proto_numbers(pm_reader *r, pm_bytes message, int number, pm_wire wire, void *out,
                        size_t width)
{
    size_t count = 0;
    for (field f; next_field(r, &message, number, &f);) {
        bool single = f.wire != PM_WIRE_BYTES && has_wire(r, &f, number, wire);
        for (; single || (f.bytes.size > 0 && !r->status); single = false, count++) {
            uint64_t value = single ? f.value : take_number(r, &f.bytes, wire);
            if (out)
                memcpy((char *)out + count * width, &value, width);
        }
    }
    return r->status ? 0 : count;
}

pm_bytes pm_proto_packed(pm_reader *r, pm_bytes message, int number)
{
    field first, second;
    bool once =
        next_field(r, &message, number, &first) && !next_field(r, &message, number, &second);
    return once ? first.bytes : (pm_bytes){0};
}

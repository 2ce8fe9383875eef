#include "formats/onnx/encoder.h"

#include <string.h>

#include "formats/onnx/protobuf.h"

void pm_encoder_rewind(pm_encoder *e, void *data)
{
    e->data = data;
    e->position = 0;
    e->begun = 0;
}

static void put(pm_encoder *e, const void *data, size_t bytes)
{
    if (e->data && bytes)
        memcpy(e->data + e->position, data, bytes);
    e->position += bytes;
}

static void put_varint(pm_encoder *e, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        put(e, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    put(e, &(uint8_t){(uint8_t)value}, 1);
}

static void put_tag(pm_encoder *e, int number, pm_wire wire)
{
    put_varint(e, (uint64_t)number << 3 | wire);
}

void pm_encode_int(pm_encoder *e, int number, int64_t value)
{
    put_tag(e, number, PM_WIRE_VARINT);
    put_varint(e, (uint64_t)value);
}

void pm_encode_float(pm_encoder *e, int number, float value)
{
    put_tag(e, number, PM_WIRE_FIXED32);
    put(e, &value, sizeof value);
}

void pm_encode_bytes(pm_encoder *e, int number, const void *data, size_t bytes)
{
    put_tag(e, number, PM_WIRE_BYTES);
    put_varint(e, bytes);
    put(e, data, bytes);
}

void pm_encode_string(pm_encoder *e, int number, const char *string)
{
    pm_encode_bytes(e, number, string, strlen(string));
}

// While a message is measured, its entry holds where it starts.
size_t pm_encode_begin(pm_encoder *e, int number)
{
    put_tag(e, number, PM_WIRE_BYTES);
    if (e->data)
        put_varint(e, e->lengths.items[e->begun]);
    else
        e->out_of_memory |= !PM_PUSH(e->arena, &e->lengths, e->position);
    return e->begun++;
}

void pm_encode_end(pm_encoder *e, size_t message)
{
    if (e->data || e->out_of_memory)
        return;
    e->lengths.items[message] = e->position - e->lengths.items[message];
    put_varint(e, e->lengths.items[message]);
}

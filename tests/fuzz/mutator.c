// A mutator that knows the Protocol Buffers wire format. Changing bytes blindly breaks the lengths
// of the enclosing messages, so that few files would get past the ONNX reader.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/protobuf.h"
#include "pumice/diagnostics.h"
#include "support/testing.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

enum {
    LONGEST_NUMBER = 10,
    DEEPEST = 12,
    OP_TYPE = 4, // of a NodeProto
};

// Bytes to change in place, which may grow to `room`.
typedef struct buffer {
    uint8_t *data;
    size_t size, room;
} buffer;

// The offsets of a field's tag, of what follows the tag, of its content and of its end.
typedef struct field {
    uint64_t tag;
    size_t start, after_tag, content, end;
} field;

static bool read_number(const buffer *b, size_t *at, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && *at < b->size; shift += 7) {
        *value |= (uint64_t)(b->data[*at] & 0x7f) << shift;
        if (b->data[(*at)++] < 0x80)
            return true;
    }
    return false;
}

static bool read_field(const buffer *b, size_t at, field *f)
{
    uint64_t number = 0;
    f->start = at;
    if (!read_number(b, &at, &f->tag) || f->tag >> 3 == 0)
        return false;
    f->after_tag = at;
    uint64_t wire = f->tag & 7;
    if (wire != PM_WIRE_FIXED32 &&
        ((wire != PM_WIRE_VARINT && wire != PM_WIRE_BYTES) || !read_number(b, &at, &number)))
        return false;
    uint64_t length = wire == PM_WIRE_BYTES ? number : wire == PM_WIRE_FIXED32 ? 4 : 0;
    f->content = at;
    f->end = at + length;
    return length <= b->size - at;
}

// Longer fields are likelier. False unless the bytes are a message.
static bool choose_field(const buffer *b, uint64_t *random, field *chosen)
{
    int64_t total = 0;
    for (field f = {0}; f.end < b->size;) {
        if (!read_field(b, f.end, &f))
            return false;
        int64_t weight = pm_min((int64_t)(f.end - f.start), total ? 120 : 8);
        total += weight;
        if (random_between(random, 1, total) <= weight)
            *chosen = f;
    }
    return total > 0;
}

static void replace(buffer *b, size_t start, size_t end, const void *data, size_t size)
{
    if (b->size - (end - start) + size > b->room)
        return;
    memmove(b->data + start + size, b->data + end, b->size - end);
    memmove(b->data + start, data, size);
    b->size = b->size - (end - start) + size;
}

static size_t write_number(uint8_t *out, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        out[size++] = (uint8_t)(value | 0x80);
    out[size] = (uint8_t)value;
    return size + 1;
}

// Small, or beside a power of two.
static uint64_t telling_number(uint64_t *random)
{
    static const int powers[] = {5, 7, 8, 12, 16, 24, 30, 31, 32, 62, 63};
    if (random_bits(random) % 3)
        return (uint64_t)random_between(random, -2, random_bits(random) % 4 ? 5 : 26);
    uint64_t near = ((uint64_t)1 << powers[random_bits(random) % PM_COUNT(powers)]) +
                    (uint64_t)random_between(random, -1, 1);
    return random_bits(random) % 4 ? near : -near;
}

typedef struct raffle {
    uint64_t *random;
    int64_t entries;
    const char *winner;
} raffle;

static void enter(void *user, const pumice_operator_info *info)
{
    raffle *r = user;
    if (random_between(r->random, 0, r->entries++) == 0)
        r->winner = info->name;
}

static void mutate_bytes(buffer *b, uint64_t tag, uint64_t *random)
{
    static const size_t widths[] = {4, 8};
    size_t width = widths[random_bits(random) % PM_COUNT(widths)];
    if (tag >> 3 == OP_TYPE && b->size && b->data[0] >= 'A' && b->data[0] <= 'Z') {
        raffle r = {random, 0, ""};
        pumice_operator_list(enter, &r);
        replace(b, 0, b->size, r.winner, strlen(r.winner));
    } else if (b->size >= width && b->size % width == 0 && random_bits(random) % 4) {
        uint64_t number = telling_number(random);
        memcpy(b->data + random_bits(random) % (b->size / width) * width, &number, width);
    } else if (b->size) {
        b->size = LLVMFuzzerMutate(b->data, b->size, random_bits(random) % 4 ? b->size : b->room);
    }
}

static bool mutate_message(buffer *b, uint64_t *random, int depth);

static void mutate_content(buffer *b, const field *f, uint64_t *random, int depth)
{
    size_t size = f->end - f->content, room = size + (b->room - b->size);
    uint8_t *copy = malloc(LONGEST_NUMBER + room), length[LONGEST_NUMBER];
    if (!copy)
        return;
    buffer inner = {memcpy(copy + LONGEST_NUMBER, b->data + f->content, size), size, room};
    if (!mutate_message(&inner, random, depth + 1))
        mutate_bytes(&inner, f->tag, random);
    size_t prefix = write_number(length, inner.size);
    replace(b, f->after_tag, f->end, memcpy(inner.data - prefix, length, prefix),
            prefix + inner.size);
    free(copy);
}

static bool mutate_message(buffer *b, uint64_t *random, int depth)
{
    field f = {0};
    if (depth == DEEPEST || !choose_field(b, random, &f))
        return false;
    uint8_t number[LONGEST_NUMBER];
    uint32_t dice = random_bits(random) % (depth < 2 ? 40 : 12);
    if (dice == 0)
        replace(b, f.start, f.end, "", 0);
    else if (dice == 1)
        replace(b, f.end, f.end, b->data + f.start, f.end - f.start);
    else if ((f.tag & 7) == PM_WIRE_VARINT)
        replace(b, f.after_tag, f.end, number, write_number(number, telling_number(random)));
    else if ((f.tag & 7) == PM_WIRE_BYTES)
        mutate_content(b, &f, random, depth);
    else
        LLVMFuzzerMutate(b->data + f.content, f.end - f.content, f.end - f.content);
    return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    uint64_t random = seed;
    buffer b = {data, size, room};
    if (random_bits(&random) % 8 && mutate_message(&b, &random, 0))
        return b.size;
    if (random_bits(&random) % 2)
        return LLVMFuzzerMutate(data, size, room);
    // FlatBuffers, whose offsets bear no change of size.
    mutate_bytes(&b, 0, &random);
    return b.size;
}

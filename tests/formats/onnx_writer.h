// Builds ONNX messages as expressions. Field numbers are those of onnx.proto.
#ifndef PUMICE_TESTS_ONNX_WRITER_H
#define PUMICE_TESTS_ONNX_WRITER_H

#include "base/text.h"
#include "formats/reader.h"
#include "support/testing.h"

// The test program makes and releases it.
static pm_arena messages;

#define END_OF_PARTS ((pm_bytes){NULL, SIZE_MAX})

static inline pm_bytes join(const pm_bytes *parts)
{
    pm_text whole = pm_text_make(&messages);
    for (size_t i = 0; parts[i].size != SIZE_MAX; i++)
        pm_text_append_bytes(&whole, parts[i].data, parts[i].size);
    return (pm_bytes){(const uint8_t *)whole.data, whole.length};
}

#define JOIN(...) join((pm_bytes[]){__VA_ARGS__, END_OF_PARTS})
#define LITERAL(string) ((pm_bytes){(const uint8_t *)(string), sizeof(string) - 1})

static inline pm_bytes varint(uint64_t value)
{
    uint8_t *bytes = PM_NEW(&messages, uint8_t, 10);
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    return (pm_bytes){bytes, size};
}

static inline pm_bytes number(int field, int64_t value)
{
    return JOIN(varint((uint64_t)field << 3), varint((uint64_t)value));
}

static inline pm_bytes nest(int field, pm_bytes content)
{
    return JOIN(varint((uint64_t)field << 3 | 2), varint(content.size), content);
}

#define NEST(field, ...) nest((field), JOIN(__VA_ARGS__))

static inline pm_bytes text(int field, const char *string)
{
    return nest(field, (pm_bytes){(const uint8_t *)string, strlen(string)});
}

// One field for each letter, which is a value's name; '_' is the empty name.
static inline pm_bytes names(int field, const char *letters)
{
    pm_bytes all = {0};
    for (const uint8_t *letter = (const uint8_t *)letters; *letter; letter++)
        all = JOIN(all, nest(field, (pm_bytes){letter, *letter != '_'}));
    return all;
}

static inline pm_bytes operation(const char *op_type, const char *inputs, const char *outputs)
{
    return JOIN(names(1, inputs), names(2, outputs), text(4, op_type));
}

// The parts of a graph.
static inline pm_bytes node(const char *op_type, const char *inputs, const char *outputs)
{
    return nest(1, operation(op_type, inputs, outputs));
}

static inline pm_bytes input(const char *name)
{
    return nest(11, text(1, name));
}

static inline pm_bytes output(const char *name)
{
    return nest(12, text(1, name));
}

static inline pm_bytes weight(const char *name, int type, int64_t length, pm_bytes data)
{
    return NEST(5, number(1, length), number(2, type), text(8, name), data);
}

static inline pm_bytes if_node(const char *condition, const char *outputs, pm_bytes branch)
{
    pm_bytes attribute = NEST(5, text(1, "then_branch"), nest(6, branch), number(20, 5));
    return NEST(1, operation("If", condition, outputs), attribute);
}

static inline pm_bytes model_of(pm_bytes graph)
{
    return JOIN(number(1, 10), nest(7, graph), NEST(8, text(1, "ai.onnx"), number(2, 21)));
}

#define MODEL(...) model_of(JOIN(__VA_ARGS__))

#endif

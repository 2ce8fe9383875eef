#include "text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

bool fail(pumice_error *error, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(error->message, sizeof error->message, pattern, arguments);
    va_end(arguments);
    error->status = PUMICE_INVALID_ARGUMENT;
    return false;
}

bool fail_in(pumice_error *error, const char *place)
{
    pumice_error cause = *error;
    return fail(error, "%s: %s", place, cause.message);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory) {
        fputs("pumice: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

__attribute__((format(printf, 1, 0), nonnull(1))) static char *format_list(const char *pattern,
                                                                           va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, pattern, arguments) + 1;
    char *text = allocate(size, 1);
    vsnprintf(text, size, pattern, again);
    va_end(again);
    return text;
}

char *format(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    char *text = format_list(pattern, arguments);
    va_end(arguments);
    return text;
}

// Keeps only the ASCII of a text that is not UTF-8.
static void make_utf8(char *text)
{
    json_t *valid = json_string(text);
    for (; !valid && *text; text++)
        if ((unsigned char)*text >= 0x80)
            *text = '?';
    json_decref(valid);
}

void print_line(FILE *stream, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    char *line = format_list(pattern, arguments);
    va_end(arguments);

    make_utf8(line);
    for (unsigned char *c = (unsigned char *)line; *c; c++) {
        if (c[0] == 0xc2 && c[1] < 0xa0) // U+0080 to U+009F, which terminals also obey
            c[0] = c[1] = '?';
        else if (*c < ' ' || *c == 0x7f)
            *c = *c == '\t' ? ' ' : '?';
    }
    fprintf(stream, "%s\n", line);
    free(line);
}

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    char *copy = format("%s", text);
    make_utf8(copy);
    json_t *value = json_string(copy);
    free(copy);
    return value;
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

double json_number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(7));
    putchar('\n');
}

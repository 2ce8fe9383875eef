#include "base/text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

pm_text pm_text_make(pm_arena *arena)
{
    return (pm_text){.arena = arena};
}

// Makes room for `more` bytes and the terminator.
static bool reserve(pm_text *text, size_t more)
{
    if (text->failed || more < text->capacity - text->length)
        return !text->failed;
    size_t capacity = 2 * text->length + more + 1;
    char *data = more < SIZE_MAX / 4 ? PM_NEW(text->arena, char, capacity) : NULL;
    if (!data) {
        text->failed = true;
        return false;
    }
    if (text->length)
        memcpy(data, text->data, text->length);
    text->data = data;
    text->capacity = capacity;
    return true;
}

void pm_text_vprintf(pm_text *text, const char *format, va_list args)
{
    if (text->failed)
        return;
    va_list again;
    va_copy(again, args);
    size_t room = text->capacity - text->length;
    int length = vsnprintf(room ? text->data + text->length : NULL, room, format, args);
    if (length < 0)
        text->failed = true;
    else if ((size_t)length >= room && reserve(text, (size_t)length))
        vsnprintf(text->data + text->length, (size_t)length + 1, format, again);
    va_end(again);
    if (!text->failed)
        text->length += (size_t)length;
    else if (text->data)
        text->data[text->length] = '\0';
}

void pm_text_printf(pm_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    pm_text_vprintf(text, format, args);
    va_end(args);
}

void pm_text_append_bytes(pm_text *text, const void *data, size_t bytes)
{
    if (!reserve(text, bytes))
        return;
    if (bytes)
        memcpy(text->data + text->length, data, bytes);
    text->length += bytes;
    text->data[text->length] = '\0';
}

void pm_text_append(pm_text *text, const char *string)
{
    pm_text_append_bytes(text, string, strlen(string));
}

void pm_text_append_json(pm_text *text, const char *string)
{
    pm_text_append(text, "\"");
    for (const unsigned char *s = (const unsigned char *)string; *s;) {
        size_t length = pm_character_length(s);
        if (length == 0)
            pm_text_append(text, "\\ufffd");
        else if (*s == '"' || *s == '\\')
            pm_text_printf(text, "\\%c", *s);
        else if (pm_is_control(s))
            pm_text_printf(text, "\\u%04x", s[length - 1]);
        else
            pm_text_append_bytes(text, s, length);
        s += length ? length : 1;
    }
    pm_text_append(text, "\"");
}

const char *pm_text_string(const pm_text *text)
{
    return text->failed ? NULL : text->data ? text->data : "";
}

char *pm_arena_printf(pm_arena *arena, const char *format, ...)
{
    pm_text text = pm_text_make(arena);
    va_list args;
    va_start(args, format);
    pm_text_vprintf(&text, format, args);
    va_end(args);
    return text.failed ? NULL : text.data;
}

// printf and strtod agree on the locale's decimal mark, which is replaced only at the end.
static pm_number_string number_text(double value, bool single)
{
    if (isnan(value))
        return (pm_number_string){"nan"};
    if (isinf(value))
        return value < 0 ? (pm_number_string){"-inf"} : (pm_number_string){"inf"};

    char local[2 * sizeof(pm_number_string)];
    for (int digits = single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(local, sizeof local, "%.*g", digits, value);
        if ((single ? (double)strtof(local, NULL) : strtod(local, NULL)) == value)
            break;
    }
    int whole = (int)strspn(local, "-0123456789");
    const char *rest = local + whole + strcspn(local + whole, "e0123456789");
    pm_number_string out;
    snprintf(out.text, sizeof out.text, "%.*s%s%.24s", whole, local, *rest == 'e' ? "" : ".",
             *rest ? rest : "0");
    return out;
}

pm_number_string pm_float_text(float value)
{
    return number_text((double)value, true);
}

pm_number_string pm_double_text(double value)
{
    return number_text(value, false);
}

// Text that grows in an arena. The first failure sticks, so a writer checks once, at the end.
#ifndef PUMICE_BASE_TEXT_H
#define PUMICE_BASE_TEXT_H

#include <stdarg.h>

#include "base/arena.h"
#include "base/error.h"

typedef struct pm_text {
    pm_arena *arena;
    char *data; // terminated; NULL until something is written
    size_t length, capacity;
    bool failed; // out of memory
} pm_text;

// Allocates nothing.
pm_text pm_text_make(pm_arena *arena);

// Each appends. The locale decides what %f and %g print: use pm_float_text with %s.
void pm_text_printf(pm_text *text, const char *format, ...) PM_PRINTF(2, 3);
void pm_text_vprintf(pm_text *text, const char *format, va_list args) PM_PRINTF(2, 0);
void pm_text_append(pm_text *text, const char *string);
void pm_text_append_bytes(pm_text *text, const void *data, size_t bytes);

// Appends a JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
void pm_text_append_json(pm_text *text, const char *string);

// The text so far, or NULL after a failure.
const char *pm_text_string(const pm_text *text);

// A whole string at once; NULL when out of memory.
char *pm_arena_printf(pm_arena *arena, const char *format, ...) PM_PRINTF(2, 3);

// Few digits that read back as the same number, in any locale. A finite number has a point or an
// exponent ("1.0", "0.1", "1e+20"), so it suits C, GLSL and JSON; the rest are "inf", "-inf",
// "nan".
typedef struct pm_number_string {
    char text[32];
} pm_number_string;
pm_number_string pm_float_text(float value);
pm_number_string pm_double_text(double value);

#endif

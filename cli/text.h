// Messages, and text that is safe to show: names come from files that anyone may have written.
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <stdbool.h>
#include <stdio.h>

#include <jansson.h>
#include <pumice/pumice.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

// Describes a failure, and returns false.
bool fail(pumice_error *error, const char *pattern, ...) PRINTF_LIKE(2);

// Puts "place: " before a failure's message, and returns false.
bool fail_in(pumice_error *error, const char *place);

// Zeroed memory. The command exits when there is none.
void *allocate(size_t count, size_t size);

// The caller frees the result.
char *format(const char *pattern, ...) PRINTF_LIKE(1);

// Prints one line, with a space for each tab and a '?' for each other control character.
void print_line(FILE *stream, const char *pattern, ...) PRINTF_LIKE(2);

// A JSON string, even of bytes that are not UTF-8; null for NULL.
json_t *json_text(const char *text);

// The string or number under a key of an object.
const char *json_text_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);

void print_json(const json_t *value);

#endif

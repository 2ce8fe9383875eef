// Telling the characters of UTF-8 apart, in text that may be anything.
#ifndef PUMICE_BASE_UTF8_H
#define PUMICE_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>

// The length of the character that a terminated string starts with, or 0 if it is not well formed.
size_t pm_character_length(const unsigned char *s);

// Whether that well-formed character is one that terminals obey: below U+0020, or U+007F to U+009F.
bool pm_is_control(const unsigned char *s);

#endif

// Files, the clock and the terminal: all that the command asks of the operating system.
#ifndef CLI_SYSTEM_H
#define CLI_SYSTEM_H

#include "text.h"

typedef struct file_content {
    unsigned char *data; // Followed by a NUL. The caller frees it.
    size_t size;
} file_content;

bool read_file(const char *path, file_content *out, pumice_error *error);

// Whether the content starts with these characters.
bool starts_with(file_content content, const char *signature);

// Writes `text`, and then `size` bytes of `data`.
bool write_file(const char *path, const char *text, size_t text_size, const void *data, size_t size,
                pumice_error *error);

bool exists(const char *path);
bool is_folder(const char *path);

// Makes a folder and any missing parent.
bool make_folder(const char *path, pumice_error *error);

// A steady clock.
double milliseconds_now(void);

bool is_terminal(FILE *stream);

#endif

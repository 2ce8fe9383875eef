// The command line: its options, their parser and the help.
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <pumice/diagnostics.h>

#include "image_input.h"

// A bit for each command, so that an option can say where it applies.
typedef enum command_bit {
    DEVICES = 1 << 0,
    INFO = 1 << 1,
    RUN = 1 << 2,
    TEST = 1 << 3,
    CHECK = 1 << 4,
    BENCH = 1 << 5,
    PROFILE = 1 << 6,
} command_bit;

typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

// Zero means that an option was not given, unless its field says otherwise.
typedef struct cli_options {
    text_list operands;
    text_list inputs; // [NAME=]FILE
    text_list shapes; // NAME=1,3,224,224
    const char *device, *cache, *output, *labels, *trace, *dump;
    pumice_precision precision;
    pumice_tuning tuning;
    pumice_storage storage;
    pumice_test_modes modes;
    image_options image;
    int32_t threads, top, runs;
    double tolerance, warmup, seconds; // Negative when not given.
    bool help, json, on_device, pinned, make_up_weights;
} cli_options;

// `arguments` follow the command's name. Free `out` even after a failure.
bool parse_options(command_bit command, size_t count, char **arguments, cli_options *out,
                   pumice_error *error);
void free_options(cli_options *options);

// Splits the value of --shape. Gives the length of its name, or 0 when it is malformed.
size_t parse_named_shape(const char *text, cli_shape *out);

void print_options(command_bit command);

#endif

#include "options.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct cli_option cli_option;

struct cli_option {
    const char *name;
    const char *value; // How the help spells it; NULL for a switch.
    bool (*parse)(const cli_option *option, const char *text, void *field);
    size_t offset;
    int commands;
    const char *help;
    char letter;
};

// Reads a whole number up to INT32_MAX, and moves past it. Gives -1 when there is none.
static int64_t take_integer(const char **text)
{
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end;
    long long value = strtoll(*text, &end, 10);
    *text = end;
    return value <= INT32_MAX ? value : -1;
}

// Reads a number or a fraction such as 1/255, and moves past it. Gives NaN when there is none.
static double take_real(const char **text)
{
    char *end;
    double value = strtod(*text, &end);
    if (end == *text)
        return NAN;
    if (*end == '/')
        value /= strtod(end + 1, &end);
    *text = end;
    return isfinite(value) ? value : NAN;
}

static bool take_character(const char **text, char wanted)
{
    bool found = **text == wanted;
    *text += found;
    return found;
}

size_t parse_named_shape(const char *text, cli_shape *out)
{
    const char *equals = strrchr(text, '=');
    if (!equals)
        return 0;
    const char *rest = equals + 1;
    for (out->rank = 0; *rest; out->rank++) {
        if (out->rank == MAX_RANK || (out->rank > 0 && !take_character(&rest, ',')))
            return 0;
        out->dims[out->rank] = take_integer(&rest);
        if (out->dims[out->rank] < 0)
            return 0;
    }
    return (size_t)(equals - text);
}

// Each parser stores its text's value in the field, and says whether the text was well formed.
#define PARSER(name)                                                                     \
    static bool name(__attribute__((unused)) const cli_option *option, const char *text, \
                     void *field)

PARSER(parse_switch)
{
    *(bool *)field = true;
    return !text;
}

PARSER(parse_text)
{
    *(const char **)field = text;
    return true;
}

PARSER(parse_list_item)
{
    text_list *list = field;
    list->items[list->count++] = text;
    return true;
}

PARSER(parse_shape)
{
    cli_shape shape;
    return parse_named_shape(text, &shape) > 0 && parse_list_item(option, text, field);
}

PARSER(parse_device)
{
    *(const char **)field = text;
    if (strncmp(text, "vulkan:", strlen("vulkan:")) != 0)
        return !strcmp(text, "auto") || !strcmp(text, "cpu") || !strcmp(text, "vulkan");
    text += strlen("vulkan:");
    return take_integer(&text) >= 0 && !*text;
}

// The option's value lists the choices in the order of the field's enum.
PARSER(parse_choice)
{
    const char *choice = option->value;
    for (int index = 0; *choice; index++) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncmp(text, choice, length) == 0) {
            *(int *)field = index;
            return true;
        }
        choice += length;
        take_character(&choice, '|');
    }
    return false;
}

PARSER(parse_count)
{
    *(int32_t *)field = (int32_t)take_integer(&text);
    return *(int32_t *)field > 0 && !*text;
}

PARSER(parse_amount)
{
    *(double *)field = take_real(&text);
    return *(double *)field >= 0 && !*text;
}

PARSER(parse_extent)
{
    extent *size = field;
    size->width = take_integer(&text);
    bool both = take_character(&text, 'x');
    size->height = both ? take_integer(&text) : 0;
    return size->width > 0 && (!both || size->height > 0) && !*text;
}

PARSER(parse_per_channel)
{
    double first = take_real(&text);
    per_channel result = {true, {first, first, first}};
    if (*text)
        for (int i = 1; i < 3; i++)
            result.values[i] = take_character(&text, ',') ? take_real(&text) : NAN;
    *(per_channel *)field = result;
    return !isnan(result.values[0] + result.values[1] + result.values[2]) && !*text;
}

enum {
    WITH_INPUTS = RUN | CHECK | BENCH | PROFILE,
    ALL = WITH_INPUTS | DEVICES | INFO | TEST,
};

#define AT(field) offsetof(cli_options, field)

static const cli_option table[] = {
    {"input", "[NAME=]FILE", parse_list_item, AT(inputs), WITH_INPUTS,
     "an input: .npy, TensorProto .pb, PNG or JPEG", 'i'},
    {"output", "DIR", parse_text, AT(output), RUN, "write DIR/output_K.npy", 'o'},
    {"labels", "FILE", parse_text, AT(labels), RUN, "print the top classes; a name on each line"},
    {"top", "N", parse_count, AT(top), RUN, "how many classes (default: 5)"},
    {"shape", "NAME=1,3,224,224", parse_shape, AT(shapes), WITH_INPUTS,
     "the shape of an image or a made-up input"},
    {"json", NULL, parse_switch, AT(json), ALL & ~(RUN | TEST), "print JSON"},
    {"tolerance", "X", parse_amount, AT(tolerance), TEST | CHECK,
     "largest error over largest value (1e-3; fp16: 3e-2)"},
    {"warmup", "SECONDS", parse_amount, AT(warmup), BENCH | PROFILE,
     "run this long before timing (GPU: 2, CPU: 0.2)"},
    {"seconds", "SECONDS", parse_amount, AT(seconds), BENCH,
     "time runs for this long (default: 1)"},
    {"runs", "N", parse_count, AT(runs), BENCH | PROFILE, "time exactly this many runs"},
    {"on-device", NULL, parse_switch, AT(on_device), BENCH,
     "keep inputs and outputs in the device's memory"},
    {"pinned", NULL, parse_switch, AT(pinned), BENCH,
     "keep them in host memory that the device can reach"},
    {"make-up-weights", NULL, parse_switch, AT(make_up_weights), BENCH,
     "for an MNN benchmark file, which has none"},
    {"trace", "FILE", parse_text, AT(trace), PROFILE, "write a trace that Perfetto opens"},
    {"dump", "DIR", parse_text, AT(dump), PROFILE, "write the primitives, kernels and GLSL"},

    {"resize", "N|WxH", parse_extent, AT(image.resize), WITH_INPUTS,
     "images: scale the shorter side to N, or stretch"},
    {"crop", "N|WxH", parse_extent, AT(image.crop), WITH_INPUTS, "images: then keep the centre"},
    {"channels", "auto|rgb|bgr", parse_choice, AT(image.channels), WITH_INPUTS,
     "images: the order of the channels"},
    {"mean", "X[,Y,Z]", parse_per_channel, AT(image.mean), WITH_INPUTS,
     "images: subtract this from pixels of 0 to 255"},
    {"scale", "X[,Y,Z]", parse_per_channel, AT(image.scale), WITH_INPUTS,
     "images: then multiply by this, such as 1/255"},

    {"device", "auto|cpu|vulkan[:N]", parse_device, AT(device), ALL,
     "auto: the best real GPU, or else the CPU"},
    {"precision", "fp32|fp16", parse_choice, AT(precision), ALL, "default: fp32"},
    {"threads", "N", parse_count, AT(threads), ALL, "default: one for each processor"},
    {"tune", "off|quick|full", parse_choice, AT(tuning), ALL,
     "time kernel variants; off still uses cached results"},
    {"storage", "auto|buffer|image", parse_choice, AT(storage), ALL, "how Vulkan holds tensors"},
    {"cache", "DIR", parse_text, AT(cache), ALL, "for shaders and tuning results; '' for none"},

    {"clamp-limits", NULL, parse_switch, AT(modes.guaranteed_limits), ALL,
     "test mode: only what Vulkan guarantees"},
    {"validate", NULL, parse_switch, AT(modes.validation), ALL,
     "test mode: validation, with synchronization checks"},
    {"matrices", "best|khr|off", parse_choice, AT(modes.matrices), ALL,
     "test mode: the highest matrix tier"},
    {"reference", NULL, parse_switch, AT(modes.reference), ALL,
     "test mode: the plain, slow evaluator"},
    {"variant", "N", parse_count, AT(modes.forced_variant), ALL,
     "test mode: each kernel's Nth variant"},
    {"drop-barrier", "N", parse_count, AT(modes.dropped_barrier), ALL,
     "test mode: leave out the Nth barrier"},
    {"help", NULL, parse_switch, AT(help), ALL, "print this", 'h'},
};

// `spelling` is such as "-i" or "--input", and `length` long.
static const cli_option *find_option(const char *spelling, size_t length)
{
    for (const cli_option *row = table; row < table + COUNT(table); row++) {
        bool is_short = length == 2 && spelling[1] == row->letter;
        bool is_long = length == strlen(row->name) + 2 && spelling[1] == '-' &&
                       strncmp(spelling + 2, row->name, length - 2) == 0;
        if (is_short || is_long)
            return row;
    }
    return NULL;
}

bool parse_options(command_bit command, size_t count, char **arguments, cli_options *out,
                   pumice_error *error)
{
    *out = (cli_options){.operands.items = allocate(count, sizeof(char *)),
                         .inputs.items = allocate(count, sizeof(char *)),
                         .shapes.items = allocate(count, sizeof(char *)),
                         .tolerance = -1,
                         .warmup = -1,
                         .seconds = -1};
    bool only_operands = false;
    for (size_t i = 0; i < count; i++) {
        const char *word = arguments[i];
        if (only_operands || word[0] != '-') {
            parse_list_item(NULL, word, &out->operands);
            continue;
        }
        only_operands = strcmp(word, "--") == 0;
        if (only_operands)
            continue;

        size_t length = strcspn(word, "=");
        const cli_option *row = find_option(word, length);
        if (!row || !(row->commands & command))
            return fail(error, "%.*s is not an option of this command", (int)length, word);
        const char *value = word[length] ? word + length + 1 : NULL;
        if (row->value && !value) {
            if (++i == count)
                return fail(error, "%s needs a value: %s", word, row->value);
            value = arguments[i];
        }
        if (!row->parse(row, value, (char *)out + row->offset))
            return fail(error, "--%s takes %s, not \"%s\"", row->name,
                        row->value ? row->value : "no value", value);
    }
    return true;
}

void free_options(cli_options *options)
{
    free(options->operands.items);
    free(options->inputs.items);
    free(options->shapes.items);
}

void print_options(command_bit command)
{
    for (const cli_option *row = table; row < table + COUNT(table); row++) {
        if (!(row->commands & command))
            continue;
        char letter[] = {'-', row->letter, ',', ' ', '\0'};
        char *spelling =
            format("%s--%s %s", row->letter ? letter : "", row->name, row->value ? row->value : "");
        printf("  %-29s %s\n", spelling, row->help);
        free(spelling);
    }
}

// The pumice command: picks a command, and turns its result into a message and an exit status.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"

enum {
    EXIT_USAGE = 2
};

typedef struct cli_command {
    const char *name;
    command_bit bit;
    bool (*run)(const cli_options *options, pumice_error *error);
    const char *operands; // Empty, one word, or one word and "..." for one or more.
    const char *help;
} cli_command;

static const cli_command commands[] = {
    {"devices", DEVICES, command_devices, "", "List the CPU and the Vulkan devices."},
    {"info", INFO, command_info, "MODEL", "Describe a model's inputs, outputs and metadata."},
    {"run", RUN, command_run, "MODEL", "Run a model on arrays or images."},
    {"test", TEST, command_test, "DIR...", "Compare with stored outputs, in ONNX's test layout."},
    {"check", CHECK, command_check, "MODEL",
     "Find the first node that differs from the reference."},
    {"bench", BENCH, command_bench, "MODEL", "Time whole runs."},
    {"profile", PROFILE, command_profile, "MODEL", "Time each dispatch."},
};

static void print_overview(FILE *stream)
{
    fputs("usage: pumice COMMAND [OPTION]...\n\n", stream);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(stream, "  %-8s%-7s %s\n", commands[i].name, commands[i].operands,
                commands[i].help);
    fputs("\n`pumice COMMAND --help` lists a command's options; `pumice --version` the version.\n",
          stream);
}

static bool check_operands(const cli_command *command, text_list operands, pumice_error *error)
{
    size_t fewest = *command->operands ? 1 : 0;
    size_t most = strstr(command->operands, "...") ? SIZE_MAX : fewest;
    if (operands.count < fewest)
        return fail(error, "%s needs %s", command->name, command->operands);
    if (operands.count > most)
        return fail(error, "\"%s\" is one argument too many", operands.items[most]);
    return true;
}

static int run_command(const cli_command *command, size_t count, char **arguments)
{
    cli_options options;
    pumice_error error;
    int status = EXIT_SUCCESS;
    if (!parse_options(command->bit, count, arguments, &options, &error) ||
        (!options.help && !check_operands(command, options.operands, &error))) {
        print_line(stderr, "pumice: %s (see `pumice %s --help`)", error.message, command->name);
        status = EXIT_USAGE;
    } else if (options.help) {
        printf("usage: pumice %s [OPTION]... %s\n%s\n\n", command->name, command->operands,
               command->help);
        print_options(command->bit);
    } else if (!command->run(&options, &error)) {
        fflush(stdout);
        print_line(stderr, "pumice: %s", error.message);
        status = EXIT_FAILURE;
    } else if (fflush(stdout) != 0 || ferror(stdout)) {
        print_line(stderr, "pumice: cannot write the output: %s", strerror(errno));
        status = EXIT_FAILURE;
    }
    free_options(&options);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *name = argv[1];
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    if (!strcmp(name, "--version")) {
        printf("pumice %s\n", pumice_version());
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT(commands); i++)
        if (!strcmp(name, commands[i].name))
            return run_command(&commands[i], (size_t)argc - 2, argv + 2);
    print_line(stderr, "pumice: \"%s\" is not a command (see `pumice --help`)", name);
    return EXIT_USAGE;
}

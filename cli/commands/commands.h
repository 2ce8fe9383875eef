// The commands, each in a file of its name. One that fails leaves its message to main.
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "options.h"

bool command_devices(const cli_options *options, pumice_error *error);
bool command_info(const cli_options *options, pumice_error *error);
bool command_run(const cli_options *options, pumice_error *error);
bool command_test(const cli_options *options, pumice_error *error);
bool command_check(const cli_options *options, pumice_error *error);
bool command_bench(const cli_options *options, pumice_error *error);
bool command_profile(const cli_options *options, pumice_error *error);

#endif

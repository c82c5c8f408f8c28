/* The commands. `main` parses the command line and loads the settings, and then calls one of these.
 */
#pragma once

#include "settings/settings.h"

enum exit_status { EXIT_OK = 0, EXIT_RUNTIME = 1, EXIT_USAGE = 2 };

struct invocation {
    struct settings_origin origin;
    const struct settings *settings;
    bool json;             /* --json */
    const char *output;    /* -o */
    const char *rows;      /* of the benchmark: a pattern for their names, or NULL for all */
    const char **operands; /* of a job: OP if it has several, FILE, and each KEY=VALUE */
    size_t operand_count;
};

/* Each logs its own errors. */
enum exit_status command_serve(const struct invocation *invocation);
enum exit_status command_check(const struct invocation *invocation);
enum exit_status command_devices(const struct invocation *invocation);
enum exit_status command_bench(const struct invocation *invocation);
enum exit_status command_analyze(const struct invocation *invocation);
enum exit_status command_levels(const struct invocation *invocation);
enum exit_status command_transfer(const struct invocation *invocation);
enum exit_status command_image(const struct invocation *invocation);
enum exit_status command_array(const struct invocation *invocation);

/* Keeps SIGTERM, SIGINT and SIGHUP waiting until command_serve can act on them. */
void serve_hold_signals(void);

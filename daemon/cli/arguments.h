/* The command line: which command to run, and with what. */
#pragma once

#include "cli/commands.h"
#include "job/job.h"

struct command {
    const char *name;
    enum exit_status (*run)(const struct invocation *invocation);
    const char *summary;
    bool takes_input, takes_json;
    bool takes_operation;
    const struct job_kind *jobs, *other_jobs; /* that it runs offline */
};

struct arguments {
    const struct command *command;
    bool names_command; /* false when the default one runs */
    bool wants_help, wants_version;
    struct invocation invocation; /* without its settings */
};

/* The result points into `argv`. Clear it afterwards, after a failure too. */
bool arguments_parse(struct arguments *arguments, int argc, char **argv, spectrad_error *error);
void arguments_clear(struct arguments *arguments);

void arguments_print_help(const struct arguments *arguments, FILE *output);

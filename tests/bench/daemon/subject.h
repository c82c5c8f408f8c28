/* The daemon under test, on loopback, with sources p0, p1, ... that read pipes. */
#pragma once

#include "options.h"

#include <stdio.h>
#include <sys/types.h>

/* No wait for the daemon is longer. A plan on software Vulkan can take half of it. */
#define PATIENCE_MS 30000

struct subject_params {
    const struct options *options;
    unsigned pipes, channels; /* the channels of each */
    const char *setting;      /* one more, or NULL */
};

struct subject {
    pid_t pid;
    FILE *log;
    uint16_t port;
    unsigned pipe_count;
    int pipes[MAX_PIPES]; /* the ends to write, which do not block */
    char device[128];     /* as the log names it */
};

/* Returns once it listens. Stop it whatever the result. */
bool subject_start(struct subject *subject, const struct subject_params *params,
                   spectrad_error *error);
void subject_stop(struct subject *subject);

double subject_cpu_s(const struct subject *subject);       /* of all its threads, so far */
double subject_resident_mb(const struct subject *subject); /* rings included; NaN if unknown */

/* The files of the offline commands. "-" is standard input or output. */
#pragma once

#include "spectrad.h"

#include <stdio.h>

/* A seekable file with the contents of `path`: a pipe is first copied to a temporary one. */
FILE *input_file_open(const char *path, spectrad_error *error);

/* A file that takes its name only when it is whole, so that a failure loses nothing. */
struct output_file {
    FILE *file;
    const char *path;
    char *target; /* `path` behind its links; NULL if it is written directly, as a pipe is */
    char *temporary;
    bool is_nameless; /* `temporary` does not exist yet */
};

/* Close it afterwards, after a failure too. */
bool output_file_open(struct output_file *output, const char *path, spectrad_error *error);
bool output_file_keep(struct output_file *output, spectrad_error *error);
void output_file_close(struct output_file *output);

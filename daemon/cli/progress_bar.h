/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
    bool has_terminal, is_drawn;
    int64_t started_ns, drawn_ns;
};

struct progress_bar progress_bar_start(void);

/* `bar` is a struct progress_bar, and `share` runs from 0 to 1. */
void progress_bar_show(void *bar, double share);

/* Leaves the line as it was, for the shell or an error. */
void progress_bar_erase(struct progress_bar *bar);

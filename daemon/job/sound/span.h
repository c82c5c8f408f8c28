/* The options `from` and `to`, which choose a part of a recording. */
#pragma once

#include "base/option.h"

enum moment_form {
    MOMENT_UNSET,
    MOMENT_BEFORE_NOW,  /* `value` is nanoseconds; 0 for now itself */
    MOMENT_AFTER_START, /* nanoseconds */
    MOMENT_SAMPLE,      /* a sample's number */
    MOMENT_CLOCK,       /* Unix time in seconds */
};

struct moment {
    enum moment_form form;
    double value;
};

struct span_options {
    struct moment from, to;
    bool reaches_past_history; /* into what the ring keeps for the live analysis; no option */
};

/* Over a struct span_options, or any struct that begins with one. */
extern const struct option_table span_table;

/* Samples `first` up to, but without, `end`. */
struct span {
    uint64_t first, end;
};

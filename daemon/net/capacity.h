/* How many connections the process has descriptors for. */
#pragma once

#include "base/settings.h"

struct capacity {
    size_t connections; /* of every kind */
    size_t streams;     /* fewer, so that requests and refusals still get through */
};

/* Sets RLIMIT_NOFILE to fit limits.clients, and logs if the hard limit is too low for that.
 * Call it before libwebsockets, which sizes its tables by the limit. */
struct capacity capacity_claim(const struct settings *settings);

/* For loops over samples that are compiled once for each format. */
#pragma once

#include "analysis/signal_format.h"

/* Forces inlining, so that a constant format takes the branches out of a loop. */
#define SPECIALISED static inline __attribute__((always_inline))

/* As spectrad_sample_bytes, but known to the compiler. */
SPECIALISED size_t sample_value_bytes(spectrad_sample_format format)
{
    return format == SPECTRAD_SAMPLE_S16 ? 2 : format == SPECTRAD_SAMPLE_S24 ? 3 : 4;
}

/* Counts whole numbers by size, with no lock and no allocation. Any thread may add or read. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define HISTOGRAM_MAX_BOUNDS 20

struct histogram_scale {
    double per_unit; /* so many of the numbers added make one unit of what is reported */
    uint64_t bounds[HISTOGRAM_MAX_BOUNDS]; /* rising, inclusive, and ended by 0 if they are fewer */
};

extern const struct histogram_scale histogram_short_times; /* nanoseconds, from 25 µs to 10 s */
extern const struct histogram_scale histogram_long_times;  /* nanoseconds, from 1 ms to 5 min */
extern const struct histogram_scale histogram_counts;      /* powers of 4, up to a million */

/* Set `scale`, and zero the rest. */
struct histogram {
    const struct histogram_scale *scale;
    _Atomic uint64_t buckets[HISTOGRAM_MAX_BOUNDS + 1]; /* the one after the last bound is open */
    _Atomic uint64_t sum;
};

size_t histogram_bound_count(const struct histogram *histogram);
void histogram_add(struct histogram *histogram, uint64_t value);

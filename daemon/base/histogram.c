#include "base/histogram.h"

#include "base/clock.h"

#define US(count) ((count)*NS_PER_MS / 1000)
#define MS(count) ((count)*NS_PER_MS)
#define S(count) ((count)*NS_PER_S)

const struct histogram_scale histogram_short_times = {
    .per_unit = NS_PER_S,
    .bounds = {US(25), US(50), US(100), US(250), US(500), MS(1), US(2500), MS(5), MS(10), MS(25),
               MS(50), MS(100), MS(250), MS(500), S(1), MS(2500), S(5), S(10)},
};

const struct histogram_scale histogram_long_times = {
    .per_unit = NS_PER_S,
    .bounds = {MS(1), MS(5), MS(10), MS(25), MS(50), MS(100), MS(250), MS(500), S(1), MS(2500),
               S(5), S(10), S(30), S(60), S(300)},
};

const struct histogram_scale histogram_counts = {
    .per_unit = 1,
    .bounds = {1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576},
};

size_t histogram_bound_count(const struct histogram *histogram)
{
    size_t count = 0;
    while (count < HISTOGRAM_MAX_BOUNDS && histogram->scale->bounds[count] > 0)
        count++;
    return count;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    size_t bucket = 0, open_bucket = histogram_bound_count(histogram);
    while (bucket < open_bucket && value > histogram->scale->bounds[bucket])
        bucket++;
    atomic_fetch_add_explicit(&histogram->buckets[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum, value, memory_order_relaxed);
}

#include "cli/bench/session.h"

#include "base/clock.h"

#include <math.h>
#include <stdlib.h>

enum { GPU_REPEATS = 9, PROCESSOR_REPEATS = 3, MOST_TIMED_RUNS = 10, MOST_WARMING_RUNS = 200 };

static const double timed_burst_seconds = 0.02, warming_burst_seconds = 0.03;
static const double steady_seconds = 0.5, longest_warm_up_seconds = 3;
static const double cooling_seconds = 0.05; /* a pause after which the clock may have dropped */

bool bench_is_on_gpu(const struct bench *bench)
{
    const spectrad_device_info *device = spectrad_context_device(bench->context);
    return device->backend == SPECTRAD_BACKEND_VULKAN && !device->software;
}

bool bench_choose(struct bench *bench, const char *name)
{
    bool is_chosen = regexec(bench->choice, name, 0, NULL, 0) == 0;
    bench->chosen_rows += is_chosen;
    return is_chosen;
}

spectrad_buffer *bench_buffer(const struct bench *bench, size_t bytes, spectrad_memory memory,
                              spectrad_error *error)
{
    spectrad_buffer_params params = {.size = sizeof params, .bytes = bytes, .memory = memory};
    return spectrad_buffer_create(bench->context, &params, error);
}

void bench_fill(float *values, size_t count)
{
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX generator */
        values[i] = (float)(int32_t)(state >> 32) * 0x1p-31F;
    }
}

double bench_seconds_since(int64_t start_ns)
{
    return (double)(monotonic_ns() - start_ns) / NS_PER_S;
}

static int compare_seconds(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

bool bench_median(const struct bench *bench, bench_measure *measure, const void *row,
                  double *seconds, spectrad_error *error)
{
    double times[GPU_REPEATS];
    size_t count = bench_is_on_gpu(bench) ? GPU_REPEATS : PROCESSOR_REPEATS;
    for (size_t i = 0; i < count; i++) {
        if (!measure(row, &times[i], error))
            return false;
    }
    qsort(times, count, sizeof times[0], compare_seconds);
    *seconds = times[count / 2];
    return true;
}

/* Several runs of a row in one batch, so that submitting them does not count. */
struct burst {
    spectrad_batch *batch;
    bench_add *add;
    const void *row;
    unsigned runs;
};

static bool time_burst(const void *argument, double *seconds, spectrad_error *error)
{
    const struct burst *burst = argument;
    for (unsigned i = 0; i < burst->runs; i++) {
        if (!burst->add(burst->row, burst->batch, error))
            return false;
    }
    int64_t start_ns = monotonic_ns();
    if (!spectrad_batch_submit(burst->batch, error) ||
        !spectrad_batch_collect(burst->batch, SPECTRAD_FOREVER, error))
        return false;
    uint64_t compute_ns = spectrad_batch_compute_ns(burst->batch);
    *seconds =
        (compute_ns ? (double)compute_ns / NS_PER_S : bench_seconds_since(start_ns)) / burst->runs;
    return true;
}

/* Sets the burst to last about so long, going by the `seconds` that a run took. */
static void fit_burst(struct burst *burst, double seconds, double wanted_seconds,
                      unsigned most_runs)
{
    burst->runs = (unsigned)fmin(fmax(wanted_seconds / seconds, 1), most_runs);
}

/* Under Vulkan a GPU raises its clock in steps, and only while it is hardly ever idle. So this runs
 * long bursts, until they have not become faster for a while. */
static bool warm_up(struct burst *burst, double *seconds, spectrad_error *error)
{
    int64_t start_ns = monotonic_ns(), faster_ns = start_ns;
    double best = *seconds;
    while (bench_seconds_since(faster_ns) < steady_seconds &&
           bench_seconds_since(start_ns) < longest_warm_up_seconds) {
        fit_burst(burst, *seconds, warming_burst_seconds, MOST_WARMING_RUNS);
        if (!time_burst(burst, seconds, error))
            return false;
        if (*seconds < 0.95 * best) {
            best = *seconds;
            faster_ns = monotonic_ns();
        }
    }
    return true;
}

static bool prepare_gpu(const struct bench *bench, struct burst *burst, spectrad_error *error)
{
    bool is_cold = bench_seconds_since(bench->busy_ns) > cooling_seconds;
    double seconds;
    if (!time_burst(burst, &seconds, error) || (is_cold && !warm_up(burst, &seconds, error)))
        return false;
    fit_burst(burst, seconds, timed_burst_seconds, MOST_TIMED_RUNS);
    return true;
}

bool bench_device_seconds(struct bench *bench, bench_add *add, const void *row, double *seconds,
                          spectrad_error *error)
{
    struct burst burst = {spectrad_batch_create(bench->context, error), add, row, .runs = 1};
    bool ok = burst.batch && (!bench_is_on_gpu(bench) || prepare_gpu(bench, &burst, error)) &&
              bench_median(bench, time_burst, &burst, seconds, error);
    bench->busy_ns = monotonic_ns();
    spectrad_batch_destroy(&burst.batch);
    return ok;
}

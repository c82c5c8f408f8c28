#include "compute/timings.h"

#include "base/clock.h"

/* Less time than this says little about the CPU's speed, and is not worth a compile to save. */
#define LEAST_CPU_NS (10 * NS_PER_MS)

/* A smaller gain is within the error of a trial. */
#define LEAST_GAIN_NS (3 * NS_PER_MS)

/* About the processor time that it takes to load a driver, open its device and compile. Where cores
 * are few, work that ends sooner would only be slowed by that, so its trial comes afterwards. */
#define OPENING_NS (500 * NS_PER_MS)

/* `count` if there is none. */
static size_t find(const struct timings *timings, uint64_t shape)
{
    size_t i = 0;
    while (i < timings->count && timings->each[i].shape != shape)
        i++;
    return i;
}

void timings_note_trial(struct timings *timings, struct timing timing)
{
    size_t i = find(timings, timing.shape);
    if (i == KEPT_TIMINGS)
        i = timings->oldest++ % KEPT_TIMINGS;
    else if (i == timings->count)
        timings->count++;
    timings->each[i] = timing;
}

bool timings_note_cpu(struct timings *timings, const struct cpu_progress *progress,
                      uint64_t dropped_plans)
{
    if (progress->compute_ns < LEAST_CPU_NS)
        return false;
    double cpu_ns = (double)progress->compute_ns / (double)progress->units_done;
    size_t i = find(timings, progress->shape);
    if (i < timings->count) {
        struct timing *timing = &timings->each[i];
        timing->cpu_ns = cpu_ns;
        if (timing->dropped_plans == dropped_plans || timing->gpu_ns >= cpu_ns)
            return false;
    }
    if (progress->units_left == 0)
        return !progress->is_last_job;
    return progress->is_gpu_open || cpu_ns * (double)progress->units_left > OPENING_NS;
}

bool timings_favour_gpu(const struct timings *timings, uint64_t shape, uint64_t units,
                        uint64_t dropped_plans)
{
    size_t i = find(timings, shape);
    if (i == timings->count)
        return false;
    const struct timing *timing = &timings->each[i];
    return timing->dropped_plans == dropped_plans &&
           (timing->cpu_ns - timing->gpu_ns) * (double)units > LEAST_GAIN_NS;
}

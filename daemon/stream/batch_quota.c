#include "stream/batch_quota.h"

#include "base/clock.h"

#include <math.h>

/* How long a batch should take. Each analysis in it gets an equal slice of that time. */
#define BATCH_NS (20.0 * NS_PER_MS)

/* The least slice, so that an analysis's work outweighs its overhead however many there are. */
#define MIN_SLICE_NS (5.0 * NS_PER_MS)

/* While an analysis cannot keep up, pipes and costlier analyses get only this fraction of their
 * slice. */
#define YIELDING_FRACTION 0.125

#define FIRST_NS_PER_COST 10.0 /* about software Vulkan's; a GPU corrects it in a few batches */

/* A buffer gets at most this fraction of the memory. There are four buffers, which count twice on
 * a discrete GPU, and the plans need the other half. */
#define MEMORY_DIVISOR 16
#define MAX_BUFFER_BYTES (128 * MIB)

/* Each batch copies again the samples that its first window shares with the previous batch. In a
 * batch of so many window lengths, that is at most a quarter of the copy. A batch of one window,
 * at the usual hop, would copy each sample four times. */
#define WORTHWHILE_WINDOW_LENGTHS 4

/* Well under a client's backlog, so that one batch never costs a prompt client a frame. */
#define MAX_OUTPUT_BYTES (FRAME_LOG_BACKLOG_BYTES / 4)

/* A batch takes at most this fraction of the source's capacity, so that a pipe can go on writing
 * while one batch is copied and the next is gathered. */
#define RING_DIVISOR 4

void batch_quota_loosen(struct batch_quota *quota)
{
    quota->buffer_bytes = quota->most_buffer_bytes;
}

void batch_quota_reset(struct batch_quota *quota)
{
    batch_quota_loosen(quota);
    quota->ns_per_cost = FIRST_NS_PER_COST;
}

void batch_quota_init(struct batch_quota *quota, uint64_t memory_bytes)
{
    /* A power of two, since buffers are rounded up to one. */
    quota->most_buffer_bytes = MAX_BUFFER_BYTES;
    while (quota->most_buffer_bytes > memory_bytes / MEMORY_DIVISOR)
        quota->most_buffer_bytes /= 2;
    batch_quota_reset(quota);
}

void batch_quota_learn(struct batch_quota *quota, double cost, int64_t elapsed_ns)
{
    /* A stall says little about the device, so one batch can at most double the estimate. */
    double measured = (double)MAX(elapsed_ns, 1) / cost;
    quota->ns_per_cost = sqrt(quota->ns_per_cost * fmin(measured, 4 * quota->ns_per_cost));
}

void batch_quota_tighten(struct batch_quota *quota)
{
    quota->buffer_bytes /= 2;
}

void contention_add(struct contention *contention, const struct analysis *analysis)
{
    if (analysis->pace.ready == 0)
        return;
    contention->count++;
    if (analysis_is_tapped(analysis)) {
        contention->tapped_count++;
        contention->is_tapped_struggling |= analysis->pace.is_struggling;
    }
    contention->largest_window_cost = fmax(contention->largest_window_cost, analysis->window_cost);
    if (analysis->pace.is_struggling &&
        (contention->struggling_cost == 0 || analysis->cost < contention->struggling_cost))
        contention->struggling_cost = analysis->cost;
}

/* A pipe loses nothing by waiting. Among live inputs, the costliest analysis should be the one that
 * skips, but any client's before a tapped one. */
static bool must_yield(const struct contention *contention, const struct analysis *analysis)
{
    if (contention->struggling_cost == 0)
        return false;
    if (!source_is_live(analysis->source))
        return true;
    return !analysis_is_tapped(analysis) &&
           (contention->is_tapped_struggling || analysis->cost > contention->struggling_cost);
}

static uint64_t windows_by_time(const struct batch_quota *quota,
                                const struct contention *contention,
                                const struct analysis *analysis)
{
    double slice_ns = fmax(BATCH_NS / (double)MAX(contention->count, 1), MIN_SLICE_NS);
    /* A window cannot be split. If one analysis's window takes longer than a slice, the others
     * get as much time, to be fair. */
    double cost = fmax(slice_ns / quota->ns_per_cost, contention->largest_window_cost);

    /* The tapped analyses together get at least as much as all the others. */
    if (analysis_is_tapped(analysis) && contention->tapped_count > 0)
        cost *= fmax((double)contention->count / (double)contention->tapped_count - 1, 1);
    if (must_yield(contention, analysis))
        cost *= YIELDING_FRACTION;
    return (uint64_t)fmin(cost / analysis->window_cost, UINT32_MAX);
}

static uint64_t windows_by_input(uint64_t bytes, const struct analysis *analysis)
{
    struct grid packed = {.window = analysis->grid.window, .hop = analysis_packed_hop(analysis)};
    uint64_t in_ring = source_capacity(analysis->source) / RING_DIVISOR / analysis->grid.hop;
    return MIN(grid_windows(&packed, bytes / analysis->sample_bytes), in_ring);
}

/* An equal part of the buffer, but at least what makes a batch worthwhile. If that is more than
 * the buffer holds for all, the scheduler rotates them over several batches. */
static uint64_t bytes_for(const struct batch_quota *quota, const struct contention *contention,
                          const struct analysis *analysis)
{
    uint64_t worthwhile =
        WORTHWHILE_WINDOW_LENGTHS * analysis->grid.window * analysis->sample_bytes;
    return MAX(quota->buffer_bytes / MAX(contention->count, 1),
               MIN(quota->buffer_bytes, worthwhile));
}

uint64_t batch_quota_bytes(const struct analysis *analysis, uint64_t windows)
{
    uint64_t samples = (windows - 1) * analysis_packed_hop(analysis) + analysis->grid.window;
    return MAX(samples * analysis->sample_bytes,
               divide_up(windows, analysis->grid.group) * analysis->frame_bytes);
}

uint64_t batch_quota_windows(const struct batch_quota *quota, const struct contention *contention,
                             const struct analysis *analysis)
{
    uint64_t room = frame_log_room(analysis->log) - analysis->frames_in_flight;
    if (room == 0)
        return 0;
    uint64_t bytes = bytes_for(quota, contention, analysis);
    uint64_t windows = windows_by_time(quota, contention, analysis);
    windows = MIN(windows, windows_by_input(bytes, analysis));

    uint64_t frames = MIN(room, MIN(bytes, MAX_OUTPUT_BYTES) / analysis->frame_bytes);
    if (frames == 0 && bytes >= analysis->frame_bytes)
        frames = 1;
    if (divide_up(windows, analysis->grid.group) > frames)
        windows = frames * analysis->grid.group;
    return MAX(windows, 1);
}

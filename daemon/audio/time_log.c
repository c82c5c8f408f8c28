#include "audio/time_log.h"

#include "base/macros.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 64

void time_log_clear(struct time_log *log)
{
    free(log->past);
    *log = (struct time_log){0};
}

/* Index `count` is the current line. */
static const struct timeline *line_at(const struct time_log *log, size_t index)
{
    return index < log->count ? &log->past[index] : &log->current;
}

/* The last line that is anchored at or before the sample, or else the first. */
static size_t find_line(const struct time_log *log, uint64_t sample)
{
    size_t low = 0, high = log->count;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (line_at(log, middle)->anchor_sample <= sample)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Growing while half is still needed keeps the moves rare. */
static void make_room(struct time_log *log, uint64_t oldest)
{
    size_t stale = find_line(log, oldest);
    if (stale > log->count / 2) {
        log->count -= stale;
        memmove(log->past, log->past + stale, log->count * sizeof *log->past);
        return;
    }
    size_t capacity = MAX(2 * log->capacity, FIRST_CAPACITY);
    struct timeline *past = realloc(log->past, capacity * sizeof *past);
    if (past) {
        log->past = past;
        log->capacity = capacity;
    }
}

void time_log_steer(struct time_log *log, uint64_t sample, double observed_s, uint64_t oldest)
{
    if (log->count == log->capacity)
        make_room(log, oldest);
    /* Without memory the line before stands in for this one, which costs microseconds. */
    if (log->count < log->capacity)
        log->past[log->count++] = log->current;
    timeline_steer(&log->current, sample, observed_s);
}

double time_log_time(const struct time_log *log, uint64_t sample)
{
    return timeline_time(line_at(log, find_line(log, sample)), sample);
}

double time_log_sample(const struct time_log *log, double time_s)
{
    size_t index = log->count;
    while (index > 0 && line_at(log, index)->anchor_s > time_s)
        index--;
    double sample = floor(timeline_sample(line_at(log, index), time_s) + 0.5);
    if (index == log->count)
        return sample;
    return fmin(sample, (double)line_at(log, index + 1)->anchor_sample);
}

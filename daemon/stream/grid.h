/* Where an analysis's windows lie in its source. Window k starts at sample k * hop, and `group`
 * windows, the first a multiple of `group`, make one frame. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

struct grid {
    uint64_t window, hop; /* samples */
    uint64_t group;       /* windows */
};

static inline uint64_t grid_step(const struct grid *grid)
{
    return grid->hop * grid->group;
}

/* The windows that so many samples complete. */
static inline uint64_t grid_windows(const struct grid *grid, uint64_t samples)
{
    return samples < grid->window ? 0 : (samples - grid->window) / grid->hop + 1;
}

/* The frames that so many samples complete, which is also the index of the next one. */
static inline uint64_t grid_frames(const struct grid *grid, uint64_t samples)
{
    return grid_windows(grid, samples) / grid->group;
}

/* The samples that complete so many windows, at least one. */
static inline uint64_t grid_samples(const struct grid *grid, uint64_t windows)
{
    return (windows - 1) * grid->hop + grid->window;
}

/* The first window of the first frame that starts at `sample` or later. */
static inline uint64_t grid_group_from(const struct grid *grid, uint64_t sample)
{
    return divide_up(sample, grid_step(grid)) * grid->group;
}

/* Whether more samples lie between the windows than in them. */
static inline bool grid_is_sparse(const struct grid *grid)
{
    return grid->hop > 2 * grid->window;
}

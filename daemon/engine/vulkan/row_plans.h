/* The VkFFT plans that transform an analysis's windowed rows, and the memory that holds those rows.
 * A row is one channel of one frame. */
#pragma once

#include "engine/budget.h"
#include "engine/vulkan/fft.h"

/* The complex values in a row. An even size is transformed as half as many complex points, since
 * VkFFT would do twice that work for a real row. That result is "tangled": it mixes the spectra of
 * the even and the odd samples, and spectra.glsl untangles it. */
static inline uint32_t row_points(uint32_t fft_size)
{
    return fft_size % 2 == 0 && fft_size > 2 ? fft_size / 2 : fft_size / 2 + 1;
}

static inline bool row_is_tangled(uint32_t fft_size)
{
    return 2 * row_points(fft_size) == fft_size;
}

/* With a slot each, one run of rows can be windowed while a second is transformed and a third
 * converted. */
enum { OVERLAPPED_SLOTS = 3 };

/* A checked VkFFT plan and the block that it transforms, shared by all analyses of its FFT size.
 *
 * Thread-safety: any thread may record it. Barriers on the compute queue order the uses of
 * `block`. */
struct row_plan {
    struct plan_lru_entry entry;
    uint32_t rows;  /* the most in one run, which a slot holds */
    uint32_t slots; /* 1 or OVERLAPPED_SLOTS */
    uint64_t slot_bytes;
    struct block block;
    struct fft *fft;
};

static inline struct block_slice row_plan_slot(const struct row_plan *plan, uint32_t run)
{
    return (struct block_slice){&plan->block, run % plan->slots * plan->slot_bytes,
                                plan->slot_bytes};
}

enum { PLAN_LEVELS = 4 };

/* Plans from few rows to many, each made when it is first prepared for, so that little work takes
 * little memory. Any of them covers any number of rows, by running as often as needed.
 *
 * Thread-safety: `plans` is atomic and all else constant, so one thread may prepare while another
 * records. */
struct row_plans {
    struct gpu *gpu;
    uint32_t fft_size;
    uint32_t row_counts[PLAN_LEVELS]; /* rising, but neighbours may be equal */
    uint32_t top_slots;
    struct row_plan *_Atomic plans[PLAN_LEVELS];
};

/* Every plan's rows will be a multiple of `together`, which is a power of two. */
void row_plans_init(struct row_plans *plans, struct gpu *gpu, uint32_t fft_size, uint32_t together);
void row_plans_clear(struct row_plans *plans);

bool row_plans_prepare(struct row_plans *plans, uint64_t rows, spectrad_error *error);
bool row_plans_are_prepared(const struct row_plans *plans, uint64_t rows);

/* The largest that has been prepared. */
const struct row_plan *row_plans_pick(const struct row_plans *plans);

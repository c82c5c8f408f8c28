/* The engine's interface to VkFFT: create a plan for a shape, and record it into command
 * buffers. */
#pragma once

#include "engine/plan_shape.h"
#include "engine/vulkan/command_recorder.h"

/* Each context retains glslang, the shader compiler, because building its tables takes longer than
 * most plans do. */
void fft_compiler_retain(void);
void fft_compiler_release(void);

/* In place, a real row is padded to the length of its spectrum. Out of place, rows are packed. */
struct fft_recipe {
    struct fourier_shape shape;
    bool out_of_place; /* only where fft_can_be_out_of_place */
};

bool fft_can_be_out_of_place(const struct fourier_shape *shape);

/* The real numbers from one row to the next, in the buffer that holds the result. */
uint64_t fft_pitch(const struct fourier_shape *shape);
uint64_t fft_result_bytes(const struct fourier_shape *shape);
uint64_t fft_input_bytes(const struct fft_recipe *recipe);

struct fft;

struct fft *fft_create(struct gpu *gpu, const struct fft_recipe *recipe, spectrad_error *error);
void fft_destroy(struct fft **fft);

/* Both slices must start at an offset that can be bound. For a transform in place they are the
 * same. The recording ends with a barrier between shaders. Any thread may call this. */
void fft_record(struct fft *fft, struct command_recorder *recorder, struct block_slice input,
                struct block_slice result);

/* Some rows of a forward plan with one axis, transformed in place. */
struct fft_rows {
    struct block_slice slice; /* with room for the plan's whole batch */
    uint32_t count;           /* from the first on; a few rows after those may be overwritten */
    /* Dispatches to run between the same barriers as the transform's passes. They must not touch
     * the slice, or depend on each other. */
    const struct dispatch *others;
    size_t other_count;
};

/* Like fft_record, but the rest of the plan's batch costs nothing. */
void fft_record_rows(struct fft *fft, struct command_recorder *recorder,
                     const struct fft_rows *rows);

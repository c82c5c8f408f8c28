/* VkFFT, behind the little that the engine needs of it. */
#pragma once

#include "engine/vulkan/recorder.h"

/* Keeps the shader compiler's tables while a context lives; building them takes longer than most
 * plans do. */
void fft_compiler_retain(void);
void fft_compiler_release(void);

/* Independent rows, transformed in place. A real row takes size / 2 + 1 complex values. */
struct fft_shape {
    uint32_t size, rows;
    bool real;
};

struct fft;

/* A plan has one set of descriptors, so it is tied to one block for life. */
struct fft *fft_create(struct gpu *gpu, const struct fft_shape *shape, const struct block *block,
                       spectrad_error *error);
void fft_destroy(struct fft **fft);

/* Ends with a barrier between shaders. Any thread. */
void fft_record(struct fft *fft, struct recorder *recorder);

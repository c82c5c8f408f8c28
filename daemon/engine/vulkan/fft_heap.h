/* The host memory of one VkFFT plan. VkFFT loses some kilobytes with every plan, and more when one
 * fails, so its allocations are listed and whatever is left goes with the plan. */
#pragma once

#include <stddef.h>

struct fft_heap {
    _Alignas(max_align_t) struct fft_heap *next;
    struct fft_heap *previous;
};

void fft_heap_init(struct fft_heap *heap);
void fft_heap_clear(struct fft_heap *heap);

/* This thread's allocations belong to `heap` from now on; with NULL, to none. */
void fft_heap_use(struct fft_heap *heap);

void *fft_heap_calloc(size_t count, size_t size);
void fft_heap_free(void *memory);

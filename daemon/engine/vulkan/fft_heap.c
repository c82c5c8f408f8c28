#include "engine/vulkan/fft_heap.h"

#include <stdlib.h>

/* VkFFT's calls of malloc carry nothing by which to find their plan. */
static _Thread_local struct fft_heap *current;

void fft_heap_init(struct fft_heap *heap)
{
    heap->next = heap->previous = heap;
}

void fft_heap_clear(struct fft_heap *heap)
{
    for (struct fft_heap *node = heap->next, *next; node != heap; node = next) {
        next = node->next;
        free(node);
    }
    fft_heap_init(heap);
}

void fft_heap_use(struct fft_heap *heap)
{
    current = heap;
}

void *fft_heap_calloc(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        __builtin_add_overflow(bytes, sizeof(struct fft_heap), &bytes))
        return NULL;
    struct fft_heap *node = calloc(1, bytes);
    if (!node)
        return NULL;
    fft_heap_init(node);
    if (current) {
        node->next = current->next;
        node->previous = current;
        node->next->previous = current->next = node;
    }
    return node + 1;
}

void fft_heap_free(void *memory)
{
    if (!memory)
        return;
    struct fft_heap *node = (struct fft_heap *)memory - 1;
    node->next->previous = node->previous;
    node->previous->next = node->next;
    free(node);
}

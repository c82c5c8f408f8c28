#include "base/heap.h"

#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void heap_discard(void *start, size_t bytes)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    size_t lead = -(uintptr_t)start % page_bytes;
    if (bytes >= lead + page_bytes)
        madvise((char *)start + lead, (bytes - lead) / page_bytes * page_bytes, MADV_DONTNEED);
}

void heap_return(void *block)
{
    heap_discard(block, malloc_usable_size(block));
    free(block);
}

#ifdef __GLIBC__

/* Setting a threshold stops glibc from adapting it, so use the values that it would reach. They let
 * one job reuse the pages of the one before, which saves up to a quarter of its time. */
enum { MMAP_THRESHOLD_BYTES = 32 << 20, TRIM_THRESHOLD_BYTES = 2 * MMAP_THRESHOLD_BYTES };

enum { LARGE_BLOCK_BYTES = 64 << 10 };

/* malloc_trim skips the free end of a thread's arena, which may be tens of megabytes. Only freeing
 * a large block on that thread gives it back, and only if it exceeds the trim threshold. */
void heap_trim_own(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    mallopt(M_TRIM_THRESHOLD, 0);
    void *volatile block = malloc(LARGE_BLOCK_BYTES); /* Or the compiler drops both calls. */
    free(block);
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES);
    pthread_mutex_unlock(&lock);
}

void heap_trim(void)
{
    heap_trim_own();
    malloc_trim(0);
}

#else

void heap_trim_own(void)
{
}

void heap_trim(void)
{
}

#endif

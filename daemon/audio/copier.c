#include "audio/copier.h"

#include "audio/input.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/thread_pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#define MAX_HELPERS 7
#define CORES_PER_WORKER 2    /* leaves cores for the inputs and their writers, which copy too */
#define SLICE_BYTES (MIB / 2) /* takes longer to copy than a thread does to wake */

/* The start of a longer copy has left the cache before anything reads it. */
#define MOST_CACHED_BYTES (16 * MIB)

struct copier {
    unsigned workers;         /* the caller and its helpers */
    struct thread_pool *pool; /* NULL until the first large copy */
};

struct copy {
    bool (*read)(struct ring *ring, uint64_t first, uint64_t count, void *destination);
    struct ring *ring;
    uint64_t first, count, slice_samples;
    size_t sample_bytes;
    unsigned char *destination;
    atomic_bool is_intact;
};

size_t copier_usual_helpers(void)
{
    return MAX(usable_processor_count() / CORES_PER_WORKER, 1) - 1;
}

struct copier *copier_create(size_t helpers, spectrad_error *error)
{
    struct copier *copier = calloc(1, sizeof *copier);
    if (!copier) {
        fail_memory(error);
        return NULL;
    }
    copier->workers = 1 + (unsigned)MIN(helpers, MAX_HELPERS);
    return copier;
}

void copier_destroy(struct copier **copier)
{
    if (*copier)
        thread_pool_destroy(&(*copier)->pool);
    free(*copier);
    *copier = NULL;
}

static void copy_slice(void *user, size_t index, unsigned worker)
{
    (void)worker;
    struct copy *copy = user;
    uint64_t offset = index * copy->slice_samples;
    if (!copy->read(copy->ring, copy->first + offset,
                    MIN(copy->count - offset, copy->slice_samples),
                    copy->destination + offset * copy->sample_bytes))
        copy->is_intact = false;
}

bool copier_read(struct copier *copier, const struct source *source, uint64_t first, uint64_t count,
                 size_t sample_bytes, void *destination)
{
    if (count * sample_bytes < 4 * SLICE_BYTES)
        return source_read(source, first, count, destination);
    if (copier->workers > 1 && !copier->pool &&
        !(copier->pool = thread_pool_create(copier->workers, "copier", NULL)))
        copier->workers = 1; /* threads that cannot be started cost only speed */

    struct copy copy = {
        .read = count * sample_bytes > MOST_CACHED_BYTES ? ring_read_past_cache : ring_read,
        .ring = source->ring,
        .first = first,
        .count = count,
        .slice_samples = divide_up(SLICE_BYTES, sample_bytes),
        .sample_bytes = sample_bytes,
        .destination = destination,
        .is_intact = true,
    };
    thread_pool_for(copier->pool, divide_up(count, copy.slice_samples), copier->workers, copy_slice,
                    &copy);
    return copy.is_intact;
}

#include "audio/copier.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/thread.h"

#include <sched.h>
#include <stdlib.h>

#define MAX_HELPERS 4
#define CORES_PER_HELPER 4 /* the inputs and their writers copy each sample too */
#define SLICE_BYTES MIB    /* takes longer to copy than a thread does to wake */

struct copy {
    const struct source *source;
    uint64_t next, end; /* the samples that no thread has taken yet */
    unsigned char *destination;
    size_t sample_bytes;
    unsigned slices_under_way;
    bool is_intact;
};

struct copier {
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_finished;
    struct copy copy;
    bool is_stopping;
    size_t helper_count, wanted_helpers;
    pthread_t helpers[MAX_HELPERS];
};

size_t copier_usual_helpers(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        return MAX_HELPERS; /* there are more than the set holds */
    return (size_t)CPU_COUNT(&cores) / CORES_PER_HELPER;
}

struct copier *copier_create(size_t helpers, spectrad_error *error)
{
    struct copier *copier = calloc(1, sizeof *copier);
    if (!copier) {
        fail_memory(error);
        return NULL;
    }
    copier->wanted_helpers = MIN(helpers, MAX_HELPERS);
    pthread_mutex_init(&copier->lock, NULL);
    pthread_cond_init(&copier->has_work, NULL);
    pthread_cond_init(&copier->has_finished, NULL);
    return copier;
}

void copier_destroy(struct copier **handle)
{
    struct copier *copier = *handle;
    if (!copier)
        return;
    pthread_mutex_lock(&copier->lock);
    copier->is_stopping = true;
    pthread_cond_broadcast(&copier->has_work);
    pthread_mutex_unlock(&copier->lock);
    for (size_t i = 0; i < copier->helper_count; i++)
        pthread_join(copier->helpers[i], NULL);
    pthread_cond_destroy(&copier->has_finished);
    pthread_cond_destroy(&copier->has_work);
    pthread_mutex_destroy(&copier->lock);
    free(copier);
    *handle = NULL;
}

/* Called under the lock, which it lets go of to copy. */
static void copy_slices(struct copier *copier)
{
    struct copy *copy = &copier->copy;
    while (copy->next < copy->end) {
        struct copy slice = *copy;
        uint64_t count = MIN(slice.end - slice.next, divide_up(SLICE_BYTES, slice.sample_bytes));
        copy->next += count;
        copy->destination += count * slice.sample_bytes;
        copy->slices_under_way++;
        pthread_mutex_unlock(&copier->lock);
        bool is_intact = source_read(slice.source, slice.next, count, slice.destination);
        pthread_mutex_lock(&copier->lock);
        copy->is_intact &= is_intact;
        copy->slices_under_way--;
    }
}

static void *help(void *argument)
{
    struct copier *copier = argument;
    pthread_mutex_lock(&copier->lock);
    for (copy_slices(copier); !copier->is_stopping; copy_slices(copier)) {
        pthread_cond_signal(&copier->has_finished);
        pthread_cond_wait(&copier->has_work, &copier->lock);
    }
    pthread_mutex_unlock(&copier->lock);
    return NULL;
}

/* A thread that cannot be had costs only speed. */
static void start_helpers(struct copier *copier)
{
    while (copier->helper_count < copier->wanted_helpers &&
           thread_start(&copier->helpers[copier->helper_count], "copier", help, copier, NULL))
        copier->helper_count++;
    copier->wanted_helpers = copier->helper_count;
}

bool copier_read(struct copier *copier, const struct source *source, uint64_t first, uint64_t count,
                 size_t sample_bytes, void *destination)
{
    if (copier->wanted_helpers == 0 || count * sample_bytes < 2 * SLICE_BYTES)
        return source_read(source, first, count, destination);
    start_helpers(copier);

    pthread_mutex_lock(&copier->lock);
    copier->copy = (struct copy){
        .source = source,
        .next = first,
        .end = first + count,
        .destination = destination,
        .sample_bytes = sample_bytes,
        .is_intact = true,
    };
    pthread_cond_broadcast(&copier->has_work);
    copy_slices(copier);
    while (copier->copy.slices_under_way > 0)
        pthread_cond_wait(&copier->has_finished, &copier->lock);
    bool is_intact = copier->copy.is_intact;
    pthread_mutex_unlock(&copier->lock);
    return is_intact;
}

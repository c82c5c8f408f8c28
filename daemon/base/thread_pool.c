#include "base/thread_pool.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/thread.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

/* One call of thread_pool_for, on the stack of its caller. */
struct loop {
    loop_body *body;
    void *user;
    size_t count;
    atomic_size_t next;

    /* Under the pool's lock. */
    LIST_ENTRY(loop) link;
    unsigned wanted_helpers; /* how many more may join it */
    unsigned busy_helpers;
};

struct thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t has_work, helpers_done;
    LIST_HEAD(, loop) loops; /* newest first */
    bool stopping;
    unsigned helper_count;
    pthread_t helpers[];
};

unsigned usable_processor_count(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    return (unsigned)MAX(1, sysconf(_SC_NPROCESSORS_ONLN));
}

static void run_iterations(struct loop *loop, unsigned worker)
{
    for (size_t index = loop->next++; index < loop->count; index = loop->next++)
        loop->body(loop->user, index, worker);
}

static void *run_helper(void *argument)
{
    struct thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        struct loop *loop = LIST_FIRST(&pool->loops);
        while (loop && loop->wanted_helpers == 0)
            loop = LIST_NEXT(loop, link);
        if (!loop) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        unsigned worker = loop->wanted_helpers--;
        loop->busy_helpers++;
        pthread_mutex_unlock(&pool->lock);
        run_iterations(loop, worker);
        pthread_mutex_lock(&pool->lock);
        if (--loop->busy_helpers == 0)
            pthread_cond_broadcast(&pool->helpers_done);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct thread_pool *thread_pool_create(unsigned workers, const char *name, spectrad_error *error)
{
    struct thread_pool *pool = calloc(1, sizeof *pool + workers * sizeof pool->helpers[0]);
    if (!pool) {
        fail_memory(error);
        return NULL;
    }
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->helpers_done, NULL);
    for (; pool->helper_count + 1 < workers; pool->helper_count++) {
        if (!thread_start(&pool->helpers[pool->helper_count], name, run_helper, pool, error)) {
            thread_pool_destroy(&pool);
            break;
        }
    }
    return pool;
}

void thread_pool_destroy(struct thread_pool **handle)
{
    struct thread_pool *pool = *handle;
    if (!pool)
        return;
    *handle = NULL;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->helper_count; i++)
        pthread_join(pool->helpers[i], NULL);
    pthread_cond_destroy(&pool->helpers_done);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void thread_pool_for(struct thread_pool *pool, size_t count, unsigned workers, loop_body *body,
                     void *user)
{
    struct loop loop = {.body = body, .user = user, .count = count};
    if (workers <= 1 || count <= 1) {
        run_iterations(&loop, 0);
        return;
    }
    unsigned helpers = (unsigned)MIN(MIN(workers, count) - 1, pool->helper_count);
    pthread_mutex_lock(&pool->lock);
    loop.wanted_helpers = helpers;
    LIST_INSERT_HEAD(&pool->loops, &loop, link);
    pthread_mutex_unlock(&pool->lock);
    if (helpers == pool->helper_count) /* one system call in place of many */
        pthread_cond_broadcast(&pool->has_work);
    else
        for (unsigned i = 0; i < helpers; i++)
            pthread_cond_signal(&pool->has_work);

    run_iterations(&loop, 0);

    /* A helper that has not woken yet is not waited for. */
    pthread_mutex_lock(&pool->lock);
    LIST_REMOVE(&loop, link);
    while (loop.busy_helpers > 0)
        pthread_cond_wait(&pool->helpers_done, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

#include "engine/budget.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/backend.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The count is limited too: a plan holds compiled code and driver objects that are not charged. */
enum { MAX_IDLE_ENTRIES = 48 };

/* FFTW's plan for a long transform takes gigabytes, and the budget may be unlimited. So idle plans
 * have a limit of their own on host memory. */
#define MAX_IDLE_HOST_BYTES (256 * MIB)

/* Thread-safety: any thread. The counters are atomic, and `lru_lock` guards the list and each
 * entry's `users`. */
struct spectrad_budget {
    atomic_uint references;
    uint64_t limit_bytes;
    _Atomic uint64_t used_bytes;

    /* Held while an entry is destroyed, so that its context cannot be destroyed meanwhile. Take it
     * before `lru_lock`. */
    pthread_mutex_t eviction_lock;
    pthread_mutex_t lru_lock;
    TAILQ_HEAD(plan_lru, plan_lru_entry) lru; /* the least recently used first */
    atomic_uint idle_entries;
    _Atomic uint64_t idle_host_bytes;
};

spectrad_budget *spectrad_budget_create(uint64_t limit_bytes, spectrad_error *error)
{
    spectrad_budget *budget = calloc(1, sizeof *budget);
    if (!budget) {
        fail_memory(error);
        return NULL;
    }
    budget->references = 1;
    budget->limit_bytes = limit_bytes;
    pthread_mutex_init(&budget->eviction_lock, NULL);
    pthread_mutex_init(&budget->lru_lock, NULL);
    TAILQ_INIT(&budget->lru);
    return budget;
}

spectrad_budget *budget_ref(spectrad_budget *budget)
{
    budget->references++;
    return budget;
}

void spectrad_budget_destroy(spectrad_budget **handle)
{
    spectrad_budget *budget = handle ? *handle : NULL;
    if (!budget)
        return;
    *handle = NULL;
    if (--budget->references > 0)
        return;
    pthread_mutex_destroy(&budget->eviction_lock);
    pthread_mutex_destroy(&budget->lru_lock);
    free(budget);
}

uint64_t spectrad_budget_used(spectrad_budget *budget)
{
    return budget->used_bytes;
}

uint64_t budget_limit(const spectrad_budget *budget)
{
    return budget->limit_bytes;
}

/* Destroys the oldest idle entry of `context`, or of any context if that is NULL. */
static bool evict_one(spectrad_budget *budget, const spectrad_context *context)
{
    pthread_mutex_lock(&budget->eviction_lock);
    pthread_mutex_lock(&budget->lru_lock);
    struct plan_lru_entry *entry = TAILQ_FIRST(&budget->lru);
    while (entry && (entry->users > 0 || (context && entry->context != context)))
        entry = TAILQ_NEXT(entry, link);
    bool found = entry;
    if (found) {
        TAILQ_REMOVE(&budget->lru, entry, link);
        budget->idle_entries--;
        budget->idle_host_bytes -= entry->host_bytes;
        entry->context->dropped_plans++;
    }
    pthread_mutex_unlock(&budget->lru_lock);
    if (found)
        entry->kind->destroy(entry);
    pthread_mutex_unlock(&budget->eviction_lock);
    return found;
}

bool counter_try_add(_Atomic uint64_t *counter, uint64_t limit, uint64_t bytes)
{
    uint64_t used = *counter;
    while (used <= limit && bytes <= limit - used) {
        if (atomic_compare_exchange_weak(counter, &used, used + bytes))
            return true;
    }
    return false;
}

bool budget_charge(spectrad_budget *budget, uint64_t bytes, spectrad_error *error)
{
    while (!counter_try_add(&budget->used_bytes, budget->limit_bytes, bytes)) {
        if (bytes > budget->limit_bytes || !evict_one(budget, NULL))
            return fail(error, SPECTRAD_ERROR_LIMIT,
                        "%.3g MiB more would pass the memory budget of %.4g MiB, of which %.4g MiB "
                        "are in use",
                        (double)bytes / MIB, (double)budget->limit_bytes / MIB,
                        (double)budget->used_bytes / MIB);
    }
    return true;
}

bool budget_evict(spectrad_budget *budget)
{
    return evict_one(budget, NULL);
}

void budget_refund(spectrad_budget *budget, uint64_t bytes)
{
    budget->used_bytes -= bytes;
}

static struct plan_lru_entry *find_entry(const spectrad_context *context,
                                         const struct plan_lru_kind *kind,
                                         const struct plan_lru_key *key)
{
    spectrad_budget *budget = context->params.budget;
    struct plan_lru_entry *found;
    pthread_mutex_lock(&budget->lru_lock);
    /* Newest first, so that a duplicate is never used again. */
    TAILQ_FOREACH_REVERSE (found, &budget->lru, plan_lru, link) {
        if (found->context == context && found->kind == kind &&
            !memcmp(&found->key, key, sizeof *key))
            break;
    }
    if (found && found->users++ == 0) {
        budget->idle_entries--;
        budget->idle_host_bytes -= found->host_bytes;
    }
    pthread_mutex_unlock(&budget->lru_lock);
    return found;
}

struct plan_lru_entry *plan_lru_take(spectrad_context *context, const struct plan_lru_kind *kind,
                                     const struct plan_lru_key *key, const void *recipe,
                                     spectrad_error *error)
{
    struct plan_lru_entry *entry = find_entry(context, kind, key);
    if (entry)
        return entry;

    spectrad_budget *budget = context->params.budget;
    while (budget->idle_entries >= MAX_IDLE_ENTRIES && evict_one(budget, NULL))
        continue;

    /* No lock is held, because this can take seconds. Two threads may thus make the same plan, and
     * the duplicate is evicted in time. */
    entry = kind->create(context, recipe, error);
    if (!entry)
        return NULL;
    *entry = (struct plan_lru_entry){
        .kind = kind, .context = context, .key = *key, .users = 1, .host_bytes = entry->host_bytes};
    pthread_mutex_lock(&budget->lru_lock);
    TAILQ_INSERT_TAIL(&budget->lru, entry, link);
    pthread_mutex_unlock(&budget->lru_lock);
    return entry;
}

void plan_lru_return(struct plan_lru_entry *entry)
{
    if (!entry)
        return;
    spectrad_budget *budget = entry->context->params.budget;
    pthread_mutex_lock(&budget->lru_lock);
    if (--entry->users == 0) {
        budget->idle_entries++;
        budget->idle_host_bytes += entry->host_bytes;
        TAILQ_REMOVE(&budget->lru, entry, link);
        /* An entry too large to keep is filed as the oldest, so that it is evicted before any
         * other. */
        if (entry->host_bytes > MAX_IDLE_HOST_BYTES)
            TAILQ_INSERT_HEAD(&budget->lru, entry, link);
        else
            TAILQ_INSERT_TAIL(&budget->lru, entry, link);
    }
    pthread_mutex_unlock(&budget->lru_lock);
    while (budget->idle_host_bytes > MAX_IDLE_HOST_BYTES && evict_one(budget, NULL))
        continue;
}

void plan_lru_clear(spectrad_context *context)
{
    while (evict_one(context->params.budget, context))
        continue;
}

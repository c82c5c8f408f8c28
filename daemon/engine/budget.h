/* The memory budget, and the plans that it keeps for reuse.
 *
 * Plans take long to make, so each is shared by all its users in a context, and stays in a list,
 * the plan LRU, when the last one returns it. When the budget needs room, it destroys the idle plan
 * that was least recently used. Any thread may call these functions. */
#pragma once

#include "spectrad.h"

#include <sys/queue.h>

spectrad_budget *budget_ref(spectrad_budget *budget);
uint64_t budget_limit(const spectrad_budget *budget);

/* Counts `bytes` against the limit. To make room it destroys idle plans of any context. */
bool budget_charge(spectrad_budget *budget, uint64_t bytes, spectrad_error *error);
/* Destroys the oldest idle plan. False if there is none. */
bool budget_evict(spectrad_budget *budget);
void budget_refund(spectrad_budget *budget, uint64_t bytes);

/* Adds to a counter, unless that would pass the limit. */
bool counter_try_add(_Atomic uint64_t *counter, uint64_t limit, uint64_t bytes);

/* Identifies a plan among those of its kind. Unused words are zero. */
struct plan_lru_key {
    uint64_t words[13];
};

/* The first member of each plan in the LRU.
 *
 * Thread-safety: only budget.c touches it after `create`, under the budget's locks. */
struct plan_lru_entry {
    TAILQ_ENTRY(plan_lru_entry) link;
    const struct plan_lru_kind *kind;
    spectrad_context *context;
    struct plan_lru_key key;
    unsigned users;
    uint64_t host_bytes; /* that its tables take; `create` sets this, or leaves it 0 */
};

struct plan_lru_kind {
    /* `recipe` is what plan_lru_take was given; everything that matters in it is also in the key.
     */
    struct plan_lru_entry *(*create)(spectrad_context *context, const void *recipe,
                                     spectrad_error *error);
    void (*destroy)(struct plan_lru_entry *entry);
};

/* Finds the context's plan with this key, or creates it. Give it back with plan_lru_return, which
 * ignores NULL. */
struct plan_lru_entry *plan_lru_take(spectrad_context *context, const struct plan_lru_kind *kind,
                                     const struct plan_lru_key *key, const void *recipe,
                                     spectrad_error *error);
void plan_lru_return(struct plan_lru_entry *entry);

/* Destroys a context's plans, none of which may be in use. */
void plan_lru_clear(spectrad_context *context);

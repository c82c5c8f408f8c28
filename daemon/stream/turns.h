/* Shares out the network thread's time for clients' requests. Together they get a quarter of it,
 * one request each in turn, so no flood of them holds up frames or another client's request. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* A place in the line. Starts as all zeros. */
struct turn {
    TAILQ_ENTRY(turn) link;
    bool is_waiting;
    bool is_called;
};

struct turns {
    TAILQ_HEAD(, turn) line;
    int64_t closed_until_ns;
    int64_t began_ns; /* the turn under way */
};

void turns_init(struct turns *turns);

/* Whether it may have its turn now, which turns_end ends. If not, it waits in line. */
bool turns_begin(struct turns *turns, struct turn *turn);
void turns_end(struct turns *turns);

void turns_leave(struct turns *turns, struct turn *turn);

/* Takes the first from the line if its time has come. Its next turns_begin succeeds. */
struct turn *turns_call(struct turns *turns);

/* When to call next, or -1 if nobody waits. */
int64_t turns_wait_ns(const struct turns *turns);

#include "stream/turns.h"

#include "base/clock.h"
#include "base/macros.h"

/* A turn closes the line for so many times its own length. Time left unused is saved up, a little.
 */
#define COST_FACTOR 4
#define SAVED_NS (20 * NS_PER_MS)

void turns_init(struct turns *turns)
{
    *turns = (struct turns){0};
    TAILQ_INIT(&turns->line);
}

bool turns_begin(struct turns *turns, struct turn *turn)
{
    int64_t now_ns = monotonic_ns();
    if (turn->is_called || (TAILQ_EMPTY(&turns->line) && now_ns >= turns->closed_until_ns)) {
        turn->is_called = false;
        turns->began_ns = now_ns;
        return true;
    }
    if (!turn->is_waiting)
        TAILQ_INSERT_TAIL(&turns->line, turn, link);
    turn->is_waiting = true;
    return false;
}

void turns_end(struct turns *turns)
{
    turns->closed_until_ns = MAX(turns->closed_until_ns, turns->began_ns - SAVED_NS) +
                             COST_FACTOR * (monotonic_ns() - turns->began_ns);
}

void turns_leave(struct turns *turns, struct turn *turn)
{
    if (turn->is_waiting)
        TAILQ_REMOVE(&turns->line, turn, link);
    turn->is_waiting = false;
}

struct turn *turns_call(struct turns *turns)
{
    if (turns_wait_ns(turns) != 0)
        return NULL;
    struct turn *turn = TAILQ_FIRST(&turns->line);
    turns_leave(turns, turn);
    turn->is_called = true;
    return turn;
}

int64_t turns_wait_ns(const struct turns *turns)
{
    int64_t wait_ns = turns->closed_until_ns - monotonic_ns();
    return TAILQ_EMPTY(&turns->line) ? -1 : MAX(wait_ns, 0);
}

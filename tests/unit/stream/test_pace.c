#include "stream/pace.h"

#include "base/clock.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { RATE_HZ = 10000, WINDOW = 100, HOP = 10, TURN_MS = 10, WINDOWS_A_TURN = 10, SHARE = 1000 };

#define WAIT_NS (5 * NS_PER_MS)

static struct pace pace_of(uint64_t group)
{
    struct pace pace;
    pace_init(&pace, (struct grid){.window = WINDOW, .hop = HOP, .group = group}, RATE_HZ);
    return pace;
}

static void a_window_waits_for_batch_wait_from_when_it_was_ready(void **state)
{
    (void)state;
    struct pace pace = pace_of(1);
    pace_observe(&pace, WINDOW - 1, 0);
    assert_true(pace_due_ns(&pace, SHARE, WAIT_NS) == PACE_NEVER);
    assert_int_equal(pace_alarm(&pace, SHARE), WINDOW);

    pace_observe(&pace, WINDOW, 1000);
    pace_observe(&pace, WINDOW + HOP, 2000);
    assert_int_equal(pace_due_ns(&pace, SHARE, WAIT_NS), 1000 + WAIT_NS);
    assert_int_equal(pace_due_ns(&pace, SHARE, 0), 1000);
    assert_int_equal(pace_due_ns(&pace, 2, WAIT_NS), 1000); /* waiting could add nothing */
    assert_true(pace_due_ns(&pace, 0, WAIT_NS) == PACE_NEVER);
}

static void an_unfinished_group_waits_longer_but_its_end_does_not(void **state)
{
    (void)state;
    struct pace pace = pace_of(4);
    pace_observe(&pace, WINDOW, 0);
    assert_int_equal(pace_due_ns(&pace, SHARE, 0), 100 * NS_PER_MS);
    assert_int_equal(pace_alarm(&pace, SHARE), WINDOW + 3 * HOP);
    pace_observe(&pace, WINDOW + 3 * HOP, 7000);
    assert_int_equal(pace_due_ns(&pace, SHARE, 0), 7000);
}

static void a_jump_lands_on_a_group_and_restarts_it(void **state)
{
    (void)state;
    struct pace pace = pace_of(4);
    pace_jump(&pace, 4 * HOP + 1);
    assert_int_equal(pace.next, 8);
    assert_true(pace.has_jumped);
    pace_advance(&pace, 1);
    pace_jump(&pace, 0);
    assert_int_equal(pace.next, 9);
    assert_false(pace.has_jumped);
}

static void a_rewind_returns_to_the_start_of_the_frame(void **state)
{
    (void)state;
    struct pace pace = pace_of(4);
    pace_observe(&pace, WINDOW + 11 * HOP, 0);
    pace_advance(&pace, 10);
    pace_rewind(&pace, 6);
    pace_rewind(&pace, 9); /* a later batch fails too */
    assert_int_equal(pace.next, 4);
    assert_int_equal(pace.ready, 8);
    assert_true(pace.has_jumped);
}

static void a_frame_is_timed_from_when_it_was_whole_even_behind_a_backlog(void **state)
{
    (void)state;
    struct pace pace = pace_of(2);
    pace_observe(&pace, WINDOW, 100);
    pace_observe(&pace, WINDOW + 5 * HOP, 200);
    assert_true(pace_timed_ns(&pace, 1) == PACE_NEVER);
    assert_int_equal(pace_timed_ns(&pace, 2), 200);
    pace_advance(&pace, 2);

    pace_observe(&pace, WINDOW + 7 * HOP, 300);
    assert_true(pace_timed_ns(&pace, 4) == PACE_NEVER);
    assert_int_equal(pace_timed_ns(&pace, 6), 300);
}

/* A minute of a live input, on a device that does so many windows a turn, and stalls once. */
struct trial {
    uint64_t group, windows_a_turn;
    int64_t stall_ms;
};

struct outcome {
    uint64_t skipped, frames, longest_backlog, last_backlog;
};

static struct outcome simulate(struct trial trial)
{
    struct pace pace = pace_of(trial.group);
    struct outcome outcome = {0};
    for (int64_t now_ms = 0; now_ms < 60000; now_ms += TURN_MS) {
        if (now_ms == 1000)
            now_ms += trial.stall_ms;
        int64_t now_ns = now_ms * NS_PER_MS;
        pace_observe(&pace, (uint64_t)now_ms * RATE_HZ / 1000, now_ns);
        outcome.longest_backlog = MAX(outcome.longest_backlog, pace.ready);

        uint64_t before = pace.next;
        uint64_t skipped_frames = pace_keep_up(&pace, false, now_ns);
        assert_int_equal(skipped_frames * trial.group, pace.next - before);
        outcome.skipped += pace.next - before;
        if (pace.next != before)
            assert_true(before % trial.group == 0 && pace.next % trial.group == 0);

        uint64_t windows = pace_portion(&pace, trial.windows_a_turn, now_ns);
        outcome.frames += (pace.next % trial.group + windows) / trial.group;
        pace_advance(&pace, windows);
    }
    outcome.last_backlog = pace.ready;
    return outcome;
}

static void a_long_stall_is_caught_up(void **state)
{
    (void)state;
    struct outcome outcome = simulate((struct trial){1, WINDOWS_A_TURN * 3 / 2, 12000});
    assert_int_equal(outcome.skipped, 0);
    assert_int_equal(outcome.last_backlog, 0);
}

static void too_slow_a_device_skips_and_stays_near_the_present(void **state)
{
    (void)state;
    for (uint64_t group = 1; group <= 343; group *= 7) {
        struct outcome outcome = simulate((struct trial){group, WINDOWS_A_TURN / 2, 0});
        assert_true(outcome.skipped > 0);
        assert_true(outcome.longest_backlog < 2 * RATE_HZ / HOP);
        /* Nearly all that the device can do, half of 60,000 windows, ends up in frames. */
        assert_in_range(outcome.frames * group, 27000, 30000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_waits_for_batch_wait_from_when_it_was_ready),
        cmocka_unit_test(an_unfinished_group_waits_longer_but_its_end_does_not),
        cmocka_unit_test(a_jump_lands_on_a_group_and_restarts_it),
        cmocka_unit_test(a_rewind_returns_to_the_start_of_the_frame),
        cmocka_unit_test(a_frame_is_timed_from_when_it_was_whole_even_behind_a_backlog),
        cmocka_unit_test(a_long_stall_is_caught_up),
        cmocka_unit_test(too_slow_a_device_skips_and_stays_near_the_present),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

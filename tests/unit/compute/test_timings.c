#include "compute/timings.h"

#include "base/clock.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SHAPE = 7, DROPPED = 3 };

/* 100 units have taken `ms`. */
static bool needs_trial(struct timings *timings, uint64_t ms, uint64_t left, uint64_t dropped,
                        bool is_last_job)
{
    const struct cpu_progress progress = {SHAPE, 100, left, ms * NS_PER_MS, is_last_job, false};
    return timings_note_cpu(timings, &progress, dropped);
}

/* The CPU takes 1 ms a unit. */
static struct timings after_trial(double gpu_ms)
{
    struct timings timings = {0};
    timings_note_trial(&timings, (struct timing){SHAPE, NS_PER_MS, gpu_ms * NS_PER_MS, DROPPED});
    return timings;
}

static void only_slow_work_gets_a_trial_and_in_a_command_only_long_work(void **state)
{
    (void)state;
    struct timings timings = {0};
    assert_false(timings_favour_gpu(&timings, SHAPE, 1000000, 0));
    assert_false(needs_trial(&timings, 5, 1000000, 0, false));
    assert_true(needs_trial(&timings, 20, 0, 0, false));
    assert_false(needs_trial(&timings, 5000, 0, 0, true));
    assert_false(needs_trial(&timings, 20, 2000, 0, true));
    assert_true(needs_trial(&timings, 20, 3000, 0, true));
}

static void a_device_is_not_opened_beside_work_that_ends_sooner(void **state)
{
    (void)state;
    struct timings timings = {0};
    assert_false(needs_trial(&timings, 20, 2000, 0, false));
    assert_true(needs_trial(&timings, 20, 3000, 0, false));
    const struct cpu_progress progress = {SHAPE, 100, 2000, 20 * NS_PER_MS, false, true};
    assert_true(timings_note_cpu(&timings, &progress, 0));
}

static void a_faster_gpu_gets_work_of_that_shape_unless_it_is_little(void **state)
{
    (void)state;
    struct timings timings = after_trial(0.5);
    assert_true(timings_favour_gpu(&timings, SHAPE, 100, DROPPED));
    assert_false(timings_favour_gpu(&timings, SHAPE, 2, DROPPED));
    assert_false(timings_favour_gpu(&timings, SHAPE + 1, 100, DROPPED));
    assert_false(needs_trial(&timings, 100, 0, DROPPED, false));
}

static void a_slower_gpu_is_not_tried_again_but_helps_a_busy_cpu(void **state)
{
    (void)state;
    struct timings timings = after_trial(2), unable = after_trial(INFINITY);
    assert_false(needs_trial(&timings, 100, 0, DROPPED + 1, false));
    assert_false(timings_favour_gpu(&timings, SHAPE, 100, DROPPED));
    assert_false(needs_trial(&timings, 300, 0, DROPPED, false));
    assert_true(timings_favour_gpu(&timings, SHAPE, 100, DROPPED));
    assert_false(needs_trial(&unable, 300, 0, DROPPED + 1, false));
    assert_false(timings_favour_gpu(&unable, SHAPE, 100, DROPPED));
}

static void a_gpu_that_may_have_lost_the_plan_needs_a_new_trial(void **state)
{
    (void)state;
    struct timings timings = after_trial(0.5);
    assert_false(timings_favour_gpu(&timings, SHAPE, 100, DROPPED + 1));
    assert_true(needs_trial(&timings, 100, 0, DROPPED + 1, false));
    timings_note_trial(&timings, (struct timing){SHAPE, NS_PER_MS, 0, DROPPED + 1});
    assert_true(timings_favour_gpu(&timings, SHAPE, 100, DROPPED + 1));
}

static void the_oldest_timings_give_way(void **state)
{
    (void)state;
    struct timings timings = {0};
    for (uint64_t shape = 0; shape < KEPT_TIMINGS + 5; shape++)
        timings_note_trial(&timings, (struct timing){shape, NS_PER_MS, 0, 0});
    for (uint64_t shape = 0; shape < KEPT_TIMINGS + 5; shape++)
        assert_int_equal(timings_favour_gpu(&timings, shape, 100, 0), shape >= 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_slow_work_gets_a_trial_and_in_a_command_only_long_work),
        cmocka_unit_test(a_device_is_not_opened_beside_work_that_ends_sooner),
        cmocka_unit_test(a_faster_gpu_gets_work_of_that_shape_unless_it_is_little),
        cmocka_unit_test(a_slower_gpu_is_not_tried_again_but_helps_a_busy_cpu),
        cmocka_unit_test(a_gpu_that_may_have_lost_the_plan_needs_a_new_trial),
        cmocka_unit_test(the_oldest_timings_give_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

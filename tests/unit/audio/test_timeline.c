#include "audio/timeline.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define RATE_HZ 48000
#define START_S 1.8e9

static void runs_at_the_nominal_rate_both_ways(void **state)
{
    (void)state;
    struct timeline line = {.rate_hz = RATE_HZ, .anchor_sample = RATE_HZ, .anchor_s = START_S};
    assert_true(timeline_time(&line, 0) == START_S - 1);
    assert_true(timeline_time(&line, UINT64_C(86401) * RATE_HZ) == START_S + 86400);
}

/* Unsteered, 100 ppm would add up to 13 minutes. */
static void follows_a_wrong_crystal_for_months_without_a_jump(void **state)
{
    (void)state;
    for (int ppm = -100; ppm <= 100; ppm += 200) {
        struct timeline line = {.rate_hz = RATE_HZ, .anchor_s = START_S};
        double worst_error_s = 0, worst_jump_s = 0;
        for (uint64_t second = 1; second < UINT64_C(90) * 86400; second++) {
            uint64_t sample = second * RATE_HZ;
            double true_s = START_S + (double)second * (1 + ppm * 1e-6);
            double jitter_s = (double)(second * 7 % 11) * 1e-4;
            double before_s = timeline_time(&line, sample);
            timeline_steer(&line, sample, true_s + jitter_s);
            worst_jump_s = fmax(worst_jump_s, fabs(timeline_time(&line, sample) - before_s));
            worst_error_s = fmax(worst_error_s, fabs(before_s - true_s));
        }
        assert_true(worst_jump_s == 0);
        assert_true(worst_error_s < 0.003);
    }
}

static void bends_for_a_late_callback_and_jumps_for_a_set_clock(void **state)
{
    (void)state;
    struct timeline line = {.rate_hz = RATE_HZ, .anchor_s = START_S};
    timeline_steer(&line, 0, START_S + 0.9);
    assert_true(fabs(timeline_time(&line, RATE_HZ) - (START_S + 1)) < 0.0011);
    timeline_steer(&line, RATE_HZ, START_S - 3600);
    assert_true(timeline_time(&line, RATE_HZ) == START_S - 3600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_at_the_nominal_rate_both_ways),
        cmocka_unit_test(follows_a_wrong_crystal_for_months_without_a_jump),
        cmocka_unit_test(bends_for_a_late_callback_and_jumps_for_a_set_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "audio/time_log.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define RATE_HZ UINT64_C(48000)
#define START_S 1.8e9

enum { KEPT_S = 3600, MONTHS_S = 60 * 86400 };

/* A crystal that is 80 ppm off, and wanders by 20 ppm as the heating comes and goes. */
static double true_time_s(uint64_t second)
{
    return START_S + (double)second * (1 + 80e-6) + 20e-6 * 600 * sin((double)second / 600);
}

static void old_samples_keep_their_times_after_months_in_bounded_memory(void **state)
{
    (void)state;
    struct time_log log = {.current = {.rate_hz = RATE_HZ, .anchor_s = START_S}};
    double when_new_s[KEPT_S];
    for (uint64_t second = 1; second < MONTHS_S; second++) {
        uint64_t oldest = second > KEPT_S ? (second - KEPT_S) * RATE_HZ : 0;
        time_log_steer(&log, second * RATE_HZ, true_time_s(second), oldest);
        when_new_s[second % KEPT_S] = time_log_time(&log, second * RATE_HZ + 777);
    }
    assert_true(log.capacity <= (size_t)4 * KEPT_S);
    for (uint64_t second = MONTHS_S - KEPT_S; second < MONTHS_S; second++) {
        uint64_t sample = second * RATE_HZ + 777;
        double time_s = time_log_time(&log, sample);
        assert_true(time_s == when_new_s[second % KEPT_S]);
        assert_true(fabs(time_s - 777.0 / RATE_HZ - true_time_s(second)) < 0.003);
        assert_true(time_log_sample(&log, time_s) == (double)sample);
    }
    time_log_clear(&log);
}

static void setting_the_clock_leaves_earlier_samples_where_they_were(void **state)
{
    (void)state;
    struct time_log log = {.current = {.rate_hz = RATE_HZ, .anchor_s = START_S}};
    time_log_steer(&log, 10 * RATE_HZ, START_S + 100, 0);
    assert_true(time_log_time(&log, 5 * RATE_HZ) == START_S + 5);
    assert_true(time_log_sample(&log, START_S - 1) == -(double)RATE_HZ);
    assert_true(time_log_sample(&log, START_S + 50) == 10 * RATE_HZ); /* a skipped time */

    time_log_steer(&log, 30 * RATE_HZ, START_S + 110, 0);
    assert_true(time_log_sample(&log, START_S + 105) == 15 * RATE_HZ);
    assert_true(time_log_sample(&log, START_S + 115) == 35 * RATE_HZ); /* one that came twice */
    time_log_clear(&log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_samples_keep_their_times_after_months_in_bounded_memory),
        cmocka_unit_test(setting_the_clock_leaves_earlier_samples_where_they_were),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

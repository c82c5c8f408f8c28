#include "stream/frame_log.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { FRAME_BYTES = 1000 };

/* Each frame is filled with the low byte of its index. */
static void append(struct frame_log *log, uint64_t first_index, uint64_t count, int64_t now_ns)
{
    unsigned char frame[FRAME_BYTES];
    for (uint64_t index = first_index; index < first_index + count; index++) {
        memset(frame, (unsigned char)index, sizeof frame);
        assert_true(frame_log_append(log, index, 1, frame, now_ns, NULL));
    }
    assert_true(frame_log_refresh(log));
}

static void assert_intact(const struct frame_run *run)
{
    for (size_t i = 0; i < (size_t)run->count * FRAME_BYTES; i++)
        assert_int_equal(run->bytes[i], (unsigned char)(run->index + i / FRAME_BYTES));
}

static int create_log(void **state)
{
    *state = frame_log_create(FRAME_BYTES, NULL);
    return *state ? 0 : -1;
}

static int destroy_log(void **state)
{
    struct frame_log *log = *state;
    frame_log_destroy(&log);
    return 0;
}

static void a_run_ends_at_a_gap(void **state)
{
    struct frame_log *log = *state;
    append(log, 10, 3, 0);
    append(log, 20, 2, 0);
    struct frame_run run = frame_log_borrow(log, 1, 100);
    assert_int_equal(run.index, 11);
    assert_int_equal(run.count, 2);
    assert_intact(&run);
    frame_log_release(log, &run);

    assert_int_equal(frame_log_seek(log, 0, 12), 2);
    assert_int_equal(frame_log_seek(log, 0, 15), 3);
    assert_int_equal(frame_log_seek(log, 0, 99), 5);
}

static void a_few_frames_are_one_run_wherever_they_lie(void **state)
{
    struct frame_log *log = *state;
    append(log, 0, 5, 0);
    for (uint64_t serial = 0; serial < 1000; serial++) {
        struct frame_run run = frame_log_borrow(log, serial, 100);
        assert_int_equal(run.index, serial);
        assert_int_equal(run.count, 5);
        frame_log_trim(log, serial + 1);
        append(log, serial + 5, 1, 0);
        assert_intact(&run);
        frame_log_release(log, &run);
    }
}

static void frames_go_stale_by_age_and_by_bytes_but_the_newest_never(void **state)
{
    struct frame_log *log = *state;
    append(log, 0, 4, 100);
    append(log, 4, 4, 200);
    append(log, 8, 2, 300);
    assert_int_equal(frame_log_skip_stale(log, 0, 100, MIB), 0);
    assert_int_equal(frame_log_skip_stale(log, 0, 101, MIB), 4);
    assert_int_equal(frame_log_skip_stale(log, 0, 999, MIB), 8);
    assert_int_equal(frame_log_skip_stale(log, 0, 0, 3000), 6);
    assert_int_equal(frame_log_skip_stale(log, 0, 0, 2999), 7);
    assert_int_equal(frame_log_skip_stale(log, 0, 999, 0), 9);
}

static void a_borrowed_run_outlives_its_place_in_the_log(void **state)
{
    struct frame_log *log = *state;
    append(log, 0, 500, 0);
    struct frame_run run = frame_log_borrow(log, 5, 10);
    frame_log_trim(log, 500);
    assert_true(frame_log_view(log)->first > 15);
    append(log, 500, 1000, 0);
    assert_intact(&run);
    frame_log_release(log, &run);
}

static void a_full_log_asks_to_wake_the_writer_and_goes_round(void **state)
{
    struct frame_log *log = *state;
    uint64_t count = frame_log_room(log);
    assert_true(count * FRAME_BYTES > 2 * FRAME_LOG_BACKLOG_BYTES);
    append(log, 0, count, 0);
    assert_int_equal(frame_log_room(log), 0);
    assert_true(frame_log_trim(log, count - 1));

    append(log, count, 300, 0);
    assert_false(frame_log_trim(log, count - 1));
    for (uint64_t serial = count - 1; serial < count + 300;) {
        struct frame_run run = frame_log_borrow(log, serial, UINT64_MAX);
        assert_int_equal(run.index, serial);
        assert_intact(&run);
        serial += run.count;
        frame_log_release(log, &run);
    }
}

static void frames_and_skips_both_settle(void **state)
{
    struct frame_log *log = *state;
    append(log, 0, 3, 0);
    assert_int_equal(frame_log_view(log)->settled_index, 3);
    assert_false(frame_log_refresh(log));
    assert_true(frame_log_settle(log, 50));
    assert_false(frame_log_settle(log, 50));
    assert_true(frame_log_refresh(log));
    assert_int_equal(frame_log_view(log)->settled_index, 50);
}

#define LOG_TEST(test) cmocka_unit_test_setup_teardown(test, create_log, destroy_log)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOG_TEST(a_run_ends_at_a_gap),
        LOG_TEST(a_few_frames_are_one_run_wherever_they_lie),
        LOG_TEST(frames_go_stale_by_age_and_by_bytes_but_the_newest_never),
        LOG_TEST(a_borrowed_run_outlives_its_place_in_the_log),
        LOG_TEST(a_full_log_asks_to_wake_the_writer_and_goes_round),
        LOG_TEST(frames_and_skips_both_settle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

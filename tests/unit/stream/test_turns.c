#include "stream/turns.h"

#include "base/clock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* Ends the turn under way as if it had taken so long. */
static void end_after(struct turns *turns, int64_t length_ns)
{
    turns->began_ns -= length_ns;
    turns_end(turns);
}

static void a_turn_closes_the_line_for_three_times_its_length(void **state)
{
    (void)state;
    struct turns turns;
    struct turn turn = {0};
    turns_init(&turns);
    assert_int_equal(turns_wait_ns(&turns), -1);
    assert_true(turns_begin(&turns, &turn));
    turns.closed_until_ns = INT64_MIN;
    end_after(&turns, 1000 * NS_PER_S);

    assert_false(turns_begin(&turns, &turn));
    assert_null(turns_call(&turns));
    assert_in_range(turns_wait_ns(&turns), 2900 * NS_PER_S, 3100 * NS_PER_S);
}

static void each_gets_one_turn_in_the_order_of_asking(void **state)
{
    (void)state;
    struct turns turns;
    struct turn flooder = {0}, leaver = {0}, bystander = {0};
    turns_init(&turns);
    turns.closed_until_ns = INT64_MAX;
    assert_false(turns_begin(&turns, &flooder));
    turns.closed_until_ns = 0;
    assert_false(turns_begin(&turns, &leaver));
    assert_false(turns_begin(&turns, &bystander));
    assert_false(turns_begin(&turns, &flooder));
    turns_leave(&turns, &leaver);

    assert_ptr_equal(turns_call(&turns), &flooder);
    assert_true(turns_begin(&turns, &flooder));
    assert_false(turns_begin(&turns, &flooder));
    assert_ptr_equal(turns_call(&turns), &bystander);
    assert_ptr_equal(turns_call(&turns), &flooder);
    assert_null(turns_call(&turns));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_turn_closes_the_line_for_three_times_its_length),
        cmocka_unit_test(each_gets_one_turn_in_the_order_of_asking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

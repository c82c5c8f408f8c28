#include "audio/copier.h"
#include "audio/input.h"
#include "base/macros.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define SAMPLE_BYTES ((size_t)3000) /* so that slices do not end on a round number */
#define SLOTS 5701                  /* so that a copy of all goes past the cache */
#define WRITTEN 9000

static uint8_t byte_at(uint64_t sample, size_t place)
{
    return (uint8_t)((sample * SAMPLE_BYTES + place) % 251);
}

static struct ring *filled_ring(void)
{
    struct ring *ring = ring_create(SLOTS, SAMPLE_BYTES, NULL);
    assert_non_null(ring);
    for (uint64_t sample = 0; sample < WRITTEN; sample++) {
        struct ring_span span = ring_claim(ring, 1);
        for (size_t i = 0; i < SAMPLE_BYTES; i++)
            span.bytes[i] = byte_at(sample, i);
        ring_publish(ring, 1);
    }
    return ring;
}

static void copies_exactly_and_reports_lost_samples(void **state)
{
    (void)state;
    struct source source = {.ring = filled_ring()};
    const size_t bytes = (SLOTS + 1) * SAMPLE_BYTES;
    uint8_t *got = malloc(bytes), *expected = malloc(bytes);
    const uint64_t oldest = WRITTEN - SLOTS, counts[] = {1, 699, 700, 1051, SLOTS};

    for (size_t helpers = 0; helpers <= 4; helpers += 2) {
        struct copier *copier = copier_create(helpers, NULL);
        for (size_t c = 0; c < COUNT_OF(counts); c++) {
            memset(got, 0xff, bytes);
            memset(expected, 0xff, bytes);
            for (size_t i = 0; i < counts[c] * SAMPLE_BYTES; i++)
                expected[i] = byte_at(oldest, i);
            assert_true(copier_read(copier, &source, oldest, counts[c], SAMPLE_BYTES, got));
            assert_int_equal(memcmp(got, expected, bytes), 0);
            assert_false(copier_read(copier, &source, oldest - 1, counts[c], SAMPLE_BYTES, got));
        }
        assert_false(copier_read(copier, &source, oldest + 1, SLOTS, SAMPLE_BYTES, got));
        copier_destroy(&copier);
    }
    free(expected);
    free(got);
    ring_destroy(&source.ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(copies_exactly_and_reports_lost_samples)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "audio/screening.h"
#include "base/macros.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* Two whole blocks, and a rest. */
enum { CHANNELS = 7, SAMPLES = 79, VALUES = CHANNELS * SAMPLES };

struct probe {
    spectrad_sample_format format;
    double value;
    unsigned clipped, invalid;
};

/* Alone among loud samples, so that nothing else draws the closer look. */
static void check_at(screening_kernel *screen, const struct probe *probe, size_t place)
{
    const struct signal_format format = {48000, CHANNELS, probe->format};
    size_t bytes = spectrad_sample_bytes(probe->format);
    uint8_t *samples = malloc(VALUES * bytes), *expected = malloc(VALUES * bytes);
    assert_true(samples && expected);
    for (size_t i = 0; i < VALUES; i++)
        sample_store(samples + i * bytes, probe->format,
                     i == place ? probe->value : 0.9 * sin((double)i));
    memcpy(expected, samples, VALUES * bytes);
    if (probe->invalid)
        memset(expected + place * bytes, 0, bytes);

    _Atomic uint64_t clipped[CHANNELS] = {5, 5, 5, 5, 5, 5, 5};
    assert_int_equal(screen(&format, samples, SAMPLES, clipped), probe->invalid);
    for (size_t channel = 0; channel < CHANNELS; channel++)
        assert_int_equal(clipped[channel], 5 + (channel == place % CHANNELS ? probe->clipped : 0));
    assert_memory_equal(samples, expected, VALUES * bytes);
    free(samples);
    free(expected);
}

static void check_everywhere(struct probe probe)
{
    for (size_t place = 0; place < VALUES; place++) {
        check_at(screen_baseline, &probe, place);
        check_at(screening_kernel_choose(), &probe, place);
    }
}

static void integers_clip_from_the_first_step_at_the_level(void **state)
{
    (void)state;
    for (int bits = 16; bits <= 32; bits += 8) {
        spectrad_sample_format format = bits == 16   ? SPECTRAD_SAMPLE_S16
                                        : bits == 24 ? SPECTRAD_SAMPLE_S24
                                                     : SPECTRAD_SAMPLE_S32;
        double step = ldexp(1, 1 - bits), first = ceil(0.998849 / step) * step;
        const double clipped[] = {first, -first, 1 - step, -1};
        for (size_t i = 0; i < COUNT_OF(clipped); i++)
            check_everywhere((struct probe){format, clipped[i], .clipped = 1});
        check_everywhere((struct probe){format, .value = first - step});
        check_everywhere((struct probe){format, .value = step - first});
    }
}

static void floats_clip_or_are_zeroed_but_never_both(void **state)
{
    (void)state;
    const spectrad_sample_format format = SPECTRAD_SAMPLE_F32;
    const double step = 0x1p-24, first = ceil(0.998849 / step) * step;
    for (int sign = -1; sign <= 1; sign += 2) {
        check_everywhere((struct probe){format, .value = sign * (first - step)});
        check_everywhere((struct probe){format, sign * first, .clipped = 1});
        check_everywhere((struct probe){format, sign * 3e38, .clipped = 1});
        check_everywhere((struct probe){format, copysign(INFINITY, sign), .invalid = 1});
        check_everywhere((struct probe){format, copysign(NAN, sign), .invalid = 1});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_clip_from_the_first_step_at_the_level),
        cmocka_unit_test(floats_clip_or_are_zeroed_but_never_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

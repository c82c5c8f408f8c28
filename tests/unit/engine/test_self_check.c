/* The self-check must pass a right transform, and catch the ways in which plans go wrong. */
#include "engine/self_check.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { MAX_SIZE = 256 };

static void transform_by_definition(uint32_t size, const float *samples, float *spectrum)
{
    for (size_t bin = 0; bin <= size / 2; bin++) {
        double real = 0, imaginary = 0;
        for (uint32_t n = 0; n < size; n++) {
            real += samples[n] * cos(2 * M_PI * (double)bin * n / size);
            imaginary -= samples[n] * sin(2 * M_PI * (double)bin * n / size);
        }
        spectrum[2 * bin] = (float)real;
        spectrum[2 * bin + 1] = (float)imaginary;
    }
}

static void right_transforms_pass(void **state)
{
    (void)state;
    float samples[MAX_SIZE], spectrum[MAX_SIZE + 2];
    for (uint32_t size = 2; size <= MAX_SIZE; size++) {
        self_check_signal(size, samples);
        transform_by_definition(size, samples, spectrum);
        assert_true(self_check_spectrum(size, spectrum, NULL));
    }
}

static void assert_caught(const float *spectrum)
{
    spectrad_error error;
    assert_false(self_check_spectrum(83, spectrum, &error));
    assert_int_equal(error.code, SPECTRAD_ERROR_SELF_CHECK);
    assert_non_null(strstr(error.message, "size 83"));
}

static void wrong_transforms_are_caught(void **state)
{
    (void)state;
    float samples[83], spectrum[84] = {0};
    assert_caught(spectrum);

    self_check_signal(83, samples);
    transform_by_definition(83, samples, spectrum);
    spectrum[83] = NAN;
    assert_caught(spectrum);

    transform_by_definition(83, samples, spectrum);
    for (size_t i = 1; i < 84; i += 2)
        spectrum[i] = -spectrum[i];
    assert_caught(spectrum);

    samples[82] = 0;
    transform_by_definition(83, samples, spectrum);
    assert_caught(spectrum);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(right_transforms_pass),
        cmocka_unit_test(wrong_transforms_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

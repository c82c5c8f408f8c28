#include "analysis/readings/levels.h"
#include "base/macros.h"
#include "base/thread_pool.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* IEC 61672-1, annex E, with its rounded constants. */
static double standard_db(enum weighting weighting, double hz)
{
    double square = hz * hz, top = 12194.0 * 12194;
    double c = top * square / ((square + 20.6 * 20.6) * (square + top));
    double a = c * square / sqrt((square + 107.7 * 107.7) * (square + 737.9 * 737.9));
    return weighting == WEIGHTING_A ? 20 * log10(a) + 2.0 : 20 * log10(c) + 0.062;
}

static struct analysis_spec mono(enum weighting weighting, double rate_hz)
{
    return (struct analysis_spec){
        .signal = {rate_hz, 1, SPECTRAD_SAMPLE_F32}, .layout.rows = 1, .weighting = weighting};
}

static struct levels measure(const struct analysis_spec *spec, const void *samples, size_t count)
{
    struct level_tally *tally = level_tally_create(spec, 0, count, NULL);
    assert_non_null(tally);
    level_tally_add(tally, 0, samples, count);
    level_tally_end_sound(tally, 0);
    struct levels levels = level_tally_read(tally, 0);
    level_tally_destroy(&tally);
    return levels;
}

/* One second of a tone, quantised to `steps` unless that is 0. */
static bool follows_curve(enum weighting weighting, double rate_hz, double hz, double phase,
                          double steps)
{
    size_t count = (size_t)rate_hz;
    float *samples = malloc(count * sizeof *samples);
    assert_non_null(samples);
    for (size_t i = 0; i < count; i++) {
        double value = sin(2 * M_PI * hz * (double)i / rate_hz + phase);
        samples[i] = (float)(steps ? round(value * steps) / steps : value);
    }
    struct analysis_spec spec = mono(weighting, rate_hz);
    double miss = measure(&spec, samples, count).rms_db - standard_db(weighting, hz);
    free(samples);
    if (!(fabs(miss) <= 0.03))
        print_error("weighting %d, rate %g, %g Hz, phase %g, steps %g: %.3f dB off\n", weighting,
                    rate_hz, hz, phase, steps, miss);
    return fabs(miss) <= 0.03;
}

static void tones_follow_the_curve_at_any_rate(void **state)
{
    (void)state;
    static const double rates[] = {50, 200, 1000, 8000, 16000, 22050, 44100, 48000, 96000, 384000};
    int wrong = 0;
    for (enum weighting weighting = WEIGHTING_A; weighting <= WEIGHTING_C; weighting++)
        for (size_t i = 0; i < COUNT_OF(rates); i++)
            for (int step = 0; step <= 12; step++) {
                double top = 0.4 * rates[i];
                double hz = step <= 6 ? 20 * pow(top / 20, step / 6.0) : top * (step - 6) / 7;
                wrong += !follows_curve(weighting, rates[i], fmax(20, round(hz)), step, 0);
            }
    assert_int_equal(wrong, 0);
}

static void a_low_tone_starts_with_no_transient(void **state)
{
    (void)state;
    static const double rates[] = {8000, 48000, 192000};
    int wrong = 0;
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        for (int step = 0; step < 8; step++) {
            wrong += !follows_curve(WEIGHTING_A, rates[i], 20, step * M_PI / 8, 0);
            wrong += !follows_curve(WEIGHTING_A, rates[i], 20, step * M_PI / 8, 32767);
            wrong += !follows_curve(WEIGHTING_A, rates[i], 20, 1 + 2 * M_PI * 20 * step * 0.001, 0);
        }
    wrong += !follows_curve(WEIGHTING_A, 2e6, 20, 1, 0);
    assert_int_equal(wrong, 0);
}

static void a_click_counts_the_same_at_the_very_start(void **state)
{
    (void)state;
    static float early[48000] = {1}, late[48000] = {[30000] = 1};
    struct analysis_spec spec = mono(WEIGHTING_A, 48000);
    assert_float_equal(measure(&spec, early, 48000).rms_db, measure(&spec, late, 48000).rms_db,
                       0.001);
}

static void pieces_continue_one_signal(void **state)
{
    (void)state;
    static float samples[9000];
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        samples[i] = (float)(erand48(seed) - 0.3) * (i < 4000 ? 0.1F : 1);
    struct analysis_spec spec = mono(WEIGHTING_C, 8000);
    struct level_tally *tally = level_tally_create(&spec, 0, 9000, NULL);
    level_tally_add(tally, 0, samples, 4000);
    for (size_t at = 4000, count = 1; at < 9000; at += count, count += 37)
        level_tally_add(tally, 0, samples + at, MIN(count, 9000 - at));
    struct levels whole = measure(&spec, samples, 9000);
    assert_float_equal(level_tally_read(tally, 0).rms_db, whole.rms_db, 1e-5);
    assert_float_equal(level_tally_read(tally, 0).peak_db, whole.peak_db, 1e-5);
    level_tally_destroy(&tally);
}

/* A loud low tone, noise, and a DC offset that comes late: what a short lead-in would get wrong. */
static uint8_t *make_awkward_sound(const struct signal_format *signal, size_t count)
{
    size_t bytes = spectrad_sample_bytes(signal->sample_format);
    uint8_t *samples = malloc(count * signal->channels * bytes);
    assert_non_null(samples);
    unsigned short seed[3] = {4, 5, 6};
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < signal->channels; c++)
            sample_store(samples + (i * signal->channels + c) * bytes, signal->sample_format,
                         0.6 * sin(0.01 * (double)i + (double)c) / (double)(c + 1) +
                             0.001 * erand48(seed) - (i > count / 3 ? 0.3 : 0));
    return samples;
}

/* The opening is the same whatever the `step`, so the baselines and the predictions are too. */
static struct level_tally *tally_in_steps(const struct analysis_spec *spec, const uint8_t *samples,
                                          size_t count, size_t step, unsigned workers)
{
    CLEANUP(thread_pool_destroy)
    struct thread_pool *pool = thread_pool_create(workers, "tally", NULL);
    struct level_tally *tally = level_tally_create(spec, 0, count, NULL);
    assert_true(pool && tally);
    level_tally_use_pool(tally, pool, workers);
    for (size_t at = 0, part = 2000; at < count; at += part, part = MIN(step, count - at))
        for (uint32_t channel = 0; channel < spec->layout.rows;)
            channel = level_tally_add(tally, channel,
                                      samples + at * signal_sample_bytes(&spec->signal), part);
    return tally;
}

static void cutting_among_threads_changes_nothing(void **state)
{
    (void)state;
    enum { COUNT = 60007, TOO_SHORT_TO_CUT = 3001 };
    static const struct signal_format signals[] = {{8000, 1, SPECTRAD_SAMPLE_S16},
                                                   {8000, 2, SPECTRAD_SAMPLE_F32},
                                                   {8000, 3, SPECTRAD_SAMPLE_S24},
                                                   {8000, 5, SPECTRAD_SAMPLE_S32}};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        uint8_t *samples = make_awkward_sound(&signals[i], COUNT);
        for (enum weighting weighting = WEIGHTING_Z; weighting <= WEIGHTING_C; weighting++) {
            struct analysis_spec spec = {
                .signal = signals[i], .layout.rows = signals[i].channels, .weighting = weighting};
            CLEANUP(level_tally_destroy)
            struct level_tally *uncut = tally_in_steps(&spec, samples, COUNT, TOO_SHORT_TO_CUT, 1);
            for (unsigned workers = 1; workers <= 16; workers *= 4) {
                CLEANUP(level_tally_destroy)
                struct level_tally *cut = tally_in_steps(&spec, samples, COUNT, 50001, workers);
                for (uint32_t channel = 0; channel < spec.layout.rows; channel++) {
                    struct levels a = level_tally_read(uncut, channel);
                    struct levels b = level_tally_read(cut, channel);
                    assert_true(fabs(a.rms_db - b.rms_db) < 1e-7 && a.peak_db == b.peak_db &&
                                fabs(a.dc - b.dc) < 1e-12);
                }
            }
        }
        free(samples);
    }
}

/* The samples end with their allocation, so that a sanitizer sees a load that reaches too far. */
static void every_instruction_set_reads_the_same(void **state)
{
    (void)state;
    enum { COUNT = 33001 };
    static const spectrad_sample_format formats[] = {SPECTRAD_SAMPLE_S16, SPECTRAD_SAMPLE_S24,
                                                     SPECTRAD_SAMPLE_S32, SPECTRAD_SAMPLE_F32};
    static const char *const narrower[] = {"baseline", "AVX2"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct analysis_spec spec = mono(WEIGHTING_A, 8000);
        spec.signal.sample_format = formats[i];
        uint8_t *samples = make_awkward_sound(&spec.signal, COUNT);
        double sum = 0;
        for (size_t at = 0; at < COUNT; at++)
            sum += sample_value(samples + at * spectrad_sample_bytes(formats[i]), formats[i]);
        struct levels widest = measure(&spec, samples, COUNT);
        assert_true(fabs(widest.dc - sum / COUNT) < 1e-12);
        for (size_t set = 0; set < COUNT_OF(narrower); set++) {
            assert_int_equal(setenv("SPECTRAD_TEST_KERNELS", narrower[set], 1), 0);
            struct levels levels = measure(&spec, samples, COUNT);
            assert_int_equal(unsetenv("SPECTRAD_TEST_KERNELS"), 0);
            assert_true(fabs(levels.rms_db - widest.rms_db) < 1e-7 &&
                        levels.peak_db == widest.peak_db && fabs(levels.dc - widest.dc) < 1e-12);
        }
        free(samples);
    }
}

static void sixteen_bits_in_pairs_read_as_the_same_floats_do(void **state)
{
    (void)state;
    enum { COUNT = 40001, VALUES = 2 * COUNT };
    const struct analysis_spec narrow = {.signal = {8000, 2, SPECTRAD_SAMPLE_S16},
                                         .layout.rows = 2};
    const struct analysis_spec wide = {.signal = {8000, 2, SPECTRAD_SAMPLE_F32}, .layout.rows = 2};
    static float floats[VALUES];
    uint8_t *samples = make_awkward_sound(&narrow.signal, COUNT);
    for (size_t i = 0; i < VALUES; i++)
        floats[i] = (float)sample_value(samples + 2 * i, SPECTRAD_SAMPLE_S16);
    for (int is_baseline = 1; is_baseline >= 0; is_baseline--) {
        assert_int_equal(is_baseline ? setenv("SPECTRAD_TEST_KERNELS", "baseline", 1)
                                     : unsetenv("SPECTRAD_TEST_KERNELS"),
                         0);
        CLEANUP(level_tally_destroy)
        struct level_tally *got = tally_in_steps(&narrow, samples, COUNT, COUNT, 1);
        CLEANUP(level_tally_destroy)
        struct level_tally *expected = tally_in_steps(&wide, (uint8_t *)floats, COUNT, COUNT, 1);
        for (uint32_t channel = 0; channel < 2; channel++) {
            struct levels a = level_tally_read(got, channel),
                          b = level_tally_read(expected, channel);
            assert_true(a.rms_db == b.rms_db && a.peak_db == b.peak_db && a.dc == b.dc);
        }
    }
    free(samples);
}

static void silence_and_non_numbers_read_the_floor(void **state)
{
    (void)state;
    const float samples[] = {0, NAN, INFINITY, -INFINITY, 0};
    for (enum weighting weighting = WEIGHTING_Z; weighting <= WEIGHTING_C; weighting++)
        for (size_t count = 0; count <= COUNT_OF(samples); count++) {
            struct analysis_spec spec = mono(weighting, 48000);
            spec.offset_db = 120;
            struct levels levels = measure(&spec, samples, count);
            assert_true(levels.rms_db == -200 && levels.peak_db == -200);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tones_follow_the_curve_at_any_rate),
        cmocka_unit_test(a_low_tone_starts_with_no_transient),
        cmocka_unit_test(a_click_counts_the_same_at_the_very_start),
        cmocka_unit_test(pieces_continue_one_signal),
        cmocka_unit_test(cutting_among_threads_changes_nothing),
        cmocka_unit_test(every_instruction_set_reads_the_same),
        cmocka_unit_test(sixteen_bits_in_pairs_read_as_the_same_floats_do),
        cmocka_unit_test(silence_and_non_numbers_read_the_floor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

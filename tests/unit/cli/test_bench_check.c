/* The benchmark's check must pass right frames, and catch those of a device that computes wrongly.
 */
#include "cli/bench/session.h"
#include "cli/bench/spectra_check.h"
#include "cli/bench/workloads.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { WINDOWED_SAMPLES = 1 << 15 };

static void compute(const struct workload *work, const float *samples, float *values)
{
    spectrad_context_params options = {.size = sizeof options};
    spectrad_context *context = spectrad_context_create(&options, NULL);
    spectrad_stft_params params;
    assert_true(context && analysis_params_make(&params, &work->spec, NULL));
    spectrad_stft *stft = spectrad_stft_create(context, &params, NULL);
    uint64_t count = workload_input_bytes(work) / signal_sample_bytes(&work->spec.signal);
    assert_true(stft &&
                spectrad_stft_run(stft, samples, count, values, workload_output_bytes(work), NULL));
    analysis_params_clear(&params);
    spectrad_stft_destroy(&stft);
    spectrad_context_destroy(&context);
}

static void find_workload(struct workload *work, const char *name)
{
    for (size_t i = 0; i < WORKLOAD_COUNT; i++) {
        assert_true(workload_make(work, i, WINDOWED_SAMPLES, 2 * WINDOWED_SAMPLES, NULL));
        if (strcmp(work->name, name) == 0)
            return;
        analysis_spec_clear(&work->spec);
    }
    fail_msg("no workload is called %s", name);
}

static void only_right_frames_pass(void **state)
{
    struct workload work;
    find_workload(&work, *state);
    size_t count = workload_output_bytes(&work) / sizeof(float);
    float *samples = malloc(workload_input_bytes(&work)), *values = calloc(count, sizeof *values);
    assert_true(samples && values);
    bench_fill(samples, workload_input_bytes(&work) / sizeof *samples);
    compute(&work, samples, values);
    uint32_t frames = workload_frames(&work);
    assert_true(bench_check_spectra(&work.spec, samples, values, frames, NULL));

    spectrad_error error;
    float last = values[count - 1];
    values[count - 1] = NAN;
    assert_false(bench_check_spectra(&work.spec, samples, values, frames, &error));
    assert_non_null(strstr(error.message, "was not computed"));

    values[count - 1] = last;
    for (size_t i = 0; i < count; i++) /* a thousandth of a decibel */
        values[i] += work.spec.stft.unit == SPECTRAD_UNIT_POWER ? values[i] * 2.3e-4F : 1e-3F;
    assert_false(bench_check_spectra(&work.spec, samples, values, frames, &error));
    assert_non_null(strstr(error.message, "dB, not"));
    free(samples);
    free(values);
    analysis_spec_clear(&work.spec);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(only_right_frames_pass, "stft/2048/s16/8ch"),
        cmocka_unit_test_prestate(only_right_frames_pass, "stft/2048/s16/4ch/log128/merge8"),
        cmocka_unit_test_prestate(only_right_frames_pass, "stft/400/hop160/mel80"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

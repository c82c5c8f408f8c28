/* Every plan on the processor, between buffers with no byte to spare. The sanitizers watch this
 * one, as they cannot watch the library inside Python. */
#include "spectrad.h"

#include "base/macros.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { PLANES = 2 };

/* Widths and heights: thin, around a vector's length, and large enough for the threads. */
static const uint32_t sizes[][2] = {{1, 1},   {1, 37}, {37, 1},   {2, 2},
                                    {17, 15}, {64, 8}, {330, 275}};

static spectrad_buffer *filled(spectrad_context *context, size_t bytes, float value)
{
    if (bytes == 0)
        return NULL;
    spectrad_buffer_params params = {.size = sizeof params, .bytes = bytes};
    spectrad_buffer *buffer = spectrad_buffer_create(context, &params, NULL);
    assert_non_null(buffer);
    float *values = spectrad_buffer_data(buffer);
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        values[i] = value;
    return buffer;
}

/* Runs a plan on ones, and destroys it. The output must be whole, and start with `first`. */
static void check(spectrad_context *context, spectrad_plan *plan, double first)
{
    assert_non_null(plan);
    const spectrad_plan_info *info = spectrad_plan_describe(plan);
    spectrad_buffer *input = filled(context, info->input_bytes, 1);
    spectrad_buffer *operand = filled(context, info->operand_bytes, 1);
    spectrad_buffer *output = filled(context, info->output_bytes, NAN);
    assert_true(spectrad_plan_run(plan, input, operand, output, NULL));
    const float *values = spectrad_buffer_data(output);
    assert_true(fabs(values[0] - first) <= 1e-5 * first);
    for (size_t i = 0; i < info->output_bytes / sizeof(float); i++)
        assert_true(isfinite(values[i]));
    spectrad_buffer_destroy(&input);
    spectrad_buffer_destroy(&operand);
    spectrad_buffer_destroy(&output);
    spectrad_plan_destroy(&plan);
}

static void check_transforms(spectrad_context *context, uint32_t width, uint32_t height)
{
    double points = (double)width * height;
    spectrad_fft_params fft = {.size = sizeof fft, .dimensions = 3, .lengths = {2, height, width}};
    for (fft.kind = 0; fft.kind <= SPECTRAD_FFT_REAL_INVERSE; fft.kind++)
        check(context, spectrad_plan_fft(context, &fft, NULL), fft.kind % 2 ? 1 : 2 * points);

    spectrad_dct_params dct = {sizeof dct, width, height, PLANES, .block = 0};
    check(context, spectrad_plan_dct(context, &dct, NULL), sqrt(points));
    for (dct.block = 7; dct.block <= 8; dct.block++)
        check(context, spectrad_plan_dct(context, &dct, NULL), dct.block);

    spectrad_view_params view = {sizeof view, width, height, PLANES, .white = 1};
    for (view.flags = 0; view.flags <= SPECTRAD_VIEW_CENTRED; view.flags++)
        check(context, spectrad_plan_view(context, &view, NULL), 1);
}

static void check_pictures(spectrad_context *context, uint32_t width, uint32_t height)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        spectrad_resample_params resample = {
            sizeof resample, width, height, PLANES, sizes[i][0], sizes[i][1], .flags = i % 4,
        };
        check(context, spectrad_plan_resample(context, &resample, NULL), 1);
    }

    spectrad_convolve_params convolve = {sizeof convolve, width, height, PLANES, 5, 4, .flags = 0};
    check(context, spectrad_plan_convolve(context, &convolve, NULL), 5 * 4);
    spectrad_filter_params filter = {
        sizeof filter, width, height, PLANES, SPECTRAD_FILTER_MASK, .lowpass = 0.1,
    };
    check(context, spectrad_plan_filter(context, &filter, NULL), 1);
}

static void every_plan_keeps_within_its_buffers(void **state)
{
    (void)state;
    spectrad_budget *budget = spectrad_budget_create(64 * MIB, NULL);
    spectrad_context_params params = {
        .size = sizeof params,
        .budget = budget,
        .backend = SPECTRAD_BACKEND_CPU,
    };
    spectrad_context *context = spectrad_context_create(&params, NULL);
    assert_non_null(context);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_transforms(context, sizes[i][0], sizes[i][1]);
        check_pictures(context, sizes[i][0], sizes[i][1]);
    }
    spectrad_context_destroy(&context);
    assert_int_equal(spectrad_budget_used(budget), 0);
    spectrad_budget_destroy(&budget);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_plan_keeps_within_its_buffers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

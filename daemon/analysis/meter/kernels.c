/* Lanes beyond a group's width compute on the following samples. What they store is overwritten by
 * a later store, or falls in the spare values, so one loop serves every width. */
#include "analysis/meter/kernels.h"

#include "analysis/meter/vectors.h"
#include "base/macros.h"

/* With the narrower vectors, a kernel makes two passes. */
enum { FLOAT_LANES = VECTOR_BYTES / sizeof(float) };

/* It may lie at any address of a float. */
typedef float floats __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

#define FLOATS_AT(pointer) (*(floats *)(pointer))

static void cascade_lanes(const struct weighting_cascade *cascade, struct cascade_state *state,
                          const double *samples, size_t width, size_t count,
                          double *const *weighted, size_t lane)
{
    const struct weighting_filter filter = cascade->a;
    const double z_pole = cascade->z_pole, z_gain = (1 + z_pole) / 2;
    double *a = weighted[WEIGHTING_A], *c = weighted[WEIGHTING_C], *z = weighted[WEIGHTING_Z];
    doubles last[WEIGHTING_MAX_POLES + 1], last_z = DOUBLES_AT(state->last_z + lane);
    UNROLLED
    for (int s = 0; s <= WEIGHTING_MAX_POLES; s++)
        last[s] = DOUBLES_AT(state->last[s] + lane);

    for (size_t at = lane; at < count * width; at += width) {
        doubles value = DOUBLES_AT(samples + at);
        last_z = z_pole * last_z + (value - last[0]);
        step_sections(&filter, last, value);
        DOUBLES_AT(a + at) = last[WEIGHTING_MAX_POLES];
        DOUBLES_AT(c + at) = last[WEIGHTING_C_POLES];
        DOUBLES_AT(z + at) = z_gain * last_z;
    }

    DOUBLES_AT(state->last_z + lane) = last_z;
    UNROLLED
    for (int s = 0; s <= WEIGHTING_MAX_POLES; s++)
        DOUBLES_AT(state->last[s] + lane) = last[s];
}

/* The highest lanes go first, since theirs are the stores that must be overwritten. */
static void run_cascade(const struct weighting_cascade *cascade, struct cascade_state *state,
                        const double *samples, size_t width, size_t count, double *const *weighted)
{
    for (size_t pass = divide_up(width, DOUBLE_LANES); pass-- > 0;)
        cascade_lanes(cascade, state, samples, width, count, weighted, pass * DOUBLE_LANES);
}

/* With no feedback, a vector can span samples as well as channels, so no lane is idle. */
static void run_fir(const double *restrict taps, const double *restrict middle, size_t width,
                    size_t count, double *restrict filtered)
{
    for (size_t at = 0; at < count * width; at += DOUBLE_LANES)
        DOUBLES_AT(filtered + at) = apply_taps(taps, middle + at, width);
}

static void sum_squares(const double *const *weighted, size_t width, size_t first, size_t count,
                        struct group_sums *sums)
{
    for (size_t lane = 0; lane < width; lane += DOUBLE_LANES) {
        doubles squares[WEIGHTING_COUNT] = {0}, largest = {0};
        for (size_t at = first * width + lane; at < (first + count) * width; at += width) {
            UNROLLED
            for (int w = 0; w < WEIGHTING_COUNT; w++)
                squares[w] += DOUBLES_AT(weighted[w] + at) * DOUBLES_AT(weighted[w] + at);
            doubles c = DOUBLES_AT(weighted[WEIGHTING_C] + at);
            largest = larger(c * c, largest);
        }
        UNROLLED
        for (int w = 0; w < WEIGHTING_COUNT; w++)
            DOUBLES_AT(sums->squares[w] + lane) = squares[w];
        DOUBLES_AT(sums->largest_c_square + lane) = largest;
    }
}

static void run_bands(const struct band_filters *filters, struct band_state *state,
                      const float *samples, size_t count, float *squares)
{
    for (size_t lane = 0; lane < STAGE_BANDS; lane += FLOAT_LANES) {
        floats last[BAND_SECTIONS], before_last[BAND_SECTIONS], sum = {0};
        UNROLLED
        for (int s = 0; s < BAND_SECTIONS; s++) {
            last[s] = FLOATS_AT(state->last[s] + lane);
            before_last[s] = FLOATS_AT(state->before_last[s] + lane);
        }

        for (size_t i = 0; i < count; i++) {
            floats value = FLOATS_AT(filters->gain + lane) * samples[i];
            UNROLLED
            for (int s = 0; s < BAND_SECTIONS; s++) {
                floats inner = (value - FLOATS_AT(filters->a2[s] + lane) * before_last[s]) -
                               FLOATS_AT(filters->a1[s] + lane) * last[s];
                value = inner - before_last[s];
                before_last[s] = last[s];
                last[s] = inner;
            }
            sum += value * value;
        }

        FLOATS_AT(squares + lane) = sum;
        UNROLLED
        for (int s = 0; s < BAND_SECTIONS; s++) {
            FLOATS_AT(state->last[s] + lane) = last[s];
            FLOATS_AT(state->before_last[s] + lane) = before_last[s];
        }
    }
}

static void decimate(const float *taps, const float *samples, size_t outputs, float *decimated)
{
    for (size_t i = 0; i < outputs; i++, samples += DECIMATION) {
        floats sums = {0};
        UNROLLED
        for (int tap = 0; tap < DECIMATOR_TAPS; tap += FLOAT_LANES)
            sums += FLOATS_AT(taps + tap) * FLOATS_AT(samples + tap);
        float sum = 0;
        UNROLLED
        for (int lane = 0; lane < FLOAT_LANES; lane++)
            sum += sums[lane];
        decimated[i] = sum;
    }
}

const struct meter_kernels METER_KERNELS = {
    run_cascade, run_fir, sum_squares, run_bands, decimate,
};
